#include "broker/link/links.hpp"

#include <algorithm>

#include "broker/forward/downlink.hpp"
#include "broker/routing/calls.hpp"
#include "broker/routing/group_bindings.hpp"
#include "broker/routing/upstreams.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMaxAdverts = 100'000;
constexpr std::size_t kMaxPathNodes = 64;

}  // namespace

Link* Links::Peer::link() const {
  const auto found = std::find_if(links.begin(), links.end(), [](Link* one) { return one->up(); });
  return found == links.end() ? nullptr : *found;
}

Links::Links(NodeContext& node) : node_{node}, advert_timer_{node.loop, [this] { advertise(); }} {
  list_neighbours();
  advertise_soon();
}

void Links::list_neighbours() {
  std::erase_if(peers_, [this](const Peers::value_type& peer) {
    return peer.second.links.empty() && !is_neighbour(peer.first);
  });
  for (const auto& neighbour : node_.config.topology) {
    if (neighbour.id != node_.self()) peers_[neighbour.id];
  }
}

bool Links::is_neighbour(std::string_view peer) const {
  const auto& topology = node_.config.topology;
  return std::any_of(topology.begin(), topology.end(), [&](auto& one) { return one.id == peer; });
}

void Links::opened(Link& link) {
  if (advert_timer_.armed()) advertise();
  peers_[link.peer()].links.push_back(&link);
  send_all_adverts(link);
}

void Links::heard(Link& link, const AdvertsFrame& frame, bool first) {
  auto& peer = peers_[link.peer()];
  if (first) {
    // A node that calls again, or has restarted, has given up its earlier connections.
    for (auto* other : std::vector{peer.links}) {
      if (other == &link || !other->up()) continue;
      if (other->dialled() == link.dialled() ||
          other->peer_incarnation() != link.peer_incarnation()) {
        other->shut("a newer connection has replaced it");
      }
    }
    std::stable_partition(peer.links.begin(), peer.links.end(),
                          [&](const Link* other) { return other != &link; });
    peer.problem.clear();
  }
  if (frame.whole) peer.adverts.clear();
  for (const auto& advert : frame.adverts) {
    const DomainId id{advert.domain, advert.partition};
    const bool leads_back = node_of_domain(advert.domain) && holds(advert.path, node_.self());
    if (advert.path.empty() || advert.path.size() > kMaxPathNodes || leads_back) {
      peer.adverts.erase(id);
    } else if (peer.adverts.size() < kMaxAdverts) {
      peer.adverts[id] = advert;
    }
  }
  if (first && peer.link() == &link) {
    node_.loop.log(Severity::info, "the link to " + link.peer() + " is up");
    node_.groups->link_changed(link.peer(), true);
  }
  node_.upstreams->reconsider();
}

void Links::closed(Link& link, bool was_up, std::string_view reason) {
  auto& peer = peers_[link.peer()];
  std::erase(peer.links, &link);
  const bool still_up = peer.link() != nullptr;
  if (!still_up && (was_up || peer.problem != reason)) {
    peer.problem = reason;
    node_.loop.log(node_.draining ? Severity::info : Severity::warning,
                   "the link to " + link.peer() + " is down: " + peer.problem);
  }
  node_.upstreams->reconsider();
  node_.calls->carrier_lost(&link, "the link to " + link.peer() + " broke");
  if (was_up) node_.groups->link_changed(link.peer(), still_up);
  if (peer.links.empty() && !is_neighbour(link.peer())) peers_.erase(link.peer());
}

Link* Links::to(std::string_view peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? nullptr : found->second.link();
}

Links::Peer* Links::find(std::string_view peer) {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? nullptr : &found->second;
}

std::vector<Link*> Links::all_links() const {
  std::vector<Link*> all;
  for (const auto& [name, peer] : peers_)
    all.insert(all.end(), peer.links.begin(), peer.links.end());
  return all;
}

void Links::advertise() {
  advert_timer_.cancel();
  auto now = node_.upstreams->adverts();
  AdvertsFrame changes;
  for (const auto& [id, advert] : now) {
    const auto before = advertised_.find(id);
    if (before == advertised_.end() || before->second != advert) changes.adverts.push_back(advert);
  }
  for (const auto& [id, advert] : advertised_) {
    if (!now.contains(id)) changes.adverts.push_back({id.name, id.partition});
  }
  advertised_ = std::move(now);
  for (auto* link : all_links()) send_adverts(*link, changes);
}

void Links::send_all_adverts(Link& link) const {
  AdvertsFrame frame{.whole = true};
  for (const auto& [id, advert] : advertised_) frame.adverts.push_back(advert);
  send_adverts(link, std::move(frame));
}

// A peer is told only of the domains that it has some right to.
void Links::send_adverts(Link& link, AdvertsFrame frame) const {
  std::erase_if(frame.adverts, [&](const Advert& advert) {
    return advert.domain != "*" && !node_.may(link.peer(), Right::read, advert.domain) &&
           !node_.may(link.peer(), Right::write, advert.domain);
  });
  if (frame.whole || !frame.adverts.empty()) link.send(FrameKind::adverts, frame);
}

void Links::reloaded() {
  for (auto* link : all_links()) {
    const auto& policy = node_.policy;
    if (!link->dialled() && !(policy.knows(link->peer()) && policy.is_node(link->peer()))) {
      link->shut("its login may no longer link as a node");
    } else {
      link->downlink().reloaded();
    }
  }
  list_neighbours();
  advertised_ = node_.upstreams->adverts();
  for (auto* link : all_links()) send_all_adverts(*link);
}

}  // namespace blaster
