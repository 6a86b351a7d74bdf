#include "broker/cluster/router.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "broker/cluster/router_report.hpp"

namespace blaster {
namespace {

bool lists(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// A rule's bid for a domain or a message.
struct Bid {
  const ClusterNode* node = nullptr;
  const Rule* rule = nullptr;
  bool own = false;
  std::size_t order = 0;  // As the rules were read.
  bool wildcard = false;  // It matched by `*` alone.
  bool grouped = false;   // It speaks for the rule's group.

  // The least wins.
  auto rank() const { return std::tuple{rule->stratum, wildcard, !own, !(own && grouped), order}; }
  bool operator<(const Bid& other) const { return rank() < other.rank(); }
};

std::optional<Bid> bid_for(std::string_view domain, Bid bid) {
  const Rule& rule = *bid.rule;
  if (rule.domains.empty()) return std::nullopt;
  if (domain != "*" && lists(rule.domains, domain)) return bid;
  const bool any = lists(rule.domains, "*");
  if (domain.empty()) {
    if (rule.accept_other_default && (!bid.own || bid.grouped)) return bid;
    if (rule.accept_default && bid.own) {
      // The other members do not know of this bid, so the node keeps the domain to itself.
      bid.grouped = bid.grouped && any;
      return bid;
    }
  }
  bid.wildcard = true;
  return any ? std::optional{bid} : std::nullopt;
}

bool needs_only_the_topic(const Rule& rule) { return rule.xpaths.empty() && rule.filters.empty(); }

bool matches_message(const Rule& rule, const KeyView& key, std::string_view content) {
  return lists(rule.topics, key.topic) ||
         std::any_of(rule.xpaths.begin(), rule.xpaths.end(),
                     [&](const auto& xpath) { return xpath->matches(key); }) ||
         std::any_of(rule.filters.begin(), rule.filters.end(),
                     [&](const auto& filter) { return filter->accepts(content); });
}

// Whether `hop` only picks among the ways that `usual` has already.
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
        bids.push_back({&node, &rule, node.id == self, bids.size(), false, !rule.group.empty()});
        named.insert(rule.domains.begin(), rule.domains.end());
      }
    }
    names.assign(named.begin(), named.end());
    for (const std::string& name : names) domains.emplace(name, plan(name));
    rest = plan("*");

    std::set<std::string> joined;
    for (const Bid& bid : bids) {
      if (bid.own && bid.grouped && joined.insert(bid.rule->group).second) {
        groups.push_back(intern(hop_of(bid, {})));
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
    std::map<std::uint32_t, std::vector<Bid>> by_partition{{0, {}}};
    for (const Bid& candidate : bids) {
      const auto bid = bid_for(name, candidate);
      if (!bid) continue;
      // Accepting the default domain does not make it part of a partition.
      const bool implied = !lists(bid->rule->domains, name) && !lists(bid->rule->domains, "*");
      by_partition[implied && !bid->grouped ? 0 : bid->rule->partition].push_back(*bid);
    }
    for (auto& entry : by_partition) std::sort(entry.second.begin(), entry.second.end());

    const std::vector<Bid>& main = by_partition[0];
    const bool won_by_name = !main.empty() && !main.front().wildcard;
    Domain domain;
    for (const auto& entry : by_partition) {
      const std::vector<Bid>& rivals = entry.second;
      if (won_by_name && rivals.front().wildcard) continue;  // A partition of other domains.
      domain.partitions.push_back(entry.first);
      domain.partition_hops[entry.first] =
          intern(rivals.empty() ? Hop{} : hop_of(rivals.front(), rivals));
    }
    domain.hop = domain.partition_hops[0];
    domain.exceptions = exceptions_to(main.empty() ? nullptr : &main.front(), *domain.hop);
    return domain;
  }

  std::vector<ContentRoute> exceptions_to(const Bid* winner, const Hop& usual) {
    std::vector<Bid> better;
    std::copy_if(bids.begin(), bids.end(), std::back_inserter(better), [&](const Bid& bid) {
      const bool by_content = !bid.rule->topics.empty() || !needs_only_the_topic(*bid.rule);
      return by_content && (winner == nullptr || bid < *winner);
    });
    std::sort(better.begin(), better.end());

    std::vector<ContentRoute> routes;
    for (const Bid& bid : better) {
      std::vector<Bid> alike;
      std::copy_if(better.begin(), better.end(), std::back_inserter(alike), [&](const Bid& other) {
        return other.rule->topics == bid.rule->topics &&
               other.rule->descriptions == bid.rule->descriptions;
      });
      Hop hop = hop_of(bid, alike);
      hop.by_content = true;
      routes.push_back({bid.rule, adds_nothing(hop, usual) ? &usual : intern(std::move(hop))});
    }
    while (!routes.empty() && routes.back().hop == &usual) routes.pop_back();
    return routes;
  }

  // `rivals` bid for the same thing; those that tie above stratum 0 are other ways to its master.
  Hop hop_of(const Bid& winner, const std::vector<Bid>& rivals) const {
    const Rule& rule = *winner.rule;
    Hop hop;
    hop.dirty_read = rule.dirty_read;
    const auto add = [&](const Bid& bid) {
      if (!lists(hop.nodes, bid.node->id)) hop.nodes.push_back(bid.node->id);
    };
    if (winner.grouped) {
      hop.group = rule.group;
      for (const Bid& bid : bids) {
        if (bid.rule->group == rule.group) add(bid);
      }
      hop.stratum = lists(hop.nodes, self) ? 0 : 1;
    } else if (!winner.own) {
      hop.stratum = rule.stratum + 1;
      add(winner);
      for (const Bid& bid : rivals) {
        const bool ties = bid.rule->stratum == rule.stratum && bid.wildcard == winner.wildcard;
        if (rule.stratum > 0 && ties && !bid.own) add(bid);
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
  std::vector<Bid> bids;  // One for each rule.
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
