#include "broker/link/links.hpp"

#include <set>

#include "config/text.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMaxDeparted = 1000;
constexpr std::size_t kMaxDisplaced = 16;
// A link that breaks more often, with no steady time in between, flaps and is no longer logged.
constexpr int kLoggedBreaks = 3;
constexpr std::chrono::minutes kSteadyTime{1};
constexpr Millis kReportPeriod{3'000};
constexpr Millis kStorePeriod{15'000};

bool leads_here(const Advert& advert, const std::string& self) {
  return !node_of_domain(advert.domain) && holds(advert.path, self);
}

// `name` is a domain, or a rule's pattern.
bool has_right_within(const NodeContext& node, const std::string& peer, const std::string& name) {
  const auto within = [&](const auto& entry) { return text::matches(name, entry.domain); };
  return std::ranges::any_of(std::array{Right::read, Right::write}, [&](Right right) {
    return node.may(peer, right, name) ||
           (holds(name, '*') && !node_of_domain(name) &&
            std::ranges::any_of(node.policy.grant(peer, right).entries, within));
  });
}

std::string twin_problem(const std::string& name) {
  return "two nodes have the id " + name +
         ", and only one may link; give each its own cluster.node.id";
}

}  // namespace

Links::Links(NodeContext& node, Listener& listener, Journal& journal)
    : node_{node}, listener_{listener}, book_{journal}, shelf_{node.loop, journal} {
  recall_sites();
  list_neighbours();
  advertise_soon();
}

void Links::list_neighbours() {
  std::erase_if(departed_, [this](const auto& name) {
    return is_neighbour(name) || !node_.policy.knows(name);
  });
  const std::set<std::string_view> departed{departed_.begin(), departed_.end()};
  std::erase_if(peers_, [&](const Peers::value_type& entry) {
    const auto& [name, peer] = entry;
    if (!peer.links.empty() || is_neighbour(name) || departed.contains(name)) return false;
    book_.erase(name);
    return true;
  });
  for (const auto& neighbour : node_.config.topology) {
    if (neighbour.id != node_.self()) peers_[neighbour.id];
  }
}

void Links::opened(Link& link) {
  listener_.add_services(link);
  std::erase(departed_, link.peer());
  peers_[link.peer()].links.push_back(&link);
}

// The link comes up at the other end with the adverts, so a refused one never does.
void Links::introduced(Link& link) {
  auto& peer = peers_[link.peer()];
  const auto* holder = peer.link();
  if (holder != nullptr && holder->peer_incarnation() != link.peer_incarnation() &&
      holds(peer.displaced, holder->peer_incarnation()) &&
      holds(peer.displaced, link.peer_incarnation())) {
    if (!problem_of(link.peer())) node_.loop.log(Severity::warning, twin_problem(link.peer()));
    peer.twin_refused = node_.loop.now();
    return link.refuse(twin_problem(link.peer()));
  }
  if (advert_timer_.armed()) advertise(&link);
  send_all_adverts(link);
}

std::optional<std::string> Links::problem_of(const std::string& name) const {
  const auto& peer = peers_.at(name);
  if (peer.link() == nullptr) {
    return peer.problem.empty() ? std::nullopt : std::optional{peer.problem};
  }
  if (!peer.twin_refused || node_.loop.now() - *peer.twin_refused > kSteadyTime) {
    return std::nullopt;
  }
  return twin_problem(name);
}

// A node that calls again, or has restarted, has given up its earlier connections.
void Links::displace_others(Peer& peer, Link& link) {
  for (auto* other : std::vector{peer.links}) {
    if (other == &link || !other->up()) continue;
    const auto incarnation = other->peer_incarnation();
    const bool rival = incarnation != link.peer_incarnation();
    if (rival && !holds(peer.displaced, incarnation)) peer.displaced.push_back(incarnation);
    if (peer.displaced.size() > kMaxDisplaced) peer.displaced.pop_front();
    if (rival || other->dialled() == link.dialled()) {
      other->shut("a newer connection has replaced it");
    }
  }
}

void Links::heard(Link& link, const AdvertsFrame& frame, bool first) {
  constexpr std::size_t kMaxPathNodes = 64;
  constexpr std::size_t kMaxAdverts = 100'000;
  auto& peer = peers_[link.peer()];
  if (first) {
    displace_others(peer, link);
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
  if (came_up) {
    peer.since = node_.loop.wall_millis();
    store(link.peer(), peer);
    peer.told = find_or_default(own_backlogs(), link.peer());
    link.send(FrameKind::backlog, peer.told);
    report_timer_.by(node_.loop.now() + kReportPeriod);
  }
  if (came_up && peer.breaks <= kLoggedBreaks) {
    node_.loop.log(Severity::info, "the link to " + link.peer() + " is up");
  }
  listener_.link_heard(link, came_up);
}

void Links::closed(Link& link, bool was_up, std::string_view reason) {
  auto& peer = peers_[link.peer()];
  std::erase(peer.links, &link);
  const bool still_up = peer.link() != nullptr;
  if (!still_up && (was_up || peer.problem != reason)) {
    peer.problem = reason;
    log_break(link.peer(), peer);
  }
  if (link.rate() != 0) peer.rate = static_cast<std::int64_t>(link.rate());
  if (!still_up && was_up) {
    peer.since = node_.loop.wall_millis();
    store(link.peer(), peer);
  }
  listener_.link_closed(link, was_up);
  if (peer.links.empty() && !is_neighbour(link.peer())) keep_departed(link.peer());
}

void Links::log_break(const std::string& name, Peer& peer) {
  const auto now = node_.loop.now();
  if (now - std::exchange(peer.broke_at, now) >= kSteadyTime) peer.breaks = 0;
  if (peer.breaks > kLoggedBreaks) return;
  auto line = "the link to " + name + " is down: " + peer.problem;
  if (++peer.breaks > kLoggedBreaks) {
    line += "; it keeps breaking, so see `status` until it has been steady for a minute";
    flap_timer_.by(now + kSteadyTime);
  }
  node_.loop.log(node_.draining ? Severity::info : Severity::warning, line);
}

void Links::end_flapping() {
  for (auto& [name, peer] : peers_) {
    if (peer.breaks <= kLoggedBreaks) continue;
    if (node_.loop.now() < peer.broke_at + kSteadyTime) {
      flap_timer_.by(peer.broke_at + kSteadyTime);
      continue;
    }
    peer.breaks = 0;
    const bool up = peer.link() != nullptr;
    node_.loop.log(up ? Severity::info : Severity::warning,
                   "the link to " + name + (up ? " is up" : " stays down: " + peer.problem));
  }
}

// Only its adverts of what it sent this way are still of use: they say whose link it is.
void Links::keep_departed(const std::string& name) {
  std::erase_if(peers_[name].adverts, [this](const Adverts::value_type& entry) {
    return !leads_here(entry.second, node_.self());
  });
  departed_.push_back(name);
  // Where nodes log in, the users' file bounds them.
  if (departed_.size() > kMaxDeparted && !node_.policy.requires_login()) {
    forget(std::string{departed_.front()});
  }
}

void Links::forget(std::string_view name) {
  if (std::erase(departed_, name) == 0) return;
  book_.erase(name);
  peers_.erase(peers_.find(name));
}

// One that was up when this node stopped is known to be down only from now on.
void Links::recall_sites() {
  for (auto& [name, record] : book_.load()) {
    auto& peer = peers_[name];
    peer.since = record.since != 0 ? record.since : node_.loop.wall_millis();
    peer.rate = record.rate;
    peer.backlog = record.backlog;
    if (record.since == 0) store(name, peer);
    if (is_neighbour(name)) continue;
    for (auto& advert : record.adverts) peer.adverts[{advert.domain, advert.partition}] = advert;
    departed_.push_back(name);
  }
  std::ranges::sort(departed_, {}, [this](const std::string& name) { return peers_[name].since; });
}

void Links::store(const std::string& name, Peer& peer) {
  constexpr std::size_t kMaxStoredAdverts = 64;
  SiteRecord record{peer.link() != nullptr ? 0 : peer.since, peer.measured_rate(), peer.backlog};
  for (const auto& [id, advert] : peer.adverts) {
    if (record.adverts.size() == kMaxStoredAdverts) break;
    if (leads_here(advert, node_.self())) record.adverts.push_back(advert);
  }
  book_.store(name, record);
  peer.unstored = false;
}

// A backlog that merely shrinks or grows is stored only now and then.
void Links::heard_backlog(Link& link, const Backlog& backlog) {
  const auto [least, most] =
      std::minmax({backlog.queued, backlog.bytes, backlog.oldest, backlog.rate});
  if (least < 0 || most >> 53 != 0) throw binary::Malformed{"a backlog is out of range"};
  auto& peer = peers_[link.peer()];
  const auto before = std::exchange(peer.backlog, backlog);
  if (backlog.rate == 0 && before) peer.backlog->rate = before->rate;
  peer.unstored = true;
  if (!before || (before->queued == 0) != (backlog.queued == 0)) store(link.peer(), peer);
}

std::map<std::string, Backlog> Links::own_backlogs() const {
  std::map<std::string, Backlog> backlogs;
  for (const auto& outbox : listener_.backlogs()) {
    auto& sum = backlogs[outbox.via];
    sum.queued += outbox.queued;
    sum.bytes += outbox.bytes;
    sum.oldest = std::max(sum.oldest, outbox.oldest);
  }
  return backlogs;
}

// Writes that are merely on their way are no news, and so an idle link stays silent.
void Links::report_backlogs() {
  const auto backlogs = own_backlogs();
  const auto now = node_.loop.now();
  for (auto& [name, peer] : peers_) {
    auto* link = peer.link();
    if (link == nullptr) continue;
    report_timer_.by(now + kReportPeriod);
    if (peer.unstored && now - peer.stored_at >= kStorePeriod) {
      peer.stored_at = now;
      store(name, peer);
    }
    auto backlog = find_or_default(backlogs, name);
    backlog.rate = static_cast<std::int64_t>(link->rate());
    const bool waits = backlog.oldest >= kReportPeriod.count();
    const bool new_rate = std::abs(backlog.rate - peer.told.rate) > peer.told.rate / 8;
    if (!waits && !new_rate && peer.told.queued == 0) continue;
    link->send(FrameKind::backlog, peer.told = backlog);
  }
}

std::vector<Link*> Links::all_links() const {
  std::vector<Link*> all;
  for (const auto& [name, peer] : peers_) {
    all.insert(all.end(), peer.links.begin(), peer.links.end());
  }
  return all;
}

void Links::advertise(const Link* except) {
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
  for (auto* link : all_links()) {
    if (link != except) send_adverts(*link, changes);
  }
}

void Links::send_all_adverts(Link& link) const {
  AdvertsFrame frame{.whole = true};
  for (const auto& [id, advert] : advertised_) frame.adverts.push_back(advert);
  send_adverts(link, std::move(frame));
}

// A peer is told only of the domains that it has some right to.
void Links::send_adverts(Link& link, AdvertsFrame frame) const {
  if (link.peer_incarnation() == 0) return;
  std::erase_if(frame.adverts, [&](const Advert& advert) {
    return advert.domain != "*" && !has_right_within(node_, link.peer(), advert.domain);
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
