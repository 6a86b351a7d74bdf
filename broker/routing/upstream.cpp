#include <algorithm>

#include "broker/routing/group_bindings.hpp"
#include "broker/routing/upstreams.hpp"
#include "config/text.hpp"

namespace blaster {

bool Upstream::choose() {
  const auto before = std::pair{master_domains_, link_};
  master_domains_ = nullptr;
  if (hop_.local()) {
    master_domains_ = node_.local;
  } else if (member()) {
    const auto* binding = node_.groups->find(hop_.group);
    master_domains_ = binding == nullptr ? nullptr : binding->master_domains();
    via_ = binding == nullptr || master_domains_ != nullptr ? "" : binding->leader();
  } else if (const auto node = node_of_domain(key_.name)) {
    choose_towards(*node);
  } else {
    choose_neighbour();
  }
  link_ = master_domains_ == nullptr ? node_.links->to(via_) : nullptr;
  return before != std::pair{master_domains_, link_};
}

// The shortest path that works; among equals, the one in use, since a change costs a catching up.
void Upstream::choose_neighbour() {
  const auto rank = [&](const std::string& peer) {
    const bool up = node_.links->to(peer) != nullptr;
    const auto* advert = hop_.by_content ? nullptr : advert_of(peer, key_.name);
    const bool works = up && advert != nullptr && advert->reachable;
    const bool leads_back = advert != nullptr && holds(advert->path, node_.self());
    return std::tuple{!up, leads_back, !works, works ? advert->path.size() : 0, peer != via_};
  };
  via_ = *std::ranges::min_element(hop_.nodes, {}, rank);
}

void Upstream::choose_towards(std::string_view node) {
  via_ = node;
  if (node_.links->to(node) != nullptr) return;
  auto shortest = std::numeric_limits<std::size_t>::max();
  for (const auto& [name, peer] : node_.links->peers()) {
    const auto* advert = find_or_null(peer.adverts, key_);
    if (peer.link() == nullptr || advert == nullptr || advert->path.size() >= shortest) continue;
    shortest = advert->path.size();
    via_ = name;
  }
}

void Upstream::notify() {
  for (auto next = users_.begin(); next != users_.end();) {
    const auto id = next->first;
    next->second->upstream_changed();
    next = users_.upper_bound(id);
  }
}

const Advert* Upstream::advert_of(std::string_view peer, const std::string& domain) const {
  const auto* known = node_.links->find(peer);
  if (known == nullptr) return nullptr;
  if (const auto* own = find_or_null(known->adverts, {domain, key_.partition})) return own;
  const Advert* longest = nullptr;
  for (const auto& [id, advert] : known->adverts) {
    if (id.partition != key_.partition || node_of_domain(id.name)) continue;
    if (!text::matches(id.name, domain)) continue;
    if (longest == nullptr || id.name.size() > longest->domain.size()) longest = &advert;
  }
  return longest;
}

// Until the nodes above have been heard, this node's own rule decides: local delivery must not
// depend on the link.
bool Upstream::dirty_read(const std::string& domain) const {
  if (!hop_.dirty_read || hop_.local() || member()) return false;
  const auto* above = hop_.by_content ? nullptr : advert_of(via_, domain);
  return above == nullptr || above->dirty_read;
}

Fault Upstream::check_loop(const Names& route) const {
  if (master_domains_ != nullptr || !holds(route, via_)) return std::nullopt;
  const auto circle = join_names(route, " > ") + " > " + via_;
  // Views of a leader, or of where a node is, can differ for a moment.
  if (!hop_.group.empty() || node_of_domain(key_.name)) {
    return Error{Code::unavailable, "the route " + circle + " circles for now; try again"};
  }
  return Error{Code::conflict, "the route is a loop: " + circle +
                                   "; give one of these nodes a <master> rule of its own for " +
                                   describe_domain(key_.name)};
}

Error Upstream::unavailable(std::string_view domain) const {
  std::string cause;
  if (member() && via_.empty()) {
    const auto* binding = node_.groups->find(hop_.group);
    const auto problem = binding == nullptr ? std::nullopt : binding->status().problem;
    cause = "the group '" + hop_.group + "' has no leader" + (problem ? ": " + *problem : "");
  } else {
    const auto* peer = node_.links->find(via_);
    cause = node_.self() + " has no link to " + via_;
    if (peer == nullptr) cause += " (no node of that name is known; check the spelling)";
    if (peer != nullptr && !peer->problem.empty()) cause += " (" + peer->problem + ")";
  }
  return {Code::unavailable, "the master of " + describe_domain(domain) +
                                 " is out of reach: " + cause + "; try again later"};
}

Advert Upstream::advert(const std::string& domain) const {
  Advert own{domain, key_.partition, {node_.self()}};
  own.dirty_read = hop_.local() || member() ? hop_.dirty_read : dirty_read(domain);
  own.complete = own.reachable = master_domains_ != nullptr;
  if (master_domains_ != nullptr || via_.empty()) return own;

  const auto* above = advert_of(via_, domain);
  if (above == nullptr || member()) {
    own.path.push_back(via_);
    own.complete = member() || (hop_.stratum == 1 && hop_.group.empty());
    own.reachable = link_ != nullptr;
    return own;
  }
  const auto back = std::ranges::find(above->path, node_.self());
  own.path.insert(own.path.end(), above->path.begin(), back);
  own.loops = above->loops || back != above->path.end();
  own.complete = above->complete && !own.loops;
  own.reachable = above->reachable && link_ != nullptr && !own.loops;
  return own;
}

}  // namespace blaster
