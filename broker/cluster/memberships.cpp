#include "broker/cluster/memberships.hpp"

#include "broker/cluster/calls.hpp"
#include "broker/cluster/subscribe/subscription.hpp"
#include "broker/cluster/ways.hpp"
#include "broker/domain/names.hpp"

namespace blaster {

std::string_view own_group_of(const Router& router, const std::string& self,
                              const DomainId& domain) {
  if (node_of_domain(domain.name)) return {};
  const auto& hop = router.route(domain.name, domain.partition);
  return holds(hop.nodes, self) ? std::string_view{hop.group} : std::string_view{};
}

Membership::Membership(NodeContext& node, Disk& disk, Coordinator& coordinator, const Hop& hop)
    : node_{node},
      name_{hop.group},
      members_{hop.nodes},
      group_{node.loop,
             disk,
             coordinator,
             *this,
             {name_, node.self(), members_, node.config.election_timeout,
              [this](const DomainId& domain) { return owns(domain); }}} {}

bool Membership::owns(const DomainId& domain) const {
  return own_group_of(*node_.router, node_.self(), domain) == name_;
}

void Membership::send(const std::string& member, std::string_view frame) {
  auto* link = node_.links->to(member);
  if (link == nullptr) return;
  link->send_with(FrameKind::group, [&](std::string& out) {
    binary::put_bytes(out, name_);
    out.append(frame);
  });
}

bool Membership::congested(const std::string& member) const {
  const auto* link = node_.links->to(member);
  return link != nullptr && link->congested();
}

Instant Membership::last_heard(const std::string& member) const {
  Instant last{};
  if (const auto* peer = node_.links->find(member)) {
    for (const auto* link : peer->links) last = std::max(last, link->last_heard());
  }
  return last;
}

void Membership::start_leading(Disk& records) {
  mastery_ = std::make_unique<Mastery>(
      node_.loop, records, node_.pool, node_.config.grace,
      [this](const DomainId& domain) { return owns(domain); },
      [this](auto& name) { return node_.names_domain(name); });
  node_.ways->reconsider();
  node_.subscriptions->place_all();
}

// The mastery goes last: until then, circuits and readers still refer to it.
void Membership::stop_leading() {
  const auto former = std::move(mastery_);
  node_.ways->reconsider();
  node_.subscriptions->place_all();
  if (former) node_.calls->carrier_lost(former.get(), "the group '" + name_ + "' lost its leader");
}

void Membership::leader_changed() { node_.ways->reconsider(); }

Memberships::Memberships(NodeContext& node, Disk& disk, Coordinator* coordinator) : node_{node} {
  for (const auto* hop : node.router->groups()) {
    if (coordinator == nullptr) throw std::invalid_argument{"a group needs a coordinator"};
    groups_.try_emplace(hop->group, node, disk, *coordinator, *hop);
  }
}

const Membership* Memberships::find(const std::string& group) const {
  const auto found = groups_.find(group);
  return found == groups_.end() ? nullptr : &found->second;
}

std::vector<const Membership*> Memberships::all() const {
  std::vector<const Membership*> all;
  all.reserve(groups_.size());
  for (const auto& [name, membership] : groups_) all.push_back(&membership);
  return all;
}

void Memberships::receive(const std::string& group, const std::string& peer,
                          std::string_view frame) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || !holds(found->second.members_, peer)) return;
  found->second.group_.receive(peer, frame);
}

void Memberships::link_changed(const std::string& peer, bool up) {
  for (auto& [name, membership] : groups_) {
    if (holds(membership.members_, peer)) membership.group_.link_changed(peer, up);
  }
}

void Memberships::link_drained(const std::string& peer) {
  for (auto& [name, membership] : groups_) {
    if (holds(membership.members_, peer)) membership.group_.link_drained(peer);
  }
}

Fault Memberships::check_reload(const Router& next) const {
  const auto& now = *node_.router;
  for (const auto* router : {&now, &next}) {
    for (const auto& domain : router->domains()) {
      for (const auto partition : router->partitions(domain)) {
        const DomainId id{domain, partition};
        if (own_group_of(now, node_.self(), id) == own_group_of(next, node_.self(), id)) continue;
        return Error{Code::conflict, describe_domain(domain) +
                                         " would move into or out of a group of this node; "
                                         "restart the node to make that change"};
      }
    }
  }
  return std::nullopt;
}

void Memberships::reloaded() {
  for (const auto* hop : node_.router->groups()) {
    const auto found = groups_.find(hop->group);
    if (found == groups_.end()) continue;
    auto& membership = found->second;
    const auto before = std::exchange(membership.members_, hop->nodes);
    membership.group_.set_members(hop->nodes);
    for (const auto& member : hop->nodes) {
      if (!holds(before, member) && node_.links->to(member) != nullptr) {
        membership.group_.link_changed(member, true);
      }
    }
  }
}

void Memberships::hand_over(const std::function<void()>& done) {
  const auto left = std::make_shared<std::size_t>(groups_.size() + 1);
  const auto one_done = [left, done] {
    if (--*left == 0) done();
  };
  for (auto& [name, membership] : groups_) membership.group_.hand_over(one_done);
  one_done();
}

}  // namespace blaster
