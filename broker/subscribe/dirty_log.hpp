#pragma once

#include <deque>
#include <map>

#include "broker/log/slice.hpp"

namespace blaster {

// Puts events at one node in order. 0 is before all of them.
using Moment = std::uint64_t;

// What all of a node's dirty logs share.
struct DirtyLogs {
  Moment now() { return ++last_moment; }

  Moment last_moment = 0;
  std::size_t bytes = 0;
};

// The dirty reads of one interest that their master has not decided on, oldest first. A master
// decides on a stream's writes in order, so one number for each stream says which those are.
//
// Invariant: the log accounts for every selected write that an entry's sender made before it. Such
// a write is an earlier entry, or lies within its stream's marks, or had been settled at the master
// by the moment `past`. Whoever adds an entry sees to that, and DirtyView relies on nothing else.
class DirtyLog {
 public:
  struct Entry {
    Slice writes;
    Moment past = 0;          // 0 for the node's own writes, all of which it knows.
    bool inherited = false;   // An earlier run of its sender has left it on disk.
    bool from_above = false;  // Then the interest's mirrors also have what came before it.
  };
  struct Marks {
    std::uint64_t added = 0;
    std::uint64_t decided = 0;   // Up to here the entries are gone, or about to go.
    std::uint64_t certain = 0;   // Up to here the master has said so; the rest were given up.
    std::uint64_t missed = 0;    // The last that is not here although it may be undecided.
    std::uint64_t orphaned = 0;  // The last of which no word may ever come.
    Moment confirmed_at = 0;     // By then the master had settled all that is `certain`.
    bool inherited = false;
    bool from_above = false;    // And, for orphans, nothing later of their sender has come.
    std::uint64_t doubted = 0;  // What was `certain` when the master lost some of its history.
  };
  using Name = std::pair<std::string, std::string>;  // Domain and topic.
  static Name name_of(const Message& message) {
    return {message.envelope->domain, std::string{message.topic}};
  }

  explicit DirtyLog(DirtyLogs& all) : all_{all} {}
  ~DirtyLog() {
    while (!entries_.empty()) pop();
  }
  DirtyLog(const DirtyLog&) = delete;
  DirtyLog& operator=(const DirtyLog&) = delete;

  // Leaves out repeats, and returns false if that is all.
  bool add(Entry entry);
  void miss(const WriteId& through, bool inherited);

  // Each of these settles a stream up to a write. What the master took of them is in the mirrors,
  // or for confirm() may be on its way there.
  void decide(const WriteId& through);
  void confirm(const WriteId& through);
  // As confirm(), for writes that were settled before this log began.
  void confirm_earlier(const WriteId& through);
  // The master has lost some of its history, and may take again what it had settled.
  void doubt_decisions() {
    for (auto& [stream, marks] : streams_) marks.doubted = marks.certain;
  }

  // No word may come of these. They are given up later, unless they are sent again.
  void orphan(const WriteId& through);
  void orphan_those_from_above();
  bool has_orphans() const {
    return std::ranges::any_of(
        streams_, [](const auto& one) { return one.second.orphaned > one.second.decided; });
  }
  void give_up_orphans() {
    for (const auto& [stream, marks] : streams_) give_up({stream, marks.orphaned});
  }
  // The writes leave the log, though the master may yet take them.
  void give_up(const WriteId& through);

  // Whether the mirrors keep up with the master: each entry arrives before its confirmation.
  void set_current(bool current) {
    mirrored_through_ = current ? kAlways : std::min(mirrored_through_, all_.now());
  }
  // Whether the mirrors have all that the master had committed by then.
  bool is_mirrored(Moment moment) const { return moment <= mirrored_through_; }
  bool has_unmirrored() const {
    return std::ranges::any_of(
        streams_, [this](const auto& one) { return !is_mirrored(one.second.confirmed_at); });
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

 private:
  static constexpr Moment kAlways = ~Moment{0};

  Moment past_of(const Entry& entry, const Marks& marks);
  void reopen(const Slice& writes, Marks& marks);
  void make_room();
  void pop();

  DirtyLogs& all_;
  const Moment made_ = all_.now();
  Moment mirrored_through_ = 0;
  std::deque<Entry> entries_;
  std::uint64_t begin_ = 0;
  std::map<std::uint64_t, Marks> streams_;
  // Made when it is asked for, from the entries before `indexed_`.
  mutable std::map<Name, Slice> values_;
  mutable std::uint64_t indexed_ = 0;
};

}  // namespace blaster
