#include "broker/session/node_status.hpp"

#include "broker/forward/outbox.hpp"
#include "broker/routing/group_bindings.hpp"

namespace blaster {
namespace {

std::vector<MasterDomains*> own_domains(const SessionContext& node) {
  std::vector<MasterDomains*> all{node.local};
  for (const auto& [name, binding] : node.groups->all()) {
    if (binding.master_domains() != nullptr) all.push_back(binding.master_domains());
  }
  return all;
}

std::vector<LinkStatus> link_statuses(const SessionContext& node) {
  std::vector<LinkStatus> links;
  for (const auto& [name, peer] : node.links->peers()) {
    const bool up = peer.link() != nullptr;
    links.push_back(
        {name, up ? "up" : "down", node.outbox->queued_for(name), peer.bytes_in, peer.bytes_out});
    if (!up && !peer.problem.empty()) links.back().problem = peer.problem;
  }
  return links;
}

Counters counters_now(const SessionContext& node) {
  auto counters = node.counters;
  counters.uptime = std::chrono::duration_cast<Millis>(node.loop.now() - node.started).count();
  for (auto* master_domains : own_domains(node)) {
    counters.commits += master_domains->journal().commits();
    counters.commit_micros += master_domains->journal().commit_time().count();
  }
  const auto& disk = node.local->journal().disk();
  counters.store_bytes = static_cast<std::int64_t>(disk.size_bytes());
  counters.store_full = disk.full();
  return counters;
}

}  // namespace

Reply hello_reply(const SessionContext& node) {
  const auto& limits = node.config.limits;
  const auto number = [](std::size_t limit) { return static_cast<std::int64_t>(limit); };
  Reply reply{.node = node.self(), .version = BLASTER_VERSION};
  reply.limits = {number(limits.message_bytes), number(kMaxNameBytes), number(limits.meta_bytes),
                  number(limits.header_bytes), number(limits.connection_subscriptions)};
  return reply;
}

Reply status_reply(const SessionContext& node, const std::string& user) {
  const auto hidden = [&](const auto& row) {
    return !node.policy.is_admin(user) && !node.may(user, Right::read, row.domain) &&
           !node.may(user, Right::write, row.domain);
  };
  Reply reply{.node = node.self(), .version = BLASTER_VERSION, .links = link_statuses(node)};
  reply.counters = counters_now(node);
  std::erase_if(reply.routes.emplace(node.upstreams->routes()), hidden);
  auto& groups = reply.groups.emplace();
  for (const auto& [name, binding] : node.groups->all()) groups.push_back(binding.status());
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
