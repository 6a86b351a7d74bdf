#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "broker/log/slice.hpp"

namespace blaster {

// Where each stream's last writes stand in the log, so that one that is sent again, because its
// confirmation was lost, can be given the same answer.
class RecentWrites {
 public:
  void add(const Slice& entries) {
    const auto count = entries.count;
    if (entries.write_id.stream == 0) return;
    auto& streams = senders_[sender_of(entries.write_id)];
    auto stream = std::ranges::find(streams, entries.write_id.stream, &StreamRuns::first);
    if (stream == streams.end()) {
      if (streams.size() == kMaxStreams) streams.pop_back();
      stream = streams.insert(streams.begin(), {entries.write_id.stream, {}});
    }
    auto& runs = stream->second;
    if (!runs.empty() && runs.back().number + runs.back().count == entries.write_id.number &&
        runs.back().seq + runs.back().count == entries.seq) {
      runs.back().count += count;
      return;
    }
    if (runs.size() == kMaxRuns) runs.pop_front();
    runs.push_back({entries.write_id.number, entries.seq, count});
  }

  // 0 if it is not known.
  Seq find(const WriteId& write_id) const {
    const auto sender = senders_.find(sender_of(write_id));
    if (sender == senders_.end()) return 0;
    const auto stream = std::ranges::find(sender->second, write_id.stream, &StreamRuns::first);
    if (stream == sender->second.end()) return 0;
    const auto& runs = stream->second;
    const auto run = std::partition_point(runs.begin(), runs.end(), [&](const Stretch& one) {
      return one.number + one.count <= write_id.number;
    });
    if (run == runs.end() || run->number > write_id.number) return 0;
    return run->seq + (write_id.number - run->number);
  }

 private:
  static constexpr std::size_t kMaxRuns = 4096;
  static constexpr std::size_t kMaxStreams = 4;
  struct Stretch {
    std::uint64_t number = 0;
    Seq seq = 0;
    std::uint64_t count = 0;
  };
  static std::uint64_t sender_of(const WriteId& write_id) { return write_id.stream >> 32; }

  // Each sender's newest streams. Writes of a run that has ended may still arrive after the next's.
  using StreamRuns = std::pair<std::uint64_t, std::deque<Stretch>>;
  absl::flat_hash_map<std::uint64_t, std::vector<StreamRuns>> senders_;
};

}  // namespace blaster
