#include "broker/link/links.hpp"

namespace blaster {

Links::Links(NodeContext& node, Listener& listener) : node_{node}, listener_{listener} {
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

void Links::opened(Link& link) {
  listener_.add_services(link);
  if (advert_timer_.armed()) advertise();
  peers_[link.peer()].links.push_back(&link);
  send_all_adverts(link);
}

void Links::heard(Link& link, const AdvertsFrame& frame, bool first) {
  constexpr std::size_t kMaxPathNodes = 64;
  constexpr std::size_t kMaxAdverts = 100'000;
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
  const bool came_up = first && peer.link() == &link;
  if (came_up) node_.loop.log(Severity::info, "the link to " + link.peer() + " is up");
  listener_.link_heard(link, came_up);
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
  listener_.link_closed(link, was_up);
  if (peer.links.empty() && !is_neighbour(link.peer())) peers_.erase(link.peer());
}

std::vector<Link*> Links::all_links() const {
  std::vector<Link*> all;
  for (const auto& [name, peer] : peers_)
    all.insert(all.end(), peer.links.begin(), peer.links.end());
  return all;
}

void Links::advertise() {
  advert_timer_.cancel();
  auto now = listener_.adverts();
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
      link->reloaded();
    }
  }
  list_neighbours();
  advertised_ = listener_.adverts();
  for (auto* link : all_links()) send_all_adverts(*link);
}

}  // namespace blaster
