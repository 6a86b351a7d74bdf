#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
  bool operator==(const Hop&) const = default;
};

// Which domains a subscription or `get` is about: one, or all but some.
struct DomainScope {
  std::optional<std::string> domain;
  Names except;
};

// One of the places where a subscription or `get` has to look.
struct Source {
  const Hop* hop = nullptr;
  DomainScope scope;  // Narrowed to what this hop can hold.
};

// Chooses routes from the settings alone, never from the state of links. Immutable; the hops
// that it returns live as long as it does, and equal hops are one object.
class Router {
 public:
  Router(std::string self, Topology topology);
  ~Router();

  // The master of a domain's partition, by DOMAIN rules and the default rules. With no match,
  // this node. A partition that no rule names goes where partition 0 does. Constant time.
  const Hop& route(std::string_view domain, std::uint32_t partition = 0) const;

  // The master of a topic, where EXACT, XPATH and filter rules compete with the domain's. Calls
  // other than `publish` pass no content. Constant time where there are no such rules.
  const Hop& route(const KeyView& key, std::string_view content) const;

  // Whether two publishes to the domain can have different routes.
  bool looks_at_content(std::string_view domain) const;

  // Every hop that route(key, content) could return for a key in `scope`, each domain's own hop
  // first. `topic` is given when the query names exactly one. A scope of all domains is split into
  // one source for each domain that a rule names (and the default domain), and one for the rest.
  std::vector<Source> sources(const DomainScope& scope,
                              std::optional<std::string_view> topic) const;

  // The partitions of a domain's queues, ascending; at least {0}.
  const std::vector<std::uint32_t>& partitions(std::string_view domain) const;

  // The domains that rules name, with "" and, if a rule has it, `*`. Sorted. route("*") is the hop
  // of the domains that no rule names.
  const Names& domains() const;

  // The groups that this node is a member of, each as a hop.
  std::vector<const Hop*> groups() const;

  // The table that `blasterd -check` prints.
  std::string describe() const;

 private:
  struct Tables;
  std::unique_ptr<const Tables> tables_;
};

}  // namespace blaster
