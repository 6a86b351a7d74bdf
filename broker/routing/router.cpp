#include "broker/routing/router.hpp"

#include <map>
#include <set>
#include <tuple>

#include "broker/log/selector.hpp"
#include "config/text.hpp"

namespace blaster {
// A rule's match for a domain or a message.
struct RuleMatch {
  const ClusterNode* node = nullptr;
  const Rule* rule = nullptr;
  bool own = false;
  std::size_t order = 0;      // As the rules were read.
  std::size_t vagueness = 0;  // 0 if it names the domain; else more, the shorter its pattern.
  bool grouped = false;       // It speaks for the rule's group.

  // The least wins.
  auto rank() const { return std::tuple{rule->stratum, vagueness, !own, !(own && grouped), order}; }
  bool operator<(const RuleMatch& other) const { return rank() < other.rank(); }
};

namespace {

std::size_t vagueness_of(std::string_view pattern) {
  return kMaxNameBytes + 1 - (pattern.size() - std::ranges::count(pattern, '*'));
}

// `domain` may be a pattern, which those patterns match that cover it.
std::optional<RuleMatch> match_for(std::string_view domain, RuleMatch match) {
  const Rule& rule = *match.rule;
  if (rule.domains.empty()) return std::nullopt;
  if (!is_pattern(domain) && holds(rule.domains, domain)) return match;
  const bool any = holds(rule.domains, "*");
  if (domain.empty()) {
    if (rule.accept_other_default && (!match.own || match.grouped)) return match;
    if (rule.accept_default && match.own) {
      // The other members do not know of this match, so the node keeps the domain to itself.
      match.grouped = match.grouped && any;
      return match;
    }
  }
  for (const auto& pattern : rule.domains) {
    if (!is_pattern(pattern) || !text::matches(pattern, domain)) continue;
    const auto vagueness = vagueness_of(pattern);
    if (match.vagueness == 0 || vagueness < match.vagueness) match.vagueness = vagueness;
  }
  return match.vagueness != 0 ? std::optional{match} : std::nullopt;
}

bool needs_only_the_topic(const Rule& rule) { return rule.xpaths.empty() && rule.filters.empty(); }

bool matches_message(const Rule& rule, const KeyView& key, std::string_view content) {
  return holds(rule.topics, key.topic) ||
         std::ranges::any_of(rule.xpaths, [&](const auto& xpath) { return xpath->matches(key); }) ||
         std::ranges::any_of(rule.filters,
                             [&](const auto& filter) { return filter->accepts(content); });
}

// Whether `hop` only picks among the upstreams that `usual` has already.
bool adds_nothing(const Hop& hop, const Hop& usual) {
  return hop.local() == usual.local() && hop.dirty_read == usual.dirty_read &&
         usual.group.empty() && std::ranges::all_of(hop.nodes, [&](const std::string& node) {
           return holds(usual.nodes, node);
         });
}

}  // namespace

bool DomainScope::admits(std::string_view name) const {
  if (domain) return *domain == name;
  const auto matches = [&](const std::string& pattern) { return text::matches(pattern, name); };
  return std::ranges::all_of(only, matches) && std::ranges::none_of(except, matches);
}

DomainScope DomainScope::narrowed_to(const std::string& rule_name) const {
  if (!is_pattern(rule_name)) return {rule_name};
  auto part = *this;
  if (rule_name != "*" && !holds(only, rule_name)) part.only.push_back(rule_name);
  return part;
}

Router::Router(std::string self, Topology topology)
    : self_{std::move(self)}, topology_{std::move(topology)} {
  std::set<std::string> named{""};
  for (const ClusterNode& node : topology_) {
    for (const Rule& rule : node.rules) {
      matches_.push_back({&node, &rule, node.id == self_, matches_.size(), 0, !rule.group.empty()});
      named.insert(rule.domains.begin(), rule.domains.end());
    }
  }
  names_.assign(named.begin(), named.end());
  for (const std::string& name : names_) tables_.emplace(name, plan(name));
  rest_ = plan("*");
  std::ranges::copy_if(names_, std::back_inserter(patterns_),
                       [](const std::string& name) { return is_pattern(name) && name != "*"; });
  std::ranges::stable_sort(patterns_, {}, vagueness_of);

  std::set<std::string> joined;
  for (const RuleMatch& match : matches_) {
    if (match.own && match.grouped && joined.insert(match.rule->group).second) {
      groups_.push_back(intern(hop_of(match, {})));
    }
  }
}

Router::~Router() = default;

std::string_view Router::rule_name(std::string_view domain) const {
  if (const auto named = tables_.find(domain); named != tables_.end()) return named->first;
  for (const auto& pattern : patterns_) {
    if (text::matches(pattern, domain)) return pattern;
  }
  return "*";
}

const Router::Table& Router::find(std::string_view domain) const {
  if (last_found_ != nullptr && last_found_->first == domain) return last_found_->second;
  auto found = tables_.find(domain);
  if (found == tables_.end() && !patterns_.empty()) found = tables_.find(rule_name(domain));
  if (found == tables_.end()) return rest_;
  last_found_ = &*found;
  return found->second;
}

Router::Table Router::plan(std::string_view name) {
  std::map<std::uint32_t, std::vector<RuleMatch>> by_partition{{0, {}}};
  for (const RuleMatch& candidate : matches_) {
    const auto match = match_for(name, candidate);
    if (!match) continue;
    // Accepting the default domain does not make it part of a partition.
    const bool implied = std::ranges::none_of(
        match->rule->domains, [&](const auto& pattern) { return text::matches(pattern, name); });
    by_partition[implied && !match->grouped ? 0 : match->rule->partition].push_back(*match);
  }
  for (auto& entry : by_partition) std::ranges::sort(entry.second, {}, &RuleMatch::rank);

  const std::vector<RuleMatch>& main = by_partition[0];
  Table domain;
  for (const auto& entry : by_partition) {
    const std::vector<RuleMatch>& rivals = entry.second;
    // A partition of other domains.
    if (!main.empty() && rivals.front().vagueness > main.front().vagueness) continue;
    domain.partitions.push_back(entry.first);
    domain.partition_hops[entry.first] =
        intern(rivals.empty() ? Hop{} : hop_of(rivals.front(), rivals));
  }
  domain.hop = domain.partition_hops[0];
  domain.exceptions = exceptions_to(main.empty() ? nullptr : &main.front(), *domain.hop);
  return domain;
}

std::vector<Router::ContentRoute> Router::exceptions_to(const RuleMatch* winner, const Hop& usual) {
  std::vector<RuleMatch> better;
  std::ranges::copy_if(matches_, std::back_inserter(better), [&](const RuleMatch& match) {
    const bool by_content = !match.rule->topics.empty() || !needs_only_the_topic(*match.rule);
    return by_content && (winner == nullptr || match < *winner);
  });
  std::ranges::sort(better, {}, &RuleMatch::rank);

  std::vector<ContentRoute> routes;
  for (const RuleMatch& match : better) {
    std::vector<RuleMatch> alike;
    std::ranges::copy_if(better, std::back_inserter(alike), [&](const RuleMatch& other) {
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
Hop Router::hop_of(const RuleMatch& winner, const std::vector<RuleMatch>& rivals) const {
  const Rule& rule = *winner.rule;
  Hop hop;
  hop.dirty_read = rule.dirty_read;
  const auto add = [&](const RuleMatch& match) {
    if (!holds(hop.nodes, match.node->id)) hop.nodes.push_back(match.node->id);
  };
  if (winner.grouped) {
    hop.group = rule.group;
    for (const RuleMatch& match : matches_) {
      if (match.rule->group == rule.group) add(match);
    }
    hop.stratum = holds(hop.nodes, self_) ? 0 : 1;
  } else if (!winner.own) {
    hop.stratum = rule.stratum + 1;
    add(winner);
    for (const RuleMatch& match : rivals) {
      const bool ties = match.rule->stratum == rule.stratum && match.vagueness == winner.vagueness;
      if (rule.stratum > 0 && ties && !match.own) add(match);
    }
  }
  return hop;
}

const Hop* Router::intern(Hop hop) {
  const auto found = std::ranges::find(hops_, hop);
  return found != hops_.end() ? &*found : &hops_.emplace_back(std::move(hop));
}

const Hop& Router::route(std::string_view domain, std::uint32_t partition) const {
  const Table& table = find(domain);
  if (partition == 0) return *table.hop;
  const auto found = table.partition_hops.find(partition);
  return found != table.partition_hops.end() ? *found->second : *table.hop;
}

const Hop& Router::route(const KeyView& key, std::string_view content) const {
  const Table& table = find(key.domain);
  for (const ContentRoute& exception : table.exceptions) {
    if (matches_message(*exception.rule, key, content)) return *exception.hop;
  }
  return *table.hop;
}

std::vector<const Hop*> Router::hops_for(std::string_view domain, const Selector& selector) const {
  const Table& table = find(domain);
  const auto selected = [&](const std::string& topic) { return selector.matches_topic(topic); };
  std::vector<const Hop*> hops;
  for (const auto& [rule, hop] : table.exceptions) {
    const bool named = std::ranges::any_of(rule->topics, selected);
    if (named || !needs_only_the_topic(*rule)) hops.push_back(hop);
    if (named && selector.exact()) return hops;
  }
  hops.push_back(table.hop);
  return hops;
}

std::vector<Source> Router::sources(const DomainScope& scope,
                                    std::optional<std::string_view> topic) const {
  std::vector<Source> sources;
  const auto add = [&](const std::string& name, const DomainScope& part) {
    const auto& table = find(name);
    std::set<const Hop*> added{table.hop};
    sources.push_back({table.hop, part, name});
    for (const ContentRoute& exception : table.exceptions) {
      const bool certain = topic && holds(exception.rule->topics, *topic);
      const bool possible = certain || !topic || !needs_only_the_topic(*exception.rule);
      if (possible && added.insert(exception.hop).second) {
        sources.push_back({exception.hop, part, name});
      }
      if (certain) break;
    }
  };
  if (scope.domain) {
    add(*scope.domain, {scope.domain, {}});
    return sources;
  }
  DomainScope rest = scope;
  for (const std::string& name : names_) {
    if (is_pattern(name) || !scope.admits(name)) continue;
    add(name, {name, {}});
    rest.except.push_back(name);
  }
  for (const std::string& pattern : patterns_) {
    const auto covers = [&](const std::string& other) { return text::matches(other, pattern); };
    if (std::ranges::any_of(rest.except, covers)) continue;
    add(pattern, rest.narrowed_to(pattern));
    const auto is_covered = [&](const std::string& other) { return text::matches(pattern, other); };
    if (std::ranges::any_of(rest.only, is_covered)) return sources;
    rest.except.push_back(pattern);
  }
  std::ranges::sort(rest.except);
  add("*", rest);
  return sources;
}

}  // namespace blaster
