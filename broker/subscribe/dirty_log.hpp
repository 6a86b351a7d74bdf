#pragma once

#include <deque>
#include <map>

#include "broker/log/message.hpp"

namespace blaster {

// The dirty reads of one interest that their master has not decided on, oldest first. A master
// decides on a stream's writes in order, so one number for each stream says which those are.
class DirtyLog {
 public:
  struct Entry {
    MessagePtr message;
    std::uint64_t run = 0;  // Within a run, no write of a stream has gone by undelivered.
  };
  struct Marks {
    std::uint64_t added = 0;
    std::uint64_t decided = 0;
    std::uint64_t missed = 0;    // The last that is not here although it may be undecided.
    std::uint64_t orphaned = 0;  // The last of which no word may ever come.
    bool from_above = false;
  };
  using Name = std::pair<std::string, std::string>;  // Domain and topic.

  // `node_bytes` counts what all of a node's dirty logs hold.
  explicit DirtyLog(std::size_t& node_bytes) : node_bytes_{node_bytes} {}
  ~DirtyLog();
  DirtyLog(const DirtyLog&) = delete;
  DirtyLog& operator=(const DirtyLog&) = delete;

  // Returns false for a repeat.
  bool add(Entry entry, bool from_above);
  void miss(const WriteId& write_id);
  // Returns whether that is news of a dirty read.
  bool decide(const WriteId& write_id);
  // The same for a write that the master has taken, even if none of its stream has been seen here.
  // It is no dirty read if it is sent through here again.
  bool committed(const WriteId& write_id);
  void orphan(const WriteId& write_id);
  void orphan_those_from_above();
  bool has_orphans() const;
  void decide_orphans();

  bool is_decided(const WriteId& write_id) const;
  std::uint64_t begin() const { return begin_; }
  std::uint64_t end() const { return begin_ + entries_.size(); }
  const Entry& at(std::uint64_t index) const { return entries_[index - begin_]; }
  const std::map<std::uint64_t, Marks>& streams() const { return streams_; }
  // Each topic's newest value. It may have been decided since, behind one that has not.
  const std::map<Name, MessagePtr>& values() const { return values_; }

 private:
  void pop();

  std::deque<Entry> entries_;
  std::uint64_t begin_ = 0;
  std::size_t& node_bytes_;
  std::map<std::uint64_t, Marks> streams_;
  std::map<Name, MessagePtr> values_;
};

}  // namespace blaster
