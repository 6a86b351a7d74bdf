#include "broker/replica/election.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace blaster::replica {
namespace {

using Finding = CoordinatorClient::Finding;

// A recovered group's term and version pass any that a member who was not consulted may know.
constexpr std::uint64_t kRecoveryLeap = 1'000'000;

}  // namespace

Election::Reports Election::reports(const MemberStatus& own) const {
  Reports reports{{member_.self(), &own}};
  for (const auto& [name, peer] : member_.peers) {
    if (const auto* report = member_.present(name)) reports[name] = report;
  }
  return reports;
}

void Election::consider(const MemberStatus& own) {
  if (!own.leaderless) return reset();
  const auto all = reports(own);
  const auto finding = member_.coordinator_client.finding();
  if (finding == Finding::record && !is_supported(all)) return reset();
  if (!own.willing || !member_.coordinator_client.ready()) return;
  if (finding == Finding::unfounded) {
    if (!obstacle_to_founding(all)) found(all);
  } else if (finding == Finding::order) {
    recover(all);
  } else if (own.record.replicas(member_.replica()) && supported_for_ >= turn(all)) {
    stand(all);
  }
}

// A member that has not been heard may be the one with the data, or know of a lost record.
std::optional<std::string> Election::obstacle_to_founding(const Reports& reports) const {
  Names away;
  for (const auto& name : member_.settings.members) {
    const auto found = reports.find(name);
    if (found == reports.end()) {
      away.push_back(name);
    } else if (found->second->record.id != 0 || !found->second->whole) {
      return fmt::format("{} was in this group before, but its record in etcd is missing; {}", name,
                         remedy());
    }
  }
  if (away.empty()) return std::nullopt;
  return fmt::format("waiting for {}: a new group needs all its members once", listed(away));
}

void Election::found(const Reports& reports) {
  GroupRecord record{member_.loop.random() | 1U, 1, 1, member_.self()};
  record.forming = true;
  for (const auto& [name, report] : reports) record.in_sync.push_back({name, report->token});
  member_.coordinator_client.swap(record);
}

const Names& Election::consulted() const {
  const auto& named = member_.coordinator_client.consulted();
  return named.empty() ? member_.settings.members : named;
}

// Every commit reached a majority, so the best log of any majority has all that was committed.
Result<std::string> Election::best_survivor(const Reports& reports) const {
  const Reports::value_type* best = nullptr;
  std::uint64_t id = 0;
  for (const auto& name : consulted()) {
    if (!member_.belongs(name)) {
      return Error{Code::bad_request, fmt::format("it names '{}', which is not a member", name)};
    }
    const auto found = reports.find(name);
    if (found == reports.end() || found->second->order != member_.coordinator_client.revision()) {
      return Error{Code::unavailable, "waiting for " + name};
    }
    const auto& report = *found->second;
    if (report.last.index > 0 && std::exchange(id, report.record.id) != 0 && best != nullptr &&
        best->second->record.id != id) {
      return Error{Code::conflict, "the members come from different groups; name one group's"};
    }
    if (report.whole && (best == nullptr || best->second->last < report.last)) best = &*found;
  }
  if (best == nullptr) return Error{Code::not_found, "no member has a whole copy; restore one"};
  return best->first;
}

void Election::recover(const Reports& reports) {
  const auto best = best_survivor(reports);
  if (!best || *best != member_.self() || !member_.log.idle()) return;
  auto record = member_.log.record();
  if (record.id == 0) record.id = member_.loop.random() | 1U;
  for (const auto& [name, report] : reports) {
    record.term = std::max(record.term, report->record.term);
    record.version = std::max(record.version, report->record.version);
  }
  record.recovered = record.term += kRecoveryLeap;
  record.version += kRecoveryLeap;
  record.leader = member_.self();
  record.in_sync = {member_.replica()};
  record.forming = false;
  member_.coordinator_client.swap(record);
}

bool Election::is_supported(const Reports& reports) const {
  const auto& record = member_.log.record();
  const auto leader = reports.find(record.leader);
  if (leader != reports.end() && leader->second->record.term == record.term &&
      leader->second->successor == member_.self()) {
    return true;
  }
  const auto supporters = std::count_if(reports.begin(), reports.end(), [&](const auto& report) {
    return report.second->leaderless && report.second->record.id == record.id &&
           report.second->record.term == record.term;
  });
  return static_cast<std::size_t>(supporters) >= member_.majority();
}

// A named successor stands at once, the others in the order of their names.
Duration Election::turn(const Reports& reports) const {
  const auto& record = member_.log.record();
  auto wait = member_.tick();
  for (const auto& [name, report] : reports) {
    if (report->record.term == record.term && !report->successor.empty()) {
      if (report->successor == member_.self()) return {};
      wait += member_.timeout();
    }
    if (name < member_.self() && report->willing && record.replicas({name, report->token})) {
      wait += 3 * member_.tick();
    }
  }
  return wait;
}

// Leaving out those who are gone saves the new leader a second swap.
void Election::stand(const Reports& reports) {
  auto record = member_.log.record();
  ++record.term;
  ++record.version;
  record.leader = member_.self();
  auto staying = record.in_sync;
  std::erase_if(staying, [&](const ReplicaId& replica) {
    return !member_.occupied(replica) || reports.at(replica.member)->leaving;
  });
  if (staying.size() >= member_.majority()) record.in_sync = std::move(staying);
  reset();
  member_.coordinator_client.swap(record);
}

std::string Election::problem(const MemberStatus& own) const {
  const auto& coordinator_client = member_.coordinator_client;
  const auto all = reports(own);
  if (coordinator_client.finding() == Finding::lost) {
    return fmt::format("stopped, because the group's record in etcd {}; {}",
                       coordinator_client.loss(), remedy());
  }
  const auto lost = member_.lost_majority();
  if (!coordinator_client.outage().empty())
    return lost ? *lost + "; " + coordinator_client.outage() : coordinator_client.outage();
  if (coordinator_client.finding() == Finding::order) {
    const auto best = best_survivor(all);
    return "recovering at an operator's order: " +
           (best ? *best + " has the newest log" : best.error().message);
  }
  if (coordinator_client.finding() == Finding::none) return "waiting for etcd's first answer";
  if (own.record.id == 0) return obstacle_to_founding(all).value_or("forming the group");
  return lost ? *lost : no_candidate(all);
}

std::string Election::no_candidate(const Reports& reports) const {
  Names away;
  for (const auto& replica : member_.log.record().in_sync) {
    const auto found = reports.find(replica.member);
    if (found == reports.end()) {
      away.push_back(replica.member);
    } else if (found->second->token == replica.token && found->second->whole) {
      return "electing a leader";
    }
  }
  if (away.empty()) {
    return "every in-sync member's store has been wiped, restored or damaged; " + remedy();
  }
  return fmt::format(
      "waiting for {}: no other member is known to have all committed writes. If that is in vain, "
      "{}, naming the remaining members after `recover`",
      listed(away), remedy());
}

std::string Election::remedy() const {
  return fmt::format("to go on from the newest copy, run `etcdctl put /blaster/groups/{} recover`",
                     member_.settings.name);
}

}  // namespace blaster::replica
