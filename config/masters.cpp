#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "config/clusternode.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

struct Claim {
  const NodeEntry* entry = nullptr;
  const Rule* rule = nullptr;

  bool same_master(const Claim& other) const {
    return rule->group == other.rule->group &&
           (!rule->group.empty() || entry->id == other.entry->id);
  }
  std::string master() const {
    return rule->group.empty() ? entry->id
                               : fmt::format("{} in group '{}'", entry->id, rule->group);
  }
};

Fault check_one_master_each(const std::vector<Claim>& claims) {
  std::map<std::pair<std::string, std::uint32_t>, Claim> masters;
  for (const Claim& claim : claims) {
    if (claim.rule->stratum != 0) continue;
    for (const std::string& domain : claim.rule->domains) {
      const Claim& first =
          masters.try_emplace({domain, claim.rule->partition}, claim).first->second;
      // Among plain `*` rules the choice of route settles it, but a member must follow its group.
      const bool plain_wildcard =
          domain == "*" && claim.rule->group.empty() && first.rule->group.empty();
      if (plain_wildcard || first.same_master(claim)) continue;
      return claim.entry->property->error(fmt::format(
          "domain '{}' has two masters of stratum 0, {} and {} ({}); give both the same `group` to "
          "replicate it, different `partition` numbers to share its queues, or the one that only "
          "relays a higher `stratum`",
          domain, claim.master(), first.master(), first.entry->property->place));
    }
  }
  return std::nullopt;
}

// Otherwise every node would take itself for the master of the domain's topics.
Fault check_first_partitions(const std::vector<Claim>& claims) {
  std::set<std::string> mastered;
  for (const Claim& claim : claims) {
    if (claim.rule->partition == 0)
      mastered.insert(claim.rule->domains.begin(), claim.rule->domains.end());
  }
  for (const Claim& claim : claims) {
    for (const std::string& domain : claim.rule->domains) {
      const auto covers = [&](const std::string& other) { return text::matches(other, domain); };
      if (mastered.contains(domain) || std::ranges::any_of(mastered, covers)) continue;
      return claim.entry->property->error(
          fmt::format("domain '{}' has a partition {} but no partition 0, where its topics live; "
                      "add a <master> for that",
                      domain, claim.rule->partition));
    }
  }
  return std::nullopt;
}

Fault check_groups_agree(const std::vector<Claim>& claims) {
  std::map<std::string, Claim> firsts;  // By group.
  std::map<std::pair<std::string, std::string>, std::set<std::string>>
      domains;  // By group and member.
  for (const Claim& claim : claims) {
    firsts.try_emplace(claim.rule->group, claim);
    domains[{claim.rule->group, claim.entry->id}].insert(claim.rule->domains.begin(),
                                                         claim.rule->domains.end());
  }
  for (const Claim& claim : claims) {
    const std::string& group = claim.rule->group;
    if (group.empty()) continue;
    const Claim& first = firsts[group];
    const auto& mine = domains[{group, claim.entry->id}];
    const auto& theirs = domains[{group, first.entry->id}];
    if (mine == theirs && claim.rule->partition == first.rule->partition &&
        claim.rule->accept_other_default == first.rule->accept_other_default) {
      continue;
    }
    return claim.entry->property->error(fmt::format(
        "in group '{}', {} has partition {} of {} but {} has partition {} of {} ({}); give all "
        "members the same domains, `partition` and `acceptOtherDefault`",
        group, claim.entry->id, claim.rule->partition, fmt::join(mine, ", "), first.entry->id,
        first.rule->partition, fmt::join(theirs, ", "), first.entry->property->place));
  }
  return std::nullopt;
}

}  // namespace

Fault check_masters(const std::vector<NodeEntry>& entries) {
  std::vector<Claim> claims;
  for (const NodeEntry& entry : entries) {
    for (const Rule& rule : entry.rules) claims.push_back({&entry, &rule});
  }
  if (auto fault = check_groups_agree(claims)) return fault;
  if (auto fault = check_one_master_each(claims)) return fault;
  return check_first_partitions(claims);
}

}  // namespace blaster::loading
