#pragma once

#include <list>

#include "broker/routing/upstreams.hpp"

namespace blaster {

class GroupLink;

// A member's place in its group as one node has it, for as long as the upstream stays the same: a
// seat at the master here, or a membership at the next node.
//
// What comes from above while the member has no room waits here, and the node above is asked to
// pause. The master keeps every message until it is confirmed, which bounds that.
class Membership final : Upstream::User {
 public:
  static Upstream& upstream_for(RoutingContext& node, const JoinTerms& terms);

  Membership(RoutingContext& node, Upstream& upstream, GroupMember& member)
      : node_{node}, use_{upstream, *this}, member_{member} {}
  ~Membership() override { leave(!relayed_); }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  // The member is told that it has joined, or is expelled, perhaps before this returns.
  void join(JoinTerms terms);
  // `orderly`: all that reached the client has been confirmed, so the rest can go to others.
  void leave(bool orderly);
  // The member has no room, and has again.
  void pause();
  void drained();
  void confirm(const SeqRanges& ranges);
  const Upstream& upstream() const { return use_.upstream(); }

  // From the node above.
  GroupMember& member() const { return member_; }
  void take(Slice entries);

 private:
  void upstream_changed() override;
  Fault join_here(MasterDomains& master_domains, const JoinTerms& terms);
  void hand_over(const Slice& entries);
  void report_flow();

  RoutingContext& node_;
  Upstream::Use use_;
  GroupMember& member_;
  std::uint64_t id_ = 0;  // In the group here, or on the link.
  bool relayed_ = false;  // The client is at a node below.
  bool confirms_itself_ = false;
  std::weak_ptr<ConsumerGroup> group_;

  GroupLink* link_ = nullptr;
  bool paused_ = false;
  std::list<Slice> waiting_;
  SeqRanges confirmed_;  // Not yet reported.
  Timer flow_timer_{node_.loop, [this] { report_flow(); }};
};

}  // namespace blaster
