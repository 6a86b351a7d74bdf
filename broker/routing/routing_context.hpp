#pragma once

#include "broker/link/node_context.hpp"
#include "broker/routing/router.hpp"

namespace blaster {

class Calls;
class GroupBindings;
class MasterDomains;
class MessageAges;
class Upstreams;

struct RoutingContext : NodeContext {
  // A rule names it, or it is the default domain or this node's own.
  bool names_domain(const std::string& domain) const {
    if (const auto node = node_of_domain(domain)) return *node == self();
    return std::ranges::binary_search(router->domains(), domain);
  }

  std::unique_ptr<const Router> router = std::make_unique<Router>(self(), config.topology);
  MasterDomains* local = nullptr;
  GroupBindings* groups = nullptr;
  Upstreams* upstreams = nullptr;
  Calls* calls = nullptr;
  MessageAges* ages = nullptr;
};

// Nodes' own domains are in no scope that does not name them.
inline bool in_scope(const DomainScope& scope, std::string_view domain) {
  return scope.admits(domain) && (scope.domain || !node_of_domain(domain));
}

}  // namespace blaster
