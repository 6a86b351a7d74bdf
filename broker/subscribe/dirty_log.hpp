#pragma once

#include <deque>
#include <map>

#include "broker/log/slice.hpp"

namespace blaster {

// The dirty reads of one interest that their master has not decided on, oldest first. A master
// decides on a stream's writes in order, so one number for each stream says which those are.
class DirtyLog {
 public:
  struct Entry {
    Slice writes;
    std::uint64_t run = 0;  // Within a run, no write of a stream has gone by undelivered.
  };
  struct Marks {
    std::uint64_t added = 0;
    std::uint64_t decided = 0;
    std::uint64_t certain = 0;   // Up to here the master has said so; the rest were orphans.
    std::uint64_t missed = 0;    // The last that is not here although it may be undecided.
    std::uint64_t orphaned = 0;  // The last of which no word may ever come.
    bool from_above = false;
  };
  using Name = std::pair<std::string, std::string>;  // Domain and topic.
  static Name name_of(const Message& message) {
    return {message.envelope->domain, std::string{message.topic}};
  }

  // `node_bytes` counts what all of a node's dirty logs hold.
  explicit DirtyLog(std::size_t& node_bytes) : node_bytes_{node_bytes} {}
  ~DirtyLog() {
    while (!entries_.empty()) pop();
  }
  DirtyLog(const DirtyLog&) = delete;
  DirtyLog& operator=(const DirtyLog&) = delete;

  // Leaves out repeats, and returns false if that is all.
  bool add(Entry entry, bool from_above);

  void miss(const WriteId& write_id) {
    auto& marks = streams_[write_id.stream];
    marks.missed = std::max(marks.missed, write_id.number);
    marks.added = std::max(marks.added, write_id.number);
  }

  // Returns whether that is news of a dirty read.
  bool decide(const WriteId& write_id);

  // The same for a write that the master has taken, even if none of its stream has been seen here.
  // It is no dirty read if it is sent through here again.
  bool committed(const WriteId& write_id) {
    streams_.try_emplace(write_id.stream);
    return decide(write_id);
  }

  void orphan(const WriteId& write_id);
  void orphan_those_from_above();

  bool has_orphans() const {
    return std::ranges::any_of(
        streams_, [](const auto& one) { return one.second.orphaned > one.second.decided; });
  }

  void decide_orphans() {
    for (const auto& [stream, marks] : streams_) give_up({stream, marks.orphaned});
  }

  bool is_decided(const WriteId& write_id) const {
    const auto found = streams_.find(write_id.stream);
    return found == streams_.end() || write_id.number <= found->second.decided;
  }

  std::uint64_t begin() const { return begin_; }
  std::uint64_t end() const { return begin_ + entries_.size(); }
  const Entry& at(std::uint64_t index) const { return entries_[index - begin_]; }
  const std::map<std::uint64_t, Marks>& streams() const { return streams_; }
  // Each topic's newest value. It may have been decided since, behind one that has not.
  const std::map<Name, Slice>& values() const;
  // Moves on whenever some of the oldest entry is decided or let go.
  std::uint64_t progress() const { return progress_; }

 private:
  bool give_up(const WriteId& write_id);
  void pop();

  std::deque<Entry> entries_;
  std::uint64_t begin_ = 0;
  std::size_t& node_bytes_;
  std::map<std::uint64_t, Marks> streams_;
  // Made when it is asked for, from the entries before `indexed_`.
  mutable std::map<Name, Slice> values_;
  mutable std::uint64_t indexed_ = 0;
  std::uint64_t progress_ = 0;
};

}  // namespace blaster
