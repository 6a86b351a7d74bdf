#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>

#include "broker/log/slice.hpp"

namespace blaster {

// Where each stream's last writes stand in the log, so that one that is sent again, because its
// confirmation was lost, can be given the same answer.
class RecentWrites {
 public:
  void add(const Slice& entries) {
    const auto count = entries.count;
    if (entries.write_id.stream == 0) return;
    auto& runs = streams_[entries.write_id.stream];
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
    const auto stream = streams_.find(write_id.stream);
    if (stream == streams_.end()) return 0;
    const auto& runs = stream->second;
    const auto run = std::partition_point(runs.begin(), runs.end(), [&](const Stretch& one) {
      return one.number + one.count <= write_id.number;
    });
    if (run == runs.end() || run->number > write_id.number) return 0;
    return run->seq + (write_id.number - run->number);
  }

 private:
  static constexpr std::size_t kMaxRuns = 4096;
  struct Stretch {
    std::uint64_t number = 0;
    Seq seq = 0;
    std::uint64_t count = 0;
  };
  absl::flat_hash_map<std::uint64_t, std::deque<Stretch>> streams_;
};

}  // namespace blaster
