#include "broker/routing/group_bindings.hpp"

#include "broker/routing/calls.hpp"

namespace blaster {

std::string_view own_group_of(const Router& router, const std::string& self,
                              const DomainId& domain) {
  if (node_of_domain(domain.name)) return {};
  const auto& hop = router.route(domain.name, domain.partition);
  return holds(hop.nodes, self) ? std::string_view{hop.group} : std::string_view{};
}

GroupBinding::GroupBinding(RoutingContext& node, Disk& disk, Coordinator& coordinator,
                           const Hop& hop)
    : node_{node},
      name_{hop.group},
      members_{hop.nodes},
      group_{node.loop,
             disk,
             coordinator,
             *this,
             {name_, node.self(), members_, node.config.election_timeout,
              [this](const DomainId& domain) { return owns(domain); }}} {}

bool GroupBinding::owns(const DomainId& domain) const {
  return own_group_of(*node_.router, node_.self(), domain) == name_;
}

void GroupBinding::send(const std::string& member, std::string_view frame) {
  auto* link = node_.links->to(member);
  if (link == nullptr) return;
  link->send_with(FrameKind::group, [&](std::string& out) {
    binary::put_bytes(out, name_);
    out.append(frame);
  });
}

bool GroupBinding::congested(const std::string& member) const {
  const auto* link = node_.links->to(member);
  return link != nullptr && link->backed_up();
}

Instant GroupBinding::last_heard(const std::string& member) const {
  Instant last{};
  if (const auto* peer = node_.links->find(member)) {
    for (const auto* link : peer->links) last = std::max(last, link->last_heard());
  }
  return last;
}

void GroupBinding::expect_silence(const std::string& member, Duration grace) {
  if (const auto* peer = node_.links->find(member)) {
    for (auto* link : peer->links) link->set_grace(grace);
  }
}

void GroupBinding::start_leading(Disk& records) {
  loading_ = std::make_unique<MasterDomains>(
      node_.loop, records, node_.memory, node_.config.grace,
      [this](const DomainId& domain) { return owns(domain); },
      [this](auto& name) { return node_.names_domain(name); },
      [this] {
        master_domains_ = std::move(loading_);
        node_.upstreams->reconsider();
        node_.groups->masters_changed();
      });
}

// The MasterDomains goes last: until then, circuits and readers still refer to it.
void GroupBinding::stop_leading() {
  loading_.reset();
  const auto former = std::move(master_domains_);
  node_.upstreams->reconsider();
  node_.groups->masters_changed();
  if (former) node_.calls->carrier_lost(former.get(), "the group '" + name_ + "' lost its leader");
}

void GroupBinding::leader_changed() { node_.upstreams->reconsider(); }

GroupBindings::GroupBindings(RoutingContext& node, Disk& disk, Coordinator* coordinator)
    : node_{node} {
  for (const auto* hop : node.router->groups()) {
    if (coordinator == nullptr) throw std::invalid_argument{"a group needs a coordinator"};
    groups_.try_emplace(hop->group, node, disk, *coordinator, *hop);
  }
}

void GroupBindings::receive(const std::string& group, const std::string& peer,
                            std::string_view frame) {
  auto* binding = find_or_null(groups_, group);
  if (binding != nullptr && holds(binding->members_, peer)) binding->group_.receive(peer, frame);
}

void GroupBindings::link_changed(const std::string& peer) {
  for (auto& [name, binding] : groups_) {
    if (holds(binding.members_, peer)) binding.group_.link_changed(peer);
  }
}

void GroupBindings::link_drained(const std::string& peer) {
  for (auto& [name, binding] : groups_) {
    if (holds(binding.members_, peer)) binding.group_.link_drained();
  }
}

Fault GroupBindings::check_reload(const Router& next) const {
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

void GroupBindings::reloaded() {
  for (const auto* hop : node_.router->groups()) {
    auto* binding = find_or_null(groups_, hop->group);
    if (binding == nullptr) continue;
    const auto before = std::exchange(binding->members_, hop->nodes);
    binding->group_.set_members(hop->nodes);
    for (const auto& member : hop->nodes) {
      if (!holds(before, member) && node_.links->to(member) != nullptr) {
        binding->group_.link_changed(member);
      }
    }
  }
}

void GroupBindings::hand_over(const std::function<void()>& done) {
  const auto left = std::make_shared<std::size_t>(groups_.size() + 1);
  const auto one_done = [left, done] {
    if (--*left == 0) done();
  };
  for (auto& [name, binding] : groups_) binding.group_.hand_over(one_done);
  one_done();
}

}  // namespace blaster
