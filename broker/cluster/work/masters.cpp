#include "broker/cluster/work/masters.hpp"

#include <algorithm>

namespace blaster::work {
namespace {

constexpr int kKeepAlivesInGrace = 5;
constexpr Millis kLongestKeepAlive{2000};
constexpr std::size_t kIdsPerRestore = 1000;
// Past this, a closed connection's leases run out by themselves and keep-alives find its ids.
constexpr std::size_t kMaxUnreported = 100'000;

}  // namespace

Masters::Masters(const Office& office)
    : office_{office},
      keep_alive_{office.loop, [this] { keep_alive(); }},
      mend_{office.loop, [this] { mend(); }} {}

Millis Masters::interval() const {
  return std::clamp(office_.config.grace / kKeepAlivesInGrace, Millis{1}, kLongestKeepAlive);
}

Masters::Tenant* Masters::tenant(const std::string& domain, std::uint64_t connection) {
  const auto known = domains_.find(domain);
  if (known == domains_.end()) return nullptr;
  const auto found = known->second.tenants.find(connection);
  return found == known->second.tenants.end() ? nullptr : &found->second;
}

void Masters::attach(const std::string& domain, const Caller& caller) {
  domains_[domain].tenants[caller.connection].caller = caller;
  keep_alive_.by(office_.loop.now() + interval());
}

void Masters::detach(const std::string& domain, std::uint64_t connection) {
  domains_.at(domain).tenants.erase(connection);
  for (const auto partition : office_.dispatcher.partitions(domain)) {
    report({domain, partition}, {Notice::Kind::report, {connection}});
  }
}

void Masters::count_workers(const std::string& domain, const Names& queues, std::int64_t step,
                            Responder done) {
  auto& workers = domains_.at(domain).workers;
  Notice notice{Notice::Kind::report};
  for (const auto& queue : queues) {
    notice.workers.push_back({queue, workers[queue] += step});
    if (notice.workers.back().workers == 0) workers.erase(queue);
  }
  const auto partitions = office_.dispatcher.partitions(domain);
  std::vector<Command> commands;
  commands.reserve(partitions.size());
  for (const auto partition : partitions) {
    commands.push_back(office_.notice({domain, partition}, notice));
  }
  office_.gather(std::move(commands), lifetime_.watch(),
                 [this, domain, partitions, notice, done = std::move(done)](const auto& replies) {
                   for (std::size_t at = 0; at < replies.size(); ++at) {
                     settle({domain, partitions[at]}, notice, replies[at]);
                   }
                   done({});
                 });
}

void Masters::report(const DomainId& master, Notice notice) {
  auto command = office_.notice(master, notice);
  office_.dispatcher.call(
      std::move(command),
      {lifetime_.watch(), [this, master, notice = std::move(notice)](Reply&& reply) {
         settle(master, notice, reply);
       }});
}

// A report that may not have arrived is made again.
void Masters::settle(const DomainId& master, const Notice& notice, const Reply& reply) {
  if (!reply.error || !passing(*reply.error)) return;
  auto& domain = domains_[master.name];
  auto& partition = domain.partitions[master.partition];
  if (partition.closed.size() < kMaxUnreported) {
    partition.closed.insert(notice.closed.begin(), notice.closed.end());
  }
  for (const auto& count : notice.workers) partition.recount.insert(count.queue);
  mend_.by(office_.loop.now() + kResendPause);
  keep_alive_.by(office_.loop.now() + interval());
}

void Masters::keep_alive() {
  ++round_;
  std::erase_if(domains_, [](const auto& entry) {
    const auto& partitions = entry.second.partitions;
    return entry.second.tenants.empty() &&
           std::all_of(partitions.begin(), partitions.end(),
                       [](const auto& partition) { return partition.second.up_to_date(); });
  });
  for (const auto& entry : domains_) {
    for (const auto partition : office_.dispatcher.partitions(entry.first)) {
      const DomainId master{entry.first, partition};
      office_.dispatcher.call(office_.notice(master, {Notice::Kind::alive}),
                              {lifetime_.watch(), [this, master, round = round_](Reply&& reply) {
                                 if (const auto standing = body_of<Standing>(reply)) {
                                   compare(master, round, *standing);
                                 }
                               }});
    }
  }
  if (!domains_.empty()) keep_alive_.after(interval());
}

void Masters::compare(const DomainId& master, std::uint64_t round, const Standing& standing) {
  const auto known = domains_.find(master.name);
  if (known == domains_.end()) return;
  auto& domain = known->second;
  auto& partition = domain.partitions[master.partition];
  if (std::exchange(partition.acquaintance, standing.acquaintance) != standing.acquaintance) {
    for (const auto& count : domain.workers) partition.recount.insert(count.first);
  }
  std::map<std::uint64_t, std::uint64_t> terms;
  for (const auto& tenancy : standing.tenancies) {
    terms[tenancy.connection] = tenancy.term;
    if (!domain.tenants.contains(tenancy.connection)) partition.closed.insert(tenancy.connection);
  }
  if (!partition.up_to_date()) mend_.soon();
  if (master.partition != 0) return;
  for (auto& entry : domain.tenants) {
    auto& tenant = entry.second;
    if (!tenant.ids.empty() && round > tenant.since_round) observe(tenant, terms[entry.first]);
  }
}

// `term` is the master's, or 0 if it holds nothing for the connection.
void Masters::observe(Tenant& tenant, std::uint64_t term) {
  if (term == tenant.term && term != 0) return;
  if (!tenant.ids.empty()) {
    tenant.lost = true;
    mend_.soon();
  }
  tenant.term = term;
  tenant.since_round = round_;
}

void Masters::mend() {
  for (auto& [name, domain] : domains_) {
    for (auto& [number, partition] : domain.partitions) {
      if (partition.up_to_date()) continue;
      Notice notice{Notice::Kind::report, {partition.closed.begin(), partition.closed.end()}};
      for (const auto& queue : partition.recount) {
        const auto found = domain.workers.find(queue);
        notice.workers.push_back({queue, found != domain.workers.end() ? found->second : 0});
      }
      partition.closed.clear();
      partition.recount.clear();
      report({name, number}, std::move(notice));
    }
    for (auto& entry : domain.tenants) {
      if (std::exchange(entry.second.lost, false)) put_back(name, entry.second);
    }
  }
}

void Masters::put_back(const std::string& domain, Tenant& tenant) {
  // Ids that agree in registry, set and value share a command.
  std::map<std::tuple<std::string, std::string, std::string>, std::size_t> open;
  std::vector<Command> commands;
  for (const auto& [names, value] : tenant.ids) {
    const auto& [registry, id, set] = names;
    const auto [place, fresh] =
        open.try_emplace({registry, set, value ? binary::encode(*value) : ""}, commands.size());
    if (fresh) {
      auto& command = commands.emplace_back(office_.notice({domain}, {Notice::Kind::restore}));
      command.caller = tenant.caller;
      command.request.registry = registry;
      command.request.set = set;
      command.request.value = value;
      command.request.ephemeral = true;
    }
    auto& ids = commands[place->second].request.ids;
    ids.push_back(id);
    if (ids.size() == kIdsPerRestore) open.erase(place);
  }
  office_.gather(std::move(commands), lifetime_.watch(),
                 [this, domain, connection = tenant.caller.connection](const auto& replies) {
                   if (auto* still = this->tenant(domain, connection)) restored(*still, replies);
                 });
}

// Unless all went in under one term, the next keep-alive finds the ids lost again.
void Masters::restored(Tenant& tenant, const std::vector<Reply>& replies) const {
  std::set<std::uint64_t> terms;
  for (const auto& reply : replies) terms.insert(body_of<Tenancy>(reply).value_or(Tenancy{}).term);
  tenant.term = terms.size() == 1 ? *terms.begin() : 0;
  tenant.since_round = round_;
}

void Masters::remember(const Request& request, const Tenancy& tenancy) {
  auto* owner = tenant(*request.domain, tenancy.connection);
  if (owner == nullptr) return;
  observe(*owner, tenancy.term);
  for (const auto& id : request.ids) {
    auto& value = owner->ids[{request.registry, id, request.set}];
    if (request.value) value = request.value;
  }
}

void Masters::forget(const Request& request, std::uint64_t connection) {
  auto* owner = tenant(*request.domain, connection);
  if (owner == nullptr) return;
  auto& ids = owner->ids;
  const auto& registry = request.registry;
  if (request.op == Op::remove) {
    ids.erase(ids.lower_bound({registry, "", ""}), ids.lower_bound({registry + '\0', "", ""}));
  }
  for (const auto& id : request.ids) {
    if (!request.set.empty()) {
      ids.erase({registry, id, request.set});
    } else {
      ids.erase(ids.lower_bound({registry, id, ""}), ids.lower_bound({registry, id + '\0', ""}));
    }
  }
}

std::size_t Masters::remembered(const std::string& domain, std::uint64_t connection) const {
  return domains_.at(domain).tenants.at(connection).ids.size();
}

}  // namespace blaster::work
