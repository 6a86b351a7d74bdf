#pragma once

#include <functional>

#include "broker/domain/command.hpp"
#include "broker/log/log_page.hpp"
#include "broker/log/selector.hpp"

namespace blaster {

// The stored part of a domain's log: a record for each persistent entry, and one for the log
// itself.
//
// Invariants: every persistent entry after trimmed() is stored; of those before, only what a topic
// still holds. No `seq` is shown before a record that accounts for it is durable: the entry's own
// or, for a memory-only entry, the reservation of a block of numbers.
class StoredLog {
 public:
  struct Stored {
    MessagePtr entry;
    std::int64_t logged = 0;   // Wall time.
    std::uint64_t offset = 0;  // Bytes of all persistent entries before it, ever.
    std::uint64_t end = 0;     // The next one's offset.
  };
  using Visit = std::function<bool(const Stored&)>;

  explicit StoredLog(const DomainContext& context);

  // Hands over every stored entry, and returns the last `seq` that may have been used.
  Seq recover(const std::function<void(const Stored&)>& replay);

  const std::string& log() const { return state_.log; }
  bool exists() const { return exists_; }
  Seq trimmed() const { return state_.trimmed; }
  // Values up to here may have gone without an erasure in the log.
  Seq forgotten() const { return std::max(state_.restarted, state_.forgotten); }
  std::uint64_t end_offset() const { return end_offset_; }

  // Makes the log's name permanent.
  void establish();
  void store(const Message& entry);
  // Returns whether a memory-only entry with this number may be shown before the next commit.
  bool reserve(Seq seq);
  // The entry is no longer one of its topic's.
  void release(const Message& entry);
  // The table has let go of the erasures up to here.
  void forget_through(Seq seq);

  void walk(Seq after, Seq through, const Visit& visit) const;
  LogPage read(const Selector& selector, Seq after, Seq through) const;
  // The last entry logged at or before that wall time.
  Seq locate(std::int64_t wall_millis, Seq head) const;

  // There is enough beyond what the settings keep to be worth a trim.
  bool overgrown() const;
  // Removes some of the oldest entries, none after `limit`, leaving in place those that `kept`
  // accepts. Returns whether it got anywhere.
  bool trim(Seq limit, const std::function<bool(const Message&)>& kept);

 private:
  struct State {
    std::string log;
    std::uint64_t identity = 0;  // Of the store that began this log.
    Seq reserved = 0;
    Seq trimmed = 0;
    Seq forgotten = 0;
    Seq restarted = 0;  // Where the log went on after it last lost its memory-only entries.
    std::uint64_t trimmed_offset = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "log", self.log);
      visit(2, "identity", self.identity);
      visit(3, "reserved", self.reserved);
      visit(4, "trimmed", self.trimmed);
      visit(5, "forgotten", self.forgotten);
      visit(6, "trimmedOffset", self.trimmed_offset);
      visit(7, "restarted", self.restarted);
    }
  };

  void begin_log();
  void save();
  std::string key(Seq seq) const { return numbered(entries_, seq); }

  const DomainContext& context_;
  std::string entries_;  // The prefix of their keys.
  State state_;
  bool exists_ = false;
  std::size_t count_ = 0;  // Entries after the trimmed part.
  std::uint64_t end_offset_ = 0;
  Seq usable_ = 0;  // The reservation, as far as it is durable and was made in this run.
  Lifetime lifetime_;
};

}  // namespace blaster
