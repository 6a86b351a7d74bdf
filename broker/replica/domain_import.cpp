#include "broker/replica/domain_import.hpp"

namespace blaster::replica {
namespace {

struct DomainSource {
  std::string name;
  bool offers = false;
};
using DomainSources = std::map<std::string, std::vector<DomainSource>>;  // By prefix.

// Statuses count even while their senders are away: their records have not gone anywhere.
DomainSources sources_of_unclaimed(const Member& leader) {
  DomainSources sources;
  const auto add = [&](const std::string& name, const DomainDiff& domain_diff) {
    for (const auto& prefix : domain_diff.offered) sources[prefix].push_back({name, true});
    for (const auto& prefix : domain_diff.kept) sources[prefix].push_back({name, false});
  };
  add(leader.self(), leader.domain_diff);
  for (const auto& [name, peer] : leader.peers) {
    if (peer.status) add(name, peer.status->domain_diff);
  }
  for (const auto& [prefix, claim] : leader.log.claims()) {
    if (!claim.importing) sources.erase(prefix);
  }
  return sources;
}

// No member wants the claim any more, or the store that was to fill it is gone.
bool is_abandoned(const Member& leader, const Claim& claim) {
  const auto gives_up = [&](std::uint64_t store, const DomainDiff& domain_diff) {
    if (claim.importing) return store != claim.source || holds(domain_diff.kept, claim.prefix);
    return holds(domain_diff.disowned, claim.prefix);
  };
  return gives_up(leader.log.disk().identity(), leader.domain_diff) &&
         std::ranges::all_of(leader.peers, [&](const auto& peer) {
           const auto* status = leader.present(peer.first);
           return status != nullptr && gives_up(status->store, status->domain_diff);
         });
}

std::string obstacle_of(const std::string& domain, const std::vector<DomainSource>& sources) {
  if (sources.size() > 1) {
    Names all;
    for (const auto& source : sources) all.push_back(source.name);
    return fmt::format(
        "{} each have records of their own for domain '{}', and the group can take only one's; "
        "stop the others and move their stores away, or leave the domain out of the group",
        join_names(all), domain);
  }
  return fmt::format("waiting for {} to bring in its records of domain '{}'{}", sources[0].name,
                     domain, sources[0].offers ? "" : "; give it the same settings");
}

}  // namespace

void update_domain_diff(Member& member) {
  if (!member.log.knows_claims()) return;
  DomainDiff domain_diff;
  WriteBatch hidden;
  for (const auto& [prefix, claim] : member.log.claims()) {
    if (claim.importing && claim.source == member.log.disk().identity()) continue;
    hidden.clear(starting_with(prefix));
    if (!member.settings.owns(domain_of(prefix))) domain_diff.disowned.push_back(prefix);
  }
  try {
    for (const auto& domain : stored_domains(Overlay{member.log.records(), hidden})) {
      auto& list = member.settings.owns(domain) ? domain_diff.offered : domain_diff.kept;
      list.push_back(domain_prefix(domain));
    }
  } catch (const Damaged&) {
    // The damage is in a domain that is not the group's, and its own master reports it.
    domain_diff.offered = member.domain_diff.offered;
    domain_diff.kept = member.domain_diff.kept;
  }
  member.domain_diff = std::move(domain_diff);
}

bool is_held(const Member& leader, const std::string& prefix) {
  return sources_of_unclaimed(leader).contains(prefix);
}

DomainImport plan_domain_import(const Member& leader) {
  DomainImport plan;
  for (const auto& [prefix, claim] : leader.log.claims()) {
    if (claim.importing && leader.settings.owns(domain_of(prefix))) {
      plan.obstacle = fmt::format("waiting for the member that was bringing in domain '{}'",
                                  domain_of(prefix).name);
    }
    if (is_abandoned(leader, claim)) {
      plan.step = DomainImport::Step::release;
      plan.prefix = prefix;
    }
  }
  for (const auto& [prefix, sources] : sources_of_unclaimed(leader)) {
    const auto domain = domain_of(prefix);
    if (leader.settings.owns(domain)) plan.obstacle = obstacle_of(domain.name, sources);
    if (sources.size() > 1 || !sources[0].offers) continue;
    const auto claim = leader.log.claims().find(prefix);
    const bool own = sources[0].name == leader.self();
    // Somebody else's half has to go before these records can take its place.
    if (own && claim != leader.log.claims().end() &&
        claim->second.source != leader.log.disk().identity()) {
      continue;
    }
    if (plan.step == DomainImport::Step::none || (own && plan.step == DomainImport::Step::pass)) {
      plan.step = own ? DomainImport::Step::import : DomainImport::Step::pass;
      plan.prefix = prefix;
      plan.source = sources[0].name;
    }
  }
  return plan;
}

}  // namespace blaster::replica
