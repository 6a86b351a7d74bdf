#pragma once

#include <absl/functional/function_ref.h>

#include "broker/domain/topics/group_member.hpp"

namespace blaster {

// The messages that a consumer group has yet to take from its log. It holds numbers, and no
// message.
//
// A durable group leaves in the log what none of its present members may read, and reads on. Those
// messages may alternate with the others without end, so they are not listed. Instead `unread_`
// stays where the first was skipped, and each set of rights has a position up to which all that it
// covers has been taken. When a member with other rights joins, the log is read again.
//
// Invariant: a message is owed if it has been put back, or if it is in `unread_` and lies beyond
// the position of every set of rights that covers its topic.
class GroupBacklog {
 public:
  struct Served {
    TopicBounds topics;
    Seq through = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "topics", self.topics);
      visit(2, "through", self.through);
    }
  };
  struct Record {
    SeqRanges unread;
    SeqRanges returned;
    std::vector<Served> served;

    Seq floor() const;  // All up to here is done with.
    // Leaves out the numbers of which only their topics would tell.
    SeqSet surely_owed() const;
    static void fields(auto& self, auto&& visit) {
      visit(1, "unread", self.unread);
      visit(2, "returned", self.returned);
      visit(3, "served", self.served);
    }
  };

  explicit GroupBacklog(const Record& record);
  // `unsettled` are the numbers that have been taken, and are not done with.
  Record record(SeqRanges unsettled) const;

  // Returns whether the log must be read again for this member's sake.
  bool add_member(const NameFilter& rights);
  void remove_member(const NameFilter& rights);
  // How many different sets of rights it would track with such a member.
  std::size_t rights_with(const NameFilter& rights) const;

  // Begins a pass over the log, and returns where that starts. Unless it `keeps` them, messages
  // that no member may read are taken like any other.
  Seq begin_pass(bool keeps);
  // The pass has come to these entries. Calls `deal` with those that are to be dealt now.
  void take(const Slice& entries, absl::FunctionRef<void(const Slice&)> deal);
  void advance_to(Seq position);  // The pass has been given all that matches up to there.

  // They were taken, and are owed again from the next pass on.
  void put_back(const SeqRange& range) { put_back_.add(range); }
  // `position` is that of the pass, or 0 between passes.
  void settle(const SeqRange& range, Seq position);
  void forget_through(Seq seq);
  // The log has lost what came after that position.
  void rewind_to(Seq position);

  const SeqSet& unread() const { return unread_; }
  // For a message in unread(): whether it has been taken all the same.
  bool was_taken(const Message& message) const;

 private:
  struct Readership {
    NameFilter rights;
    Seq through = 0;
    std::size_t members = 0;
  };

  bool takes_all_unread(Seq first) const;
  bool is_to_be_dealt(const Message& message);
  void forget_idle_rights();

  SeqSet unread_;
  SeqSet due_;                        // Put back before this pass began.
  SeqSet put_back_ = SeqSet::of({});  // Since then.
  std::vector<Readership> readerships_;
  bool keeps_ = false;
  bool skipping_ = false;  // This pass has left part of `unread_` behind.
};

}  // namespace blaster
