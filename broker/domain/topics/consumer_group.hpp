#pragma once

#include "broker/base/command.hpp"
#include "broker/domain/topics/dealer.hpp"
#include "broker/domain/topics/group_backlog.hpp"
#include "broker/log/log_reader.hpp"

namespace blaster {

class MasterLog;

// One reader of a domain's log, whose messages go to members as they have room. Without members it
// reads nothing and holds no message.
//
// What it owes is what its dealer has, and its backlog. A durable group
// stores their numbers with every commit that changes it, and a durable position just before it
// holds the log back. So after a crash it gives out exactly what was not acknowledged.
class ConsumerGroup final : LogReader::Sink, Dealer::Source {
 public:
  struct Record {
    std::string user;  // Who made it.
    bool ordered = false;
    TopicBounds reach;  // A durable group takes no topics beyond these.
    GroupBacklog::Record owed;
    Names holds;  // Sorted. If there are any, it is durable only until all are released.
    bool for_guests = false;
    std::vector<ClaimOutcome> claims;  // Sorted by hold: the last that got anything.

    static void fields(auto& self, auto&& visit) {
      visit(1, "user", self.user);
      visit(2, "ordered", self.ordered);
      visit(3, "reach", self.reach);
      visit(12, "owed", self.owed);
      visit(10, "holds", self.holds);
      visit(11, "forGuests", self.for_guests);
      visit(30, "claims", self.claims);
    }
  };
  struct Surroundings {
    const DomainContext& context;
    MasterLog& log;
    GroupUsage usage;
    std::function<void(const GroupKey&)> deserted;  // Destroys a group that is not durable.
  };

  ConsumerGroup(Surroundings& around, GroupKey key, Selector selector, Record record, bool durable);
  ~ConsumerGroup() override { --around_.usage.groups; }
  ConsumerGroup(const ConsumerGroup&) = delete;
  ConsumerGroup& operator=(const ConsumerGroup&) = delete;

  // The member has no room until it hears that it has joined.
  Fault join(GroupMember& member, const JoinTerms& terms);
  // `orderly`: it has settled all that reached its client. The caller must hold on to the group.
  void leave(const GroupMember& member, std::uint64_t id, bool orderly);
  void drained() {
    if (dealer_) dealer_->deal_soon();
  }
  void settle(const SeqRanges& ranges);
  Result<ClaimOutcome> claim(const GroupAck& ack);
  // The caller must hold on to the group.
  void release(const std::string& hold);
  // Deletes its records and expels its members, before it is destroyed.
  void drop();

  const GroupKey& key() const { return key_; }
  const std::string& user() const { return user_; }
  bool durable() const { return durable_; }
  Item describe();

 private:
  void on_entries(LogReader& reader, const Slice& entries, bool initial) override;
  void on_requests(LogReader& /*reader*/, const Slice& requests) override {
    dealer_->ask(requests);
  }
  void on_gap(LogReader& reader, const Gap& gap) override;
  void on_progress(LogReader& /*reader*/) override {}
  void on_pace(LogReader& /*reader*/) override {}
  void on_failure(const Error& error) override;

  void on_done() override;
  void on_room() override { scheduler_.drained(); }
  void on_left(const NameFilter& readable) override;
  void on_unreadable(const Message& message) override;

  Fault check(const JoinTerms& terms) const;
  Fault check_guest(const JoinTerms& terms) const;
  void welcome(GroupMember& member, const Position& newest) const;
  Fault make_durable(const JoinTerms& terms);
  Fault extend_reach(const JoinTerms& terms);
  void add_hold(const std::string& hold);
  void delete_records();
  void set_reach(NameFilter reach);
  void read();
  void rest();
  void note_position();
  GroupBacklog::Record owed();
  void save();
  std::string holder() const { return key_.text().substr(key_.name.size()); }
  std::string record_key() const;

  Surroundings& around_;
  GroupKey key_;
  Selector selector_;
  std::string user_;
  bool for_guests_;
  bool ordered_;
  bool durable_;
  Names holds_;
  std::vector<ClaimOutcome> claims_;
  NameFilter reach_;
  Selector within_reach_;
  GroupBacklog backlog_;
  bool changed_ = false;  // It will be saved with the open batch.

  SendScheduler scheduler_;
  std::unique_ptr<Dealer> dealer_;  // These two exist while it has members.
  std::unique_ptr<LogReader> reader_;
  Lifetime lifetime_;
};

}  // namespace blaster
