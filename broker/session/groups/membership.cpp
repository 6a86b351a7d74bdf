#include "broker/session/groups/membership.hpp"

#include "broker/session/groups/group_link.hpp"

namespace blaster {

// As Calls routes the group's `ack`.
Upstream& Membership::upstream_for(RoutingContext& node, const JoinTerms& terms) {
  const auto& topic = terms.group.selector.topic;
  return topic.empty() ? node.upstreams->to(terms.domain)
                       : node.upstreams->to(KeyView{terms.domain, topic}, "");
}

void Membership::join(JoinTerms terms) {
  const auto& upstream = use_.upstream();
  relayed_ = !terms.route.empty();
  confirms_itself_ = !relayed_ && !terms.durable;
  if (auto split = node_.upstreams->check_one_master(terms.domain, terms.group.selector)) {
    return member_.expel(*split);
  }
  if (auto* master_domains = upstream.master_domains()) {
    if (auto fault = join_here(*master_domains, terms)) member_.expel(*fault);
    return;
  }
  terms.route.push_back(node_.self());
  if (auto loop = upstream.check_loop(terms.route)) return member_.expel(*loop);
  if (upstream.down()) return member_.expel(upstream.unavailable(terms.domain));
  terms.since = upstream.link()->peer_clock(Instant{Duration{terms.since}});
  link_ = &upstream.link()->service<GroupLink>();
  id_ = link_->join(*this, std::move(terms));
}

Fault Membership::join_here(MasterDomains& master_domains, const JoinTerms& terms) {
  if (auto fault =
          terms.quota != 0 ? master_domains.check_room_for_reader(terms.domain) : Fault{}) {
    return fault;
  }
  const auto domain = master_domains.open(terms.domain);
  if (!domain) return domain.error();
  id_ = terms.member;
  auto group = (*domain)->log().groups().join(member_, terms);
  if (!group) return group.error();
  group_ = std::move(*group);
  return std::nullopt;
}

void Membership::leave(bool orderly) {
  if (const auto group = std::exchange(group_, {}).lock()) group->leave(member_, id_, orderly);
  if (auto* link = std::exchange(link_, nullptr)) {
    link->report({.id = id_, .confirmed = std::move(confirmed_), .left = true, .orderly = orderly});
  }
  waiting_.clear();
  flow_timer_.cancel();
}

void Membership::upstream_changed() {
  leave(!relayed_);
  member_.expel({Code::unavailable, node_.self() + "'s way to the group's master has changed"});
}

void Membership::pause() {
  if (link_ != nullptr && !std::exchange(paused_, true)) flow_timer_.soon();
}

void Membership::drained() {
  if (const auto group = group_.lock()) return group->drained();
  for (; !waiting_.empty() && member_.can_take(); waiting_.pop_front()) hand_over(waiting_.front());
  if (link_ != nullptr && waiting_.empty() && std::exchange(paused_, false)) flow_timer_.soon();
}

void Membership::take(Slice entries) {
  if (waiting_.empty() && member_.can_take()) return hand_over(entries);
  pause();
  waiting_.push_back(std::move(entries));
}

void Membership::hand_over(const Slice& entries) {
  member_.deliver(entries);
  if (!confirms_itself_) return;
  append_range(confirmed_, {entries.seq, entries.last_seq()});
  flow_timer_.soon();
}

void Membership::confirm(const SeqRanges& ranges) {
  if (ranges.empty()) return;
  if (const auto group = group_.lock()) return group->settle(ranges);
  if (link_ == nullptr) return;
  confirmed_.insert(confirmed_.end(), ranges.begin(), ranges.end());
  flow_timer_.soon();
}

void Membership::report_flow() {
  link_->report({.id = id_, .confirmed = std::exchange(confirmed_, {}), .paused = paused_});
}

}  // namespace blaster
