#include "broker/session/node_status.hpp"

#include <set>

#include "broker/forward/outbox.hpp"
#include "broker/routing/calls.hpp"
#include "broker/routing/group_bindings.hpp"

namespace blaster {
namespace {

// What one user is shown.
class StatusView {
 public:
  StatusView(const SessionContext& node, Actor user)
      : node_{node}, user_{user}, all_{node.policy.is_admin(user) || has_right(user, "*")} {
    const auto& named = node.router->domains();
    for (const auto& domain : named) {
      if (shows(domain)) add_routes(domain);
    }
    for (const auto& domain : granted(user)) {
      if (!std::ranges::binary_search(named, domain)) add_routes(domain);
    }
  }

  bool shows(std::string_view domain) const { return all_ || has_right(user_, domain); }
  bool shows_group(const std::string& group) const { return all_ || groups_.contains(group); }

  // One of the user's domains goes to the peer, or comes from it.
  bool shows_link(const std::string& name, const Links::Peer& peer) const {
    if (all_ || name == user_.user || hops_.contains(name)) return true;
    const auto shared = [&](const std::string& domain) {
      return shows(domain) && has_right(name, domain);
    };
    return std::ranges::any_of(peer.adverts, [&](const Adverts::value_type& entry) {
      const auto& advert = entry.second;
      if (node_of_domain(advert.domain) || !holds(advert.path, node_.self())) return false;
      if (advert.domain != "*") return shared(advert.domain);
      return std::ranges::any_of(granted(user_), shared) ||
             std::ranges::any_of(granted(name), shared);
    });
  }

 private:
  bool has_right(Actor login, std::string_view domain) const {
    return node_.may(login, Right::read, domain) || node_.may(login, Right::write, domain);
  }

  // The domains and patterns that the settings give the login. A pattern matches itself.
  Names granted(Actor login) const {
    Names names;
    for (const auto right : {Right::read, Right::write}) {
      for (auto& entry : node_.policy.grant(login, right).entries) names.push_back(entry.domain);
    }
    return names;
  }

  void add_routes(const std::string& domain) {
    for (const auto partition : node_.router->partitions(domain)) {
      add(node_.router->route(domain, partition));
    }
    for (const auto& source : node_.router->sources({domain}, std::nullopt)) add(*source.hop);
  }

  void add(const Hop& hop) {
    hops_.insert(hop.nodes.begin(), hop.nodes.end());
    groups_.insert(hop.group);
  }

  const SessionContext& node_;
  Actor user_;
  bool all_;
  std::set<std::string> hops_;
  std::set<std::string> groups_;
};

std::vector<LinkStatus> link_statuses(const SessionContext& node, const StatusView& view) {
  std::vector<LinkStatus> links;
  for (const auto& [name, peer] : node.links->peers()) {
    if (!view.shows_link(name, peer)) continue;
    auto& link = links.emplace_back();
    link = {name,
            peer.link() != nullptr ? "up" : "down",
            node.outbox->queued_for(name),
            peer.bytes_in,
            peer.bytes_out,
            node.links->problem_of(name)};
    if (peer.since != 0) link.since = peer.since;
    if (peer.measured_rate() != 0) link.rate = peer.measured_rate();
    if (!peer.backlog) continue;
    if (peer.backlog->rate != 0) link.rate_in = peer.backlog->rate;
    link.backlog = peer.backlog->queued;
    link.backlog_bytes = peer.backlog->bytes;
    link.backlog_oldest = peer.backlog->oldest;
  }
  return links;
}

std::int64_t undelivered_at(const SessionContext& node) {
  const auto name = node.calls->undelivered_domain();
  // Opening a domain that does not exist would make it.
  const auto* log = node.local->log_from(name);
  if (log == nullptr || log->domain() != name) return 0;
  const auto domain = node.local->open(name);
  return domain ? (*domain)->work().undelivered() : 0;
}

Counters counters_now(const SessionContext& node) {
  auto counters = node.counters;
  counters.uptime = std::chrono::duration_cast<Millis>(node.loop.now() - node.started).count();
  for (auto* master_domains : own_domains(node)) {
    counters.enqueued += master_domains->scheduled();
    counters.commits += master_domains->journal().commits();
    counters.commit_micros += master_domains->journal().commit_time().count();
  }
  const auto& disk = node.local->journal().disk();
  counters.store_bytes = static_cast<std::int64_t>(disk.size_bytes());
  counters.store_full = disk.full();
  counters.undelivered = undelivered_at(node);
  return counters;
}

}  // namespace

std::vector<MasterDomains*> own_domains(const SessionContext& node) {
  std::vector<MasterDomains*> all{node.local};
  for (const auto& [name, binding] : node.groups->all()) {
    if (binding.master_domains() != nullptr) all.push_back(binding.master_domains());
  }
  return all;
}

Reply hello_reply(const SessionContext& node) {
  const auto& limits = node.config.limits;
  const auto number = [](std::size_t limit) { return static_cast<std::int64_t>(limit); };
  Reply reply{.node = node.self(), .version = BLASTER_VERSION};
  reply.limits = {number(limits.message_bytes), number(kMaxNameBytes), number(limits.meta_bytes),
                  number(limits.header_bytes), number(limits.connection_subscriptions)};
  return reply;
}

Reply status_reply(const SessionContext& node, Actor user) {
  if (node.policy.is_visitor(user)) return {.node = node.self(), .version = BLASTER_VERSION};
  const StatusView view{node, user};
  const auto hidden = [&](const auto& row) { return !view.shows(row.domain); };
  Reply reply{.node = node.self(), .version = BLASTER_VERSION, .links = link_statuses(node, view)};
  std::erase_if(reply.outboxes.emplace(node.outbox->backlogs()), hidden);
  reply.counters = counters_now(node);
  std::erase_if(reply.routes.emplace(node.upstreams->routes()), hidden);
  auto& groups = reply.groups.emplace();
  for (const auto& [name, binding] : node.groups->all()) {
    if (view.shows_group(name)) groups.push_back(binding.status());
  }
  auto& domains = reply.domains.emplace();
  for (auto* master_domains : own_domains(node)) {
    for (const auto* log : master_domains->logs()) {
      if (node_of_domain(log->domain())) continue;
      domains.push_back({log->domain(), log->log(), log->head(),
                         static_cast<std::int64_t>(log->topics().values())});
    }
  }
  std::erase_if(domains, hidden);
  return reply;
}

}  // namespace blaster
