#include "broker/replica/in_sync_set.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "broker/replica/rules.hpp"

namespace blaster::replica {

InSyncSet::InSyncSet(Member& member, const AppendRequest& common, Index inherited)
    : member_{member},
      common_{common},
      inherited_{inherited},
      record_{member.log.record()},
      awaited_{record_.in_sync} {}

void InSyncSet::refresh() {
  const auto& known = member_.log.record();
  if (known.term == record_.term && known.version > record_.version) {
    record_ = known;
    proposed_.reset();
    awaited_ = record_.in_sync;
  }
  std::erase_if(feeds_,
                [&](const auto& replicator) { return !member_.peers.contains(replicator.first); });
  for (const auto& [name, peer] : member_.peers) feeds_.try_emplace(name, member_, name, common_);
}

void InSyncSet::reseat(bool forming) {
  if (!member_.coordinator_client.ready() || member_.coordinator_client.record() != record_) return;
  auto replicas = choose(true);
  if (replicas.size() < member_.majority()) replicas = choose(false);
  if (replicas.size() < member_.majority()) replicas = record_.in_sync;
  // A swap whose fate is unknown is settled by another, even one that changes nothing.
  if (replicas == record_.in_sync && forming == record_.forming && !proposed_) return;

  proposed_ = rules::awaited(replicas, proposed_.value_or(ReplicaIds{}));
  awaited_ = rules::awaited(record_.in_sync, *proposed_);
  auto next = record_;
  ++next.version;
  next.in_sync = std::move(replicas);
  next.forming = forming;
  member_.coordinator_client.swap(next);
}

ReplicaIds InSyncSet::choose(bool choosy) const {
  ReplicaIds replicas{member_.replica()};
  for (const auto& [name, replicator] : feeds_) {
    const auto* report = member_.present(name);
    if (report == nullptr || (choosy && report->leaving)) continue;
    ReplicaId replica{name, report->token};
    if (!works(replica)) continue;
    const bool enters =
        replicator.replica() == replica && replicator.progress().whole &&
        (!choosy || is_welcome(replicator)) &&
        rules::may_enter(replicator.progress().synced, member_.log.committed(), inherited_);
    if (enters || record_.replicas(replica)) replicas.push_back(std::move(replica));
  }
  std::sort(replicas.begin(), replicas.end());
  return replicas;
}

const Replicator* InSyncSet::replicator_in(const ReplicaId& replica) const {
  const auto found = feeds_.find(replica.member);
  return found != feeds_.end() && found->second.replica() == replica ? &found->second : nullptr;
}

bool InSyncSet::works(const ReplicaId& replica) const {
  const auto found = feeds_.find(replica.member);
  return member_.occupied(replica) &&
         (found == feeds_.end() || !(found->second.stalled() || found->second.diverged()));
}

// Others enter only to make up a majority: they would slow the group, or fill it.
bool InSyncSet::is_welcome(const Replicator& replicator) const {
  const auto* report = member_.present(replicator.replica().member);
  return report != nullptr && !report->leaving && !replicator.resting() && !replicator.full();
}

// Under steady load a member is always an entry behind, unless commits wait for it.
bool InSyncSet::is_joining(const Replicator& replicator) const {
  return !record_.replicas(replicator.replica()) && replicator.near() &&
         member_.occupied(replicator.replica()) && is_welcome(replicator) &&
         member_.coordinator_client.outage().empty();
}

void InSyncSet::receive(const std::string& name, const AppendReply& ack) {
  if (const auto found = feeds_.find(name); found != feeds_.end()) found->second.receive(ack);
}

void InSyncSet::pump() {
  for (auto& [name, replicator] : feeds_) replicator.pump();
}

void InSyncSet::beat() {
  for (auto& [name, replicator] : feeds_) {
    if (member_.peers.at(name).linked) replicator.beat();
  }
}

void InSyncSet::tick(Duration step) {
  for (auto& [name, replicator] : feeds_) replicator.tick(step);
}

bool InSyncSet::has_majority() const {
  const auto members =
      std::count_if(record_.in_sync.begin(), record_.in_sync.end(),
                    [&](const ReplicaId& replica) { return member_.belongs(replica.member); });
  return static_cast<std::size_t>(members) >= member_.majority();
}

Index InSyncSet::committable(Index own) const {
  if (!has_majority()) return 0;
  std::vector<Index> synced{own};
  for (const auto& replica : awaited_) {
    if (replica.member == member_.self()) continue;
    const auto* replicator = replicator_in(replica);
    synced.push_back(
        replicator != nullptr && replicator->progress().whole ? replicator->progress().synced : 0);
  }
  auto index = rules::committed(synced);
  for (const auto& [name, replicator] : feeds_) {
    if (is_joining(replicator)) index = std::min(index, replicator.progress().synced);
  }
  // An older term's entries are committed by an entry of this one, never by themselves.
  return index >= inherited_ ? index : 0;
}

bool InSyncSet::confirmed(std::uint64_t round) const {
  std::vector<std::uint64_t> answered{round};
  for (const auto& replica : awaited_) {
    if (replica.member == member_.self()) continue;
    const auto* replicator = replicator_in(replica);
    answered.push_back(replicator != nullptr ? replicator->answered() : 0);
  }
  return rules::confirmed(round, answered);
}

bool InSyncSet::able() const {
  return has_majority() && std::all_of(awaited_.begin(), awaited_.end(),
                                       [&](const ReplicaId& s) { return works(s); });
}

bool InSyncSet::full() const {
  return std::any_of(awaited_.begin(), awaited_.end(), [&](const ReplicaId& replica) {
    const auto* replicator = replicator_in(replica);
    return replicator != nullptr && replicator->full();
  });
}

Index InSyncSet::slowest(bool present_only) const {
  auto index = member_.log.committed();
  for (const auto& [name, replicator] : feeds_) {
    if (present_only && member_.present(name) == nullptr) continue;
    index = std::min(index, replicator.progress().synced);
  }
  return index;
}

std::optional<std::string> InSyncSet::successor(const std::string& wanted) const {
  for (const auto& [name, replicator] : feeds_) {
    if ((wanted.empty() || name == wanted) && record_.replicas(replicator.replica()) &&
        works(replicator.replica()) && member_.present(name)->willing &&
        replicator.progress().synced >= member_.log.committed()) {
      return name;
    }
  }
  return std::nullopt;
}

std::optional<std::string> InSyncSet::problem() const {
  if (auto lost = member_.lost_majority()) return lost;
  Names causes;
  for (const auto& [name, replicator] : feeds_) {
    if (auto cause = describe(name, replicator); !cause.empty()) causes.push_back(std::move(cause));
  }
  if (!member_.coordinator_client.outage().empty())
    causes.push_back(member_.coordinator_client.outage());
  if (causes.empty()) return std::nullopt;
  return fmt::format("{}", fmt::join(causes, "; "));
}

std::string InSyncSet::describe(const std::string& name, const Replicator& replicator) const {
  const auto* report = member_.present(name);
  if (report == nullptr) return name + " is out of reach";
  if (!report->objection.empty()) return report->objection;
  if (replicator.diverged()) {
    return fmt::format(
        "{} has committed entries that the leader lacks, so etcd's record went back in time; "
        "recover the group",
        name);
  }
  if (replicator.stalled()) return "the disk of " + name + " does not answer";
  if (replicator.full()) return "the store of " + name + " is full";
  if (replicator.installing()) return name + " is installing a snapshot";
  return record_.replicas({name, report->token}) ? "" : name + " is catching up";
}

}  // namespace blaster::replica
