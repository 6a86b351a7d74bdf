#include "broker/session/work/keep_alives.hpp"

#include "broker/log/message.hpp"

namespace blaster::work {
namespace {

constexpr int kKeepAlivesInGrace = 5;
constexpr Millis kLongestKeepAlive{2000};
constexpr int kRoundsUntilSteady = 15;
constexpr std::size_t kIdsPerRestore = 1000;
// Past this, a closed connection's leases run out by themselves and keep-alives find its ids.
constexpr std::size_t kMaxUnreported = 100'000;

}  // namespace

Attachments::~Attachments() {
  if (keep_alives.draining()) return;
  for (const auto& [domain, right] : rights) keep_alives.detach(domain, connection);
}

Millis KeepAlives::interval() const {
  return std::clamp(context_.config.grace / kKeepAlivesInGrace, Millis{1}, kLongestKeepAlive);
}

void KeepAlives::attach(const std::string& domain, const Caller& caller) {
  domains_[domain].owners[caller.connection].caller = caller;
  keep_alive_.by(context_.loop.now() + interval());
}

void KeepAlives::detach(const std::string& domain, std::uint64_t connection) {
  domains_.at(domain).owners.erase(connection);
  for (const auto partition : context_.calls.partitions(domain)) {
    send_report({domain, partition}, {NodeReport::Kind::changes, {connection}});
  }
}

void KeepAlives::interrupt(const std::string& domain, const Caller& caller) {
  for (const auto partition : context_.calls.partitions(domain)) {
    auto command = context_.report_command({domain, partition}, {NodeReport::Kind::interrupted});
    command.caller = caller;
    context_.calls.call(std::move(command), {lifetime_.watch(), [](Reply&& /*reply*/) {}});
  }
}

void KeepAlives::count_workers(const std::string& domain, const Names& queues, std::int64_t step,
                               Responder done) {
  auto& workers = domains_.at(domain).workers;
  NodeReport report{NodeReport::Kind::changes};
  for (const auto& queue : queues) {
    report.workers.push_back({queue, workers[queue] += step});
    if (report.workers.back().workers == 0) workers.erase(queue);
  }
  const auto partitions = context_.calls.partitions(domain);
  std::vector<Command> commands;
  commands.reserve(partitions.size());
  for (const auto partition : partitions) {
    commands.push_back(context_.report_command({domain, partition}, report));
  }
  context_.gather(std::move(commands), lifetime_.watch(),
                  [this, domain, partitions, report, done = std::move(done)](const auto& replies) {
                    for (std::size_t at = 0; at < replies.size(); ++at) {
                      retry_if_lost({domain, partitions[at]}, report, replies[at]);
                    }
                    done({});
                  });
}

void KeepAlives::send_report(const DomainId& master, const NodeReport& report) {
  const auto answered = [this, master, report](Reply&& reply) {
    retry_if_lost(master, report, reply);
  };
  context_.calls.call(context_.report_command(master, report), {lifetime_.watch(), answered});
}

// A report that may not have arrived is made again.
void KeepAlives::retry_if_lost(const DomainId& master, const NodeReport& report,
                               const Reply& reply) {
  if (!reply.error || !is_transient(*reply.error)) return;
  auto& domain = domains_[master.name];
  auto& partition = domain.partitions[master.partition];
  if (partition.closed.size() < kMaxUnreported) {
    partition.closed.insert(report.closed.begin(), report.closed.end());
  }
  for (const auto& count : report.workers) partition.recount.insert(count.queue);
  repair_.by(context_.loop.now() + kResendPause);
  keep_alive_.by(context_.loop.now() + interval());
}

void KeepAlives::keep_alive() {
  ++round_;
  std::erase_if(domains_, [](const auto& entry) {
    const auto up_to_date = [](const auto& partition) { return partition.second.up_to_date(); };
    return entry.second.owners.empty() && std::ranges::all_of(entry.second.partitions, up_to_date);
  });
  for (auto& [name, domain] : domains_) {
    for (const auto partition : context_.calls.partitions(name)) {
      keep_alive_at({name, partition}, domain);
    }
  }
  if (!domains_.empty()) keep_alive_.by(context_.loop.now() + interval());
}

// While nothing is held at a master, or nothing changes, one keep-alive is left waiting there; see
// NodeLiveness. A link's beats are too far apart for a grace that is shorter than its timeout.
void KeepAlives::keep_alive_at(const DomainId& master, Domain& domain) {
  auto& partition = domain.partitions[master.partition];
  if (partition.polling) return;
  const auto has_ids = [](const auto& owner) { return !owner.second.ids.empty(); };
  const bool rests =
      partition.idle && (master.partition != 0 || std::ranges::none_of(domain.owners, has_ids));
  const bool steady = !partition.idle && partition.unchanged >= kRoundsUntilSteady &&
                      context_.config.grace >= context_.config.link_timeout;
  const bool polls = (rests || steady) && context_.calls.is_remote(master);
  auto command = context_.report_command(master, {NodeReport::Kind::alive});
  if (polls) command.request.wait = kLinkPoll.count();
  if (polls && steady) command.request.seq = partition.digest;
  partition.polling = polls;
  const auto answered = [this, master, &partition, polls, round = round_](Reply&& reply) {
    const auto view = body_of<KeepAliveReply>(reply);
    partition.idle = view && view->idle;
    const auto digest = view ? stable_hash(*reply.body) : 0;
    const bool same = std::exchange(partition.digest, digest) == digest && view;
    partition.unchanged = same ? std::min(partition.unchanged + 1, kRoundsUntilSteady) : 0;
    if (view) compare(master, round, *view);
    if (!polls) return;
    partition.polling = false;
    keep_alive_.soon();
  };
  context_.calls.call(std::move(command), {partition.lifetime.watch(), answered});
}

void KeepAlives::compare(const DomainId& master, std::uint64_t round,
                         const KeepAliveReply& master_view) {
  const auto known = domains_.find(master.name);
  if (known == domains_.end()) return;
  auto& domain = known->second;
  auto& partition = domain.partitions[master.partition];
  if (std::exchange(partition.generation, master_view.generation) != master_view.generation) {
    for (const auto& count : domain.workers) partition.recount.insert(count.first);
  }
  std::map<std::uint64_t, std::uint64_t> terms;
  for (const auto& [connection, term] : master_view.ephemeral_owners) {
    terms[connection] = term;
    if (!domain.owners.contains(connection)) partition.closed.insert(connection);
  }
  if (!partition.up_to_date()) repair_.soon();
  if (master.partition != 0) return;
  for (auto& [connection, owner] : domain.owners) {
    if (!owner.ids.empty() && round > owner.since_round) observe(owner, terms[connection]);
  }
}

// `term` is the master's, or 0 if it holds nothing for the connection.
void KeepAlives::observe(Owner& owner, std::uint64_t term) {
  if (term == owner.term && term != 0) return;
  if (!owner.ids.empty()) {
    owner.lost = true;
    repair_.soon();
  }
  owner.term = term;
  owner.since_round = round_;
}

void KeepAlives::repair() {
  for (auto& [name, domain] : domains_) {
    for (auto& [number, partition] : domain.partitions) {
      if (partition.up_to_date()) continue;
      NodeReport report{NodeReport::Kind::changes,
                        {partition.closed.begin(), partition.closed.end()}};
      for (const auto& queue : partition.recount) {
        report.workers.push_back({queue, find_or_default(domain.workers, queue)});
      }
      partition.closed.clear();
      partition.recount.clear();
      send_report({name, number}, report);
    }
    for (auto& entry : domain.owners) {
      if (std::exchange(entry.second.lost, false)) restore(name, entry.second);
    }
  }
}

void KeepAlives::restore(const std::string& domain, Owner& owner) {
  // Ids that agree in registry, set and value share a command.
  std::map<std::tuple<std::string, std::string, std::string>, std::size_t> open;
  std::vector<Command> commands;
  for (const auto& [names, value] : owner.ids) {
    const auto& [registry, id, set] = names;
    const auto [open_command, fresh] =
        open.try_emplace({registry, set, value ? binary::encode(*value) : ""}, commands.size());
    if (fresh) {
      auto& command =
          commands.emplace_back(context_.report_command({domain}, {NodeReport::Kind::restore}));
      command.caller = owner.caller;
      command.request.registry = registry;
      command.request.set = set;
      command.request.value = value;
      command.request.ephemeral = true;
    }
    auto& ids = commands[open_command->second].request.ids;
    ids.push_back(id);
    if (ids.size() == kIdsPerRestore) open.erase(open_command);
  }
  context_.gather(std::move(commands), lifetime_.watch(),
                  [this, domain, connection = owner.caller.connection](const auto& replies) {
                    if (auto* still = this->find_owner(domain, connection))
                      restored(*still, replies);
                  });
}

// Unless all went in under one term, the next keep-alive finds the ids lost again.
void KeepAlives::restored(Owner& owner, const std::vector<Reply>& replies) const {
  std::set<std::uint64_t> terms;
  for (const auto& reply : replies)
    terms.insert(body_of<EphemeralOwner>(reply).value_or(EphemeralOwner{}).term);
  owner.term = terms.size() == 1 ? *terms.begin() : 0;
  owner.since_round = round_;
}

void KeepAlives::remember(const Request& request, const EphemeralOwner& ephemeral_owner) {
  auto* owner = find_owner(*request.domain, ephemeral_owner.connection);
  if (owner == nullptr) return;
  observe(*owner, ephemeral_owner.term);
  for (const auto& id : request.ids) {
    auto& value = owner->ids[{request.registry, id, request.set}];
    if (request.value) value = request.value;
  }
}

void KeepAlives::forget(const Request& request, std::uint64_t connection) {
  auto* owner = find_owner(*request.domain, connection);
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

}  // namespace blaster::work
