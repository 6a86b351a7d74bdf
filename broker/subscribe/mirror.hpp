#pragma once

#include <set>

#include "broker/log/leaps.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {

class Interest;
class MessageAges;

// A slave's copy of the part of one log that an interest selects: its recent entries, and each
// topic's last. It answers for the stretch that it has followed unbroken, and asks the master for
// the rest.
class Mirror final : public TopicLog {
 public:
  Mirror(Loop& loop, LogMemory& memory, Interest& interest, std::string domain, std::string log);

  // From the node above: values first if the interest has them, then a mark, then entries.
  void add_initial(const Slice& values);
  void mark(Seq seq, std::int64_t time);
  void add_entries(Slice entries);
  void lose(const Gap& gap);
  // The master is in reach again. It may have lost a position that it had confirmed to a reader
  // that is ahead of this mirror.
  void recheck_readers() { wake_readers(); }

  // The interest is being placed again. Returns where to go on from, or kNoPosition.
  Position resume_from();

  // For a new one: starts it with these values, as of that position.
  void fill(std::vector<Slice> values, const Position& position);
  // The same, with what its interest selects of another's.
  // A master tells of expired values only while it is in reach, so those are left out.
  void fill_from(const Mirror& other, MessageAges& ages);
  // Whether such entries become values, or take them away.
  static bool keeps(const Envelope& envelope) {
    return !envelope.transient && !(envelope.options && envelope.options->history == 0);
  }

  bool ready() const override { return ready_; }
  bool stale() const override;
  bool vouches_for(Seq position, std::int64_t time) const override;
  void read(const Selector& selector, const LogQuery& query, const Answer& answer) override;

  Position position() const { return {log_, head(), time_of(head())}; }
  Interest& interest() const { return interest_; }
  // It holds the value of every topic that the interest selects, or a retraction of it.
  bool complete() const;
  // Whether a topic that the selector matches may have a value that only the master knows.
  bool has_retraction(const Selector& selector) const;

  // Empty if only the master can answer.
  std::optional<LogPage> read_here(const Selector& selector, const LogQuery& query) const;

 private:
  bool within_limits();
  void stage(LogEntries& entries);
  void forget_values();
  void rewind(Seq position);
  void note_move(Seq to);

  Interest& interest_;
  bool positioned_ = false;
  bool ready_ = false;
  bool overflowed_ = false;  // Its values passed the node's limits and were dropped.
  Seq erasures_from_ = 0;    // Erasures before this are not in the table.
  Seq lost_through_ = 0;
  Seq reset_through_ = 0;
  Position lost_head_;                            // Where it stood when it last had to go back.
  bool rewinding_ = false;                        // The values that follow that have not all come.
  std::set<std::string, std::less<>> retracted_;  // The topics whose last entry is a retraction.
  Seq followed_from_ = 0;
  Leaps leaps_;  // Its head's long moves since then, any of which may have been a leap of the log.
};

}  // namespace blaster
