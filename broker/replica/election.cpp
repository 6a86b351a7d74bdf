#include "broker/replica/election.hpp"

namespace blaster::replica {
namespace {

using Finding = CoordinatorClient::Finding;

// A recovered group's term and version pass any that a member who was not consulted may know.
constexpr std::uint64_t kRecoveryLeap = 1'000'000;

}  // namespace

Election::Statuses Election::statuses(const MemberStatus& own) const {
  Statuses statuses{{member_.self(), &own}};
  for (const auto& [name, peer] : member_.peers) {
    if (const auto* status = member_.present(name)) statuses[name] = status;
  }
  return statuses;
}

void Election::consider(const MemberStatus& own) {
  if (!own.leaderless) return reset();
  const auto all = statuses(own);
  const auto finding = member_.coordinator.finding();
  if (finding == Finding::record && !is_supported(all)) return reset();
  if (!own.willing || !member_.coordinator.ready()) return;
  if (finding == Finding::unfounded) {
    if (!obstacle_to_founding(all)) found(all);
  } else if (finding == Finding::order) {
    recover(all);
  } else if (own.record.is_in_sync(member_.id()) && trusts_own_log(all) &&
             supported_for_ >= turn(all)) {
    stand(all);
  }
}

void Election::propose(const GroupRecord& record) {
  member_.stood_for = record.term;
  member_.coordinator.swap(record);
}

// A member that has not been heard may be the one with the data, or know of a lost record.
std::optional<std::string> Election::obstacle_to_founding(const Statuses& statuses) const {
  Names away;
  for (const auto& name : member_.settings.members) {
    const auto found = statuses.find(name);
    if (found == statuses.end()) {
      away.push_back(name);
    } else if (found->second->record.id != 0 || !found->second->whole) {
      return fmt::format("{} was in this group before, but its record in etcd is missing; {}", name,
                         remedy());
    }
  }
  if (away.empty()) return std::nullopt;
  return fmt::format("waiting for {}: a new group needs all its members once", join_names(away));
}

void Election::found(const Statuses& statuses) {
  GroupRecord record{member_.loop.random() | 1U, 1, 1, member_.self()};
  record.forming = true;
  for (const auto& [name, status] : statuses) record.in_sync.push_back({name, status->token});
  propose(record);
}

// Every commit reached a majority, so the best log of any majority has all that was committed.
Result<std::string> Election::best_survivor(const Statuses& statuses) const {
  const Statuses::value_type* best = nullptr;
  std::uint64_t id = 0;
  for (const auto& name : consulted()) {
    if (!member_.belongs(name)) {
      return Error{Code::bad_request, fmt::format("it names '{}', which is not a member", name)};
    }
    const auto found = statuses.find(name);
    if (found == statuses.end() || found->second->order != member_.coordinator.revision()) {
      return Error{Code::unavailable, "waiting for " + name};
    }
    const auto& status = *found->second;
    if (status.last.index > 0 && std::exchange(id, status.record.id) != 0 && best != nullptr &&
        best->second->record.id != id) {
      return Error{Code::conflict, "the members come from different groups; name one group's"};
    }
    if (status.whole && (best == nullptr || best->second->last < status.last)) best = &*found;
  }
  if (best == nullptr) return Error{Code::not_found, "no member has a whole copy; restore one"};
  return best->first;
}

void Election::recover(const Statuses& statuses) {
  const auto best = best_survivor(statuses);
  if (!best || *best != member_.self() || !member_.log.idle()) return;
  auto record = member_.log.record();
  if (record.id == 0) record.id = member_.loop.random() | 1U;
  for (const auto& [name, status] : statuses) {
    record.term = std::max(record.term, status->record.term);
    record.version = std::max(record.version, status->record.version);
  }
  record.recovered = record.term += kRecoveryLeap;
  record.version += kRecoveryLeap;
  record.leader = member_.self();
  record.in_sync = {member_.id()};
  record.forming = false;
  propose(record);
}

bool Election::is_supported(const Statuses& statuses) const {
  const auto& record = member_.log.record();
  const auto leader = statuses.find(record.leader);
  if (leader != statuses.end() && leader->second->record.term == record.term &&
      leader->second->successor == member_.self()) {
    return true;
  }
  const auto supporters = std::ranges::count_if(statuses, [&](const auto& status) {
    return status.second->leaderless && status.second->record.id == record.id &&
           status.second->record.term == record.term;
  });
  return static_cast<std::size_t>(supporters) >= member_.majority();
}

// A member that has lost the store with which it was in sync has nothing to tell.
Witnesses Election::witnesses(const Statuses& statuses) const {
  Witnesses witnesses;
  for (const auto& id : member_.log.record().in_sync) {
    const auto* status = find_or_default(statuses, id.member);
    if (status != nullptr && (status->token != id.token || !status->whole)) continue;
    if (status == nullptr || !status->leaderless) {
      witnesses.all = witnesses.all && !member_.belongs(id.member);
      continue;
    }
    ++witnesses.count;
    witnesses.latest = std::max(witnesses.latest, status->last);
    witnesses.checked = witnesses.checked || status->checked;
  }
  return witnesses;
}

bool Election::trusts_own_log(const Statuses& statuses) const {
  return member_.checked() ||
         rules::may_stand_unchecked(member_.log.last(), witnesses(statuses), member_.majority());
}

// A named successor stands at once, the others by the ends of their logs and then by their names.
// When all have just started, one that is late is given a moment: it may have the only true copy.
Duration Election::turn(const Statuses& statuses) const {
  const auto& record = member_.log.record();
  const auto own = member_.log.last();
  auto wait = member_.tick();
  if (const auto heard = witnesses(statuses); !heard.all && !heard.checked) {
    wait += 2 * member_.timeout();
  }
  for (const auto& [name, status] : statuses) {
    if (status->record.term == record.term && !status->successor.empty()) {
      if (status->successor == member_.self()) return {};
      wait += member_.timeout();
    }
    const bool ahead =
        status->leaderless && status->last != own ? status->last > own : name < member_.self();
    if (ahead && status->willing && record.is_in_sync({name, status->token})) {
      wait += 3 * member_.tick();
    }
  }
  return wait;
}

// Leaving out those who are gone saves the new leader a second swap.
void Election::stand(const Statuses& statuses) {
  auto record = member_.log.record();
  ++record.term;
  ++record.version;
  record.leader = member_.self();
  auto staying = record.in_sync;
  std::erase_if(staying, [&](const ReplicaId& replica_id) {
    return !member_.is_available(replica_id) || statuses.at(replica_id.member)->leaving;
  });
  if (staying.size() >= member_.majority()) record.in_sync = std::move(staying);
  reset();
  propose(record);
}

std::string Election::problem(const MemberStatus& own) const {
  const auto& coordinator = member_.coordinator;
  const auto all = statuses(own);
  if (coordinator.finding() == Finding::lost) {
    return fmt::format("stopped, because the group's record in etcd {}; {}", coordinator.loss(),
                       remedy());
  }
  const auto lost = member_.lost_majority();
  if (!coordinator.problem().empty()) {
    return lost ? *lost + "; " + coordinator.problem() : coordinator.problem();
  }
  if (coordinator.finding() == Finding::order) {
    const auto best = best_survivor(all);
    return "recovering at an operator's order: " +
           (best ? *best + " has the newest log" : best.error().message);
  }
  if (coordinator.finding() == Finding::none) return "waiting for etcd's first answer";
  if (own.record.id == 0) return obstacle_to_founding(all).value_or("forming the group");
  return lost ? *lost : no_candidate(all);
}

std::string Election::no_candidate(const Statuses& statuses) const {
  const auto heard = witnesses(statuses);
  if (heard.count > 0 && rules::may_stand_unchecked(heard.latest, heard, member_.majority())) {
    return "electing a leader";
  }
  Names away;
  for (const auto& replica_id : member_.log.record().in_sync) {
    const auto* status = find_or_default(statuses, replica_id.member);
    if (status == nullptr || !status->leaderless) away.push_back(replica_id.member);
  }
  if (away.empty()) {
    return "every in-sync member's store has been wiped, restored or damaged; " + remedy();
  }
  return fmt::format(
      "waiting for {}: no other member is known to have all committed writes. If that is in vain, "
      "{}, naming the remaining members after `recover`",
      join_names(away), remedy());
}

std::string Election::remedy() const {
  return fmt::format("to go on from the newest copy, run `etcdctl put /blaster/groups/{} recover`",
                     member_.settings.name);
}

}  // namespace blaster::replica
