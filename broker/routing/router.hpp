#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/base/lookup.hpp"
#include "broker/base/string_map.hpp"
#include "config/topology.hpp"

namespace blaster {

// The next step towards a master.
struct Hop {
  // Neighbours that lead to the same master, in the order to try them; for a group, its members,
  // which may include this node. Empty: this node is the master, by itself.
  Names nodes;
  std::string group;        // Set when `nodes` are the members of a group, at stratum 0.
  int stratum = 0;          // This node's own: 0 at a master or member, else the rule's plus 1.
  bool dirty_read = false;  // As the chosen rule declares it.
  bool by_content = false;  // An EXACT, XPATH or filter rule chose it, not the domain.

  bool local() const { return nodes.empty(); }
  bool has_member(std::string_view node) const { return !group.empty() && holds(nodes, node); }
  bool operator==(const Hop&) const = default;
};

inline bool is_pattern(std::string_view rule_name) { return holds(rule_name, '*'); }

// Which domains a subscription or `get` is about: one, or all that match each of `only` and
// none of `except`. Those two hold patterns; `domain` is always text.
struct DomainScope {
  std::optional<std::string> domain;
  Names except;
  Names only;

  bool admits(std::string_view name) const;
  // Its part that a rule's name or pattern stands for.
  DomainScope narrowed_to(const std::string& rule_name) const;

  auto operator<=>(const DomainScope&) const = default;
};

// One of the places where a subscription or `get` has to look.
struct Source {
  const Hop* hop = nullptr;
  DomainScope scope;      // Narrowed to what this hop can hold.
  std::string rule_name;  // The scope's domain, or else the pattern that leads here.
};

class Selector;
struct RuleMatch;

// Chooses routes from the settings alone, never from the state of links. Immutable; the hops
// that it returns live as long as it does, and equal hops are one object.
class Router {
 public:
  Router(std::string self, Topology topology);
  ~Router();
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;

  // The master of a domain's partition, by DOMAIN rules and the default rules. With no match,
  // this node. A partition that no rule names goes where partition 0 does. Constant time.
  const Hop& route(std::string_view domain, std::uint32_t partition = 0) const;

  // The master of a topic, where EXACT, XPATH and filter rules compete with the domain's. Calls
  // other than `publish` pass no content. Constant time where there are no such rules.
  const Hop& route(const KeyView& key, std::string_view content) const;

  // Whether two publishes to the domain can have different routes.
  bool looks_at_content(std::string_view domain) const { return !find(domain).exceptions.empty(); }

  // Every hop that route(key, content) could return for a key in `scope`, each domain's own hop
  // first. `topic` is given when the query names exactly one. A scope of all domains is split into
  // one source for each name and pattern in a rule (and the default domain), and one for the rest.
  std::vector<Source> sources(const DomainScope& scope,
                              std::optional<std::string_view> topic) const;

  // Every hop that a message of the domain can take if its topic is selected. Some may repeat.
  std::vector<const Hop*> hops_for(std::string_view domain, const Selector& selector) const;

  // The partitions of a domain's queues, ascending; at least {0}.
  const std::vector<std::uint32_t>& partitions(std::string_view domain) const {
    return find(domain).partitions;
  }

  // The names and patterns that rules have, with "". Sorted. Given in place of a domain, a pattern
  // has the route of the domains that it stands for.
  const Names& domains() const { return names_; }
  // Which of those decides for a domain: its own name, else the longest pattern that it matches,
  // else `*`.
  std::string_view rule_name(std::string_view domain) const;

  // The groups that this node is a member of, each as a hop.
  const std::vector<const Hop*>& groups() const { return groups_; }

  // The table that `blasterd -check` prints.
  std::string describe() const;

 private:
  // Where an EXACT, XPATH or filter rule sends what it matches.
  struct ContentRoute {
    const Rule* rule = nullptr;
    const Hop* hop = nullptr;
  };
  // One domain's routes.
  struct Table {
    const Hop* hop = nullptr;  // Of partition 0.
    std::vector<std::uint32_t> partitions;
    absl::flat_hash_map<std::uint32_t, const Hop*> partition_hops;
    std::vector<ContentRoute> exceptions;  // The content rules that outrank `hop`, best first.
  };

  const Table& find(std::string_view domain) const;
  Table plan(std::string_view name);
  std::vector<ContentRoute> exceptions_to(const RuleMatch* winner, const Hop& usual);
  Hop hop_of(const RuleMatch& winner, const std::vector<RuleMatch>& rivals) const;
  const Hop* intern(Hop hop);

  std::string self_;
  Topology topology_;
  std::vector<RuleMatch> matches_;  // One for each rule.
  std::deque<Hop> hops_;
  Names names_;
  Names patterns_;  // Longest first, and without `*` alone.
  StringMap<Table> tables_;
  // The next message is mostly for the same domain.
  mutable const StringMap<Table>::value_type* last_found_ = nullptr;
  Table rest_;
  std::vector<const Hop*> groups_;
};

}  // namespace blaster
