#include "broker/routing/router.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "broker/routing/router_report.hpp"

namespace blaster {
namespace {

bool lists(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// A rule's match for a domain or a message.
struct RuleMatch {
  const ClusterNode* node = nullptr;
  const Rule* rule = nullptr;
  bool own = false;
  std::size_t order = 0;  // As the rules were read.
  bool wildcard = false;  // It matched by `*` alone.
  bool grouped = false;   // It speaks for the rule's group.

  // The least wins.
  auto rank() const { return std::tuple{rule->stratum, wildcard, !own, !(own && grouped), order}; }
  bool operator<(const RuleMatch& other) const { return rank() < other.rank(); }
};

std::optional<RuleMatch> match_for(std::string_view domain, RuleMatch match) {
  const Rule& rule = *match.rule;
  if (rule.domains.empty()) return std::nullopt;
  if (domain != "*" && lists(rule.domains, domain)) return match;
  const bool any = lists(rule.domains, "*");
  if (domain.empty()) {
    if (rule.accept_other_default && (!match.own || match.grouped)) return match;
    if (rule.accept_default && match.own) {
      // The other members do not know of this match, so the node keeps the domain to itself.
      match.grouped = match.grouped && any;
      return match;
    }
  }
  match.wildcard = true;
  return any ? std::optional{match} : std::nullopt;
}

bool needs_only_the_topic(const Rule& rule) { return rule.xpaths.empty() && rule.filters.empty(); }

bool matches_message(const Rule& rule, const KeyView& key, std::string_view content) {
  return lists(rule.topics, key.topic) ||
         std::any_of(rule.xpaths.begin(), rule.xpaths.end(),
                     [&](const auto& xpath) { return xpath->matches(key); }) ||
         std::any_of(rule.filters.begin(), rule.filters.end(),
                     [&](const auto& filter) { return filter->accepts(content); });
}

// Whether `hop` only picks among the upstreams that `usual` has already.
bool adds_nothing(const Hop& hop, const Hop& usual) {
  return hop.local() == usual.local() && hop.dirty_read == usual.dirty_read &&
         usual.group.empty() &&
         std::all_of(hop.nodes.begin(), hop.nodes.end(),
                     [&](const std::string& node) { return lists(usual.nodes, node); });
}

struct DomainHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view domain) const {
    return std::hash<std::string_view>{}(domain);
  }
};

}  // namespace

struct Router::Tables {
  struct Domain {
    const Hop* hop = nullptr;  // Of partition 0.
    std::vector<std::uint32_t> partitions;
    std::unordered_map<std::uint32_t, const Hop*> partition_hops;
    std::vector<ContentRoute> exceptions;  // The content rules that outrank `hop`, best first.
  };

  Tables(std::string id, Topology nodes) : self{std::move(id)}, topology{std::move(nodes)} {
    std::set<std::string> named{""};
    for (const ClusterNode& node : topology) {
      for (const Rule& rule : node.rules) {
        matches.push_back(
            {&node, &rule, node.id == self, matches.size(), false, !rule.group.empty()});
        named.insert(rule.domains.begin(), rule.domains.end());
      }
    }
    names.assign(named.begin(), named.end());
    for (const std::string& name : names) domains.emplace(name, plan(name));
    rest = plan("*");

    std::set<std::string> joined;
    for (const RuleMatch& match : matches) {
      if (match.own && match.grouped && joined.insert(match.rule->group).second) {
        groups.push_back(intern(hop_of(match, {})));
      }
    }
  }

  const Domain& find(std::string_view domain) const {
    if (last_found != nullptr && last_found->first == domain) return last_found->second;
    const auto found = domains.find(domain);
    if (found == domains.end()) return rest;
    last_found = &*found;
    return found->second;
  }

  Domain plan(std::string_view name) {
    std::map<std::uint32_t, std::vector<RuleMatch>> by_partition{{0, {}}};
    for (const RuleMatch& candidate : matches) {
      const auto match = match_for(name, candidate);
      if (!match) continue;
      // Accepting the default domain does not make it part of a partition.
      const bool implied = !lists(match->rule->domains, name) && !lists(match->rule->domains, "*");
      by_partition[implied && !match->grouped ? 0 : match->rule->partition].push_back(*match);
    }
    for (auto& entry : by_partition) std::sort(entry.second.begin(), entry.second.end());

    const std::vector<RuleMatch>& main = by_partition[0];
    const bool won_by_name = !main.empty() && !main.front().wildcard;
    Domain domain;
    for (const auto& entry : by_partition) {
      const std::vector<RuleMatch>& rivals = entry.second;
      if (won_by_name && rivals.front().wildcard) continue;  // A partition of other domains.
      domain.partitions.push_back(entry.first);
      domain.partition_hops[entry.first] =
          intern(rivals.empty() ? Hop{} : hop_of(rivals.front(), rivals));
    }
    domain.hop = domain.partition_hops[0];
    domain.exceptions = exceptions_to(main.empty() ? nullptr : &main.front(), *domain.hop);
    return domain;
  }

  std::vector<ContentRoute> exceptions_to(const RuleMatch* winner, const Hop& usual) {
    std::vector<RuleMatch> better;
    std::copy_if(
        matches.begin(), matches.end(), std::back_inserter(better), [&](const RuleMatch& match) {
          const bool by_content = !match.rule->topics.empty() || !needs_only_the_topic(*match.rule);
          return by_content && (winner == nullptr || match < *winner);
        });
    std::sort(better.begin(), better.end());

    std::vector<ContentRoute> routes;
    for (const RuleMatch& match : better) {
      std::vector<RuleMatch> alike;
      std::copy_if(better.begin(), better.end(), std::back_inserter(alike),
                   [&](const RuleMatch& other) {
                     return other.rule->topics == match.rule->topics &&
                            other.rule->descriptions == match.rule->descriptions;
                   });
      Hop hop = hop_of(match, alike);
      hop.by_content = true;
      routes.push_back({match.rule, adds_nothing(hop, usual) ? &usual : intern(std::move(hop))});
    }
    while (!routes.empty() && routes.back().hop == &usual) routes.pop_back();
    return routes;
  }

  // `rivals` match for the same thing; those that tie above stratum 0 are other upstreams to its
  // master.
  Hop hop_of(const RuleMatch& winner, const std::vector<RuleMatch>& rivals) const {
    const Rule& rule = *winner.rule;
    Hop hop;
    hop.dirty_read = rule.dirty_read;
    const auto add = [&](const RuleMatch& match) {
      if (!lists(hop.nodes, match.node->id)) hop.nodes.push_back(match.node->id);
    };
    if (winner.grouped) {
      hop.group = rule.group;
      for (const RuleMatch& match : matches) {
        if (match.rule->group == rule.group) add(match);
      }
      hop.stratum = lists(hop.nodes, self) ? 0 : 1;
    } else if (!winner.own) {
      hop.stratum = rule.stratum + 1;
      add(winner);
      for (const RuleMatch& match : rivals) {
        const bool ties = match.rule->stratum == rule.stratum && match.wildcard == winner.wildcard;
        if (rule.stratum > 0 && ties && !match.own) add(match);
      }
    }
    return hop;
  }

  const Hop* intern(Hop hop) {
    const auto found = std::find(hops.begin(), hops.end(), hop);
    return found != hops.end() ? &*found : &hops.emplace_back(std::move(hop));
  }

  std::string self;
  Topology topology;
  std::vector<RuleMatch> matches;  // One for each rule.
  std::deque<Hop> hops;
  Names names;
  std::unordered_map<std::string, Domain, DomainHash, std::equal_to<>> domains;
  // The next message is mostly for the same domain.
  mutable const std::pair<const std::string, Domain>* last_found = nullptr;
  Domain rest;
  std::vector<const Hop*> groups;
};

Router::Router(std::string self, Topology topology)
    : tables_{std::make_unique<Tables>(std::move(self), std::move(topology))} {}

Router::~Router() = default;

const Hop& Router::route(std::string_view domain, std::uint32_t partition) const {
  const Tables::Domain& table = tables_->find(domain);
  if (partition == 0) return *table.hop;
  const auto found = table.partition_hops.find(partition);
  return found != table.partition_hops.end() ? *found->second : *table.hop;
}

const Hop& Router::route(const KeyView& key, std::string_view content) const {
  const Tables::Domain& table = tables_->find(key.domain);
  for (const ContentRoute& exception : table.exceptions) {
    if (matches_message(*exception.rule, key, content)) return *exception.hop;
  }
  return *table.hop;
}

bool Router::looks_at_content(std::string_view domain) const {
  return !tables_->find(domain).exceptions.empty();
}

std::vector<Source> Router::sources(const DomainScope& scope,
                                    std::optional<std::string_view> topic) const {
  std::vector<Source> sources;
  const auto add = [&](const Tables::Domain& table, const DomainScope& part) {
    std::set<const Hop*> added{table.hop};
    sources.push_back({table.hop, part});
    for (const ContentRoute& exception : table.exceptions) {
      const bool certain = topic && lists(exception.rule->topics, *topic);
      const bool possible = certain || !topic || !needs_only_the_topic(*exception.rule);
      if (possible && added.insert(exception.hop).second) sources.push_back({exception.hop, part});
      if (certain) break;
    }
  };
  if (scope.domain) {
    add(tables_->find(*scope.domain), {scope.domain, {}});
    return sources;
  }
  DomainScope rest = scope;
  for (const std::string& name : tables_->names) {
    if (name == "*" || lists(scope.except, name)) continue;
    add(tables_->find(name), {name, {}});
    rest.except.push_back(name);
  }
  std::sort(rest.except.begin(), rest.except.end());
  add(tables_->rest, rest);
  return sources;
}

const std::vector<std::uint32_t>& Router::partitions(std::string_view domain) const {
  return tables_->find(domain).partitions;
}

const Names& Router::domains() const { return tables_->names; }

std::vector<const Hop*> Router::groups() const { return tables_->groups; }

std::string Router::describe() const {
  return report_routes(*this, tables_->self, tables_->topology,
                       [&](std::string_view domain) { return tables_->find(domain).exceptions; });
}

}  // namespace blaster
