#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>

#include "broker/session/groups/membership.hpp"

namespace blaster {

// A client's subscription as a member of a group, at the client's node. It joins again whenever its
// membership breaks.
//
// It knows in what order the client got its messages, and turns an `ack` into their numbers. So an
// `ack` holds at any master, whoever has those messages by then.
class GroupClient final : GroupMember, SendScheduler::Sender {
 public:
  // None of these calls may destroy the GroupClient.
  class Sink {
   public:
    virtual ~Sink() = default;
    virtual bool takes_requests() const = 0;
    virtual void group_placed() = 0;
    virtual void group_entries(const std::string& log, const Slice& entries) = 0;
    virtual void group_requests(const Slice& requests) = 0;
    virtual void group_gap(const std::string& log, const Gap& gap) = 0;
    virtual void group_ended(const Error& error) = 0;
  };

  static Fault check(const Request& request);
  // `since` is where a new group starts, unless the request has a position.
  GroupClient(RoutingContext& node, SendScheduler& scheduler, Sink& sink, const Caller& caller,
              const Request& request, Instant since);

  // By the present routes and rights.
  void place();
  // It takes nothing more.
  void stop() { stopped_ = true; }
  void acknowledge(const Request& request, const Responder& respond);
  bool durable() const { return terms_.durable; }
  Command drop_command() const;

 private:
  void joined(const std::string& log) override;
  bool can_take() override;
  void deliver(const Slice& entries) override;
  void ask(const Slice& requests) override;
  void lose(const Gap& gap) override;
  void expel(const Error& reason) override;
  void send_some() override;

  void join();
  void lose_touch();
  void forget_deliveries();
  void take_acknowledged(Seq seq);
  void send_acknowledged(const Responder& respond);
  Command command(Op op) const;

  RoutingContext& node_;
  Sink& sink_;
  const Caller& caller_;
  JoinTerms terms_;
  std::string log_;
  bool open_ = false;  // The present membership has been accepted.
  bool stopped_ = false;
  bool missed_ = false;                        // Messages may have been lost with the last one.
  Position newest_;                            // Of what it has been given.
  absl::flat_hash_set<std::uint64_t> topics_;  // Its first, in an ordered group.
  std::deque<SeqRange> held_;                  // In the order of delivery.
  SeqRanges acknowledged_;                     // By the client, and not on their way to the master.
  std::optional<Membership> membership_;
  Timer join_timer_{node_.loop, [this] { join(); }};
  Timer overdue_timer_{node_.loop, [this] { sink_.group_placed(); }};
  Timer ack_timer_{node_.loop, [this] { send_acknowledged({}); }};
  Lifetime lifetime_;
};

}  // namespace blaster
