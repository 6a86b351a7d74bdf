#include "broker/replica/in_sync_set.hpp"

#include "broker/replica/rules.hpp"

namespace blaster::replica {

void InSyncSet::refresh() {
  const auto& known = member_.log.record();
  if (known.term == record_.term && known.version > record_.version) {
    record_ = known;
    proposed_.reset();
    awaited_ = record_.in_sync;
  }
  std::erase_if(replicators_,
                [&](const auto& replicator) { return !member_.peers.contains(replicator.first); });
  for (const auto& [name, peer] : member_.peers) {
    replicators_.try_emplace(name, member_, name, common_);
  }
}

void InSyncSet::update_record(bool forming) {
  if (!member_.coordinator.ready() || member_.coordinator.record() != record_) return;
  auto chosen = choose(true);
  if (chosen.size() < member_.majority()) chosen = choose(false);
  if (chosen.size() < member_.majority()) chosen = record_.in_sync;
  // A swap whose fate is unknown is settled by another, even one that changes nothing.
  if (chosen == record_.in_sync && forming == record_.forming && !proposed_) return;

  proposed_ = rules::awaited(chosen, proposed_.value_or(ReplicaIds{}));
  awaited_ = rules::awaited(record_.in_sync, *proposed_);
  auto next = record_;
  ++next.version;
  next.in_sync = std::move(chosen);
  next.forming = forming;
  member_.coordinator.swap(next);
}

ReplicaIds InSyncSet::choose(bool strict) const {
  ReplicaIds chosen{member_.id()};
  for (const auto& [name, replicator] : replicators_) {
    const auto* status = member_.present(name);
    if (status == nullptr || (strict && status->leaving)) continue;
    ReplicaId id{name, status->token};
    if (!works(id)) continue;
    const bool enters =
        replicator.id() == id && replicator.progress().whole &&
        (!strict || is_welcome(replicator)) &&
        rules::may_enter(replicator.progress().synced, member_.log.committed(), inherited_);
    // An in-sync member needs a snapshot if its store went back in time; commits do not wait for
    // that.
    if (enters || (record_.is_in_sync(id) && !replicator.installing())) {
      chosen.push_back(std::move(id));
    }
  }
  std::ranges::sort(chosen);
  return chosen;
}

const Replicator* InSyncSet::replicator_of(const ReplicaId& id) const {
  const auto* found = find_or_null(replicators_, id.member);
  return found != nullptr && found->id() == id ? found : nullptr;
}

bool InSyncSet::works(const ReplicaId& id) const {
  const auto* found = find_or_null(replicators_, id.member);
  return member_.is_available(id) && (found == nullptr || !(found->stalled() || found->diverged()));
}

// Others enter only to make up a majority: they would slow the group, or fill it.
bool InSyncSet::is_welcome(const Replicator& replicator) const {
  const auto* status = member_.present(replicator.id().member);
  return status != nullptr && !status->leaving && !replicator.on_probation() && !replicator.full();
}

// Under steady load a member is always an entry behind, unless commits wait for it.
bool InSyncSet::is_joining(const Replicator& replicator) const {
  return !record_.is_in_sync(replicator.id()) && replicator.near() &&
         member_.is_available(replicator.id()) && is_welcome(replicator) &&
         member_.coordinator.outage().empty();
}

void InSyncSet::heartbeat() {
  for (auto& [name, replicator] : replicators_) {
    if (member_.peers.at(name).linked) replicator.heartbeat();
  }
}

bool InSyncSet::has_majority() const {
  const auto members = std::ranges::count_if(
      record_.in_sync, [&](const ReplicaId& id) { return member_.belongs(id.member); });
  return static_cast<std::size_t>(members) >= member_.majority();
}

Index InSyncSet::committable(Index own) const {
  if (!has_majority()) return 0;
  std::vector<Index> synced{own};
  for (const auto& id : awaited_) {
    if (id.member == member_.self()) continue;
    const auto* replicator = replicator_of(id);
    synced.push_back(
        replicator != nullptr && replicator->progress().whole ? replicator->progress().synced : 0);
  }
  auto index = rules::committed(synced);
  for (const auto& [name, replicator] : replicators_) {
    if (is_joining(replicator)) index = std::min(index, replicator.progress().synced);
  }
  // An older term's entries are committed by an entry of this one, never by themselves.
  return index >= inherited_ ? index : 0;
}

bool InSyncSet::confirmed(std::uint64_t round) const {
  std::vector<std::uint64_t> answered{round};
  for (const auto& id : awaited_) {
    if (id.member == member_.self()) continue;
    const auto* replicator = replicator_of(id);
    answered.push_back(replicator != nullptr ? replicator->answered() : 0);
  }
  return rules::confirmed(round, answered);
}

bool InSyncSet::able() const {
  return has_majority() &&
         std::ranges::all_of(awaited_, [&](const ReplicaId& id) { return works(id); });
}

bool InSyncSet::full() const {
  return std::ranges::any_of(awaited_, [&](const ReplicaId& id) {
    const auto* replicator = replicator_of(id);
    return replicator != nullptr && replicator->full();
  });
}

Index InSyncSet::slowest(bool present_only) const {
  auto index = member_.log.committed();
  for (const auto& [name, replicator] : replicators_) {
    if (present_only && member_.present(name) == nullptr) continue;
    index = std::min(index, replicator.progress().synced);
  }
  return index;
}

std::optional<std::string> InSyncSet::successor(const std::string& wanted) const {
  for (const auto& [name, replicator] : replicators_) {
    if ((wanted.empty() || name == wanted) && record_.is_in_sync(replicator.id()) &&
        works(replicator.id()) && member_.present(name)->willing &&
        replicator.progress().synced >= member_.log.committed()) {
      return name;
    }
  }
  return std::nullopt;
}

std::optional<std::string> InSyncSet::problem() const {
  if (auto lost = member_.lost_majority()) return lost;
  Names causes;
  for (const auto& [name, replicator] : replicators_) {
    if (auto cause = describe(name, replicator); !cause.empty()) causes.push_back(std::move(cause));
  }
  if (!member_.coordinator.problem().empty()) causes.push_back(member_.coordinator.problem());
  if (causes.empty()) return std::nullopt;
  return join_names(causes, "; ");
}

std::string InSyncSet::describe(const std::string& name, const Replicator& replicator) const {
  const auto* status = member_.present(name);
  if (status == nullptr) return name + " is out of reach";
  if (!status->objection.empty()) return status->objection;
  if (replicator.diverged()) {
    return fmt::format(
        "{} has committed entries that the leader lacks, so etcd's record went back in time; "
        "recover the group",
        name);
  }
  if (replicator.stalled()) return "the disk of " + name + " does not answer";
  if (replicator.full()) return "the store of " + name + " is full";
  if (replicator.installing()) return name + " is installing a snapshot";
  return record_.is_in_sync({name, status->token}) ? "" : name + " is catching up";
}

}  // namespace blaster::replica
