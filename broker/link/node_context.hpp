#pragma once

#include <memory>

#include "broker/access/policy.hpp"
#include "broker/base/loop.hpp"
#include "broker/log/log_memory.hpp"
#include "broker/routing/router.hpp"
#include "client/wire/request.hpp"
#include "client/wire/status.hpp"
#include "config/config.hpp"

namespace blaster {

class Calls;
class Links;
class MasterDomains;
class GroupBindings;
class Outbox;
class Subscriptions;
class Interests;
class Upstreams;
class QueueProxy;

// The parts of one node's core, through which they reach each other. Broker owns them.
struct NodeContext {
  NodeContext(Loop& node_loop, Config settings, Policy rights);

  const std::string& self() const { return config.node_id; }
  // The policy, and that only the node itself touches its private domains.
  Fault check(std::string_view user, Right right, std::string_view domain) const;
  bool may(std::string_view user, Right right, std::string_view domain) const;

  // Refuses a request for the queue of refused writes, which come from every domain.
  Fault check_undelivered(std::string_view user, const Request& request) const;
  // A rule names it, or it is the default domain or this node's own.
  bool names_domain(const std::string& domain) const;
  // A time that a peer has given on this node's clock, kept within what can be true.
  Instant time_from_peer(std::int64_t micros) const;

  Loop& loop;
  Config config;
  Policy policy;
  std::unique_ptr<const Router> router;
  const std::uint64_t incarnation;  // Names this run of the node.
  const Instant started;
  // Moves on whenever a route, a right or a dirty read may have changed, so that what was worked
  // out for one message can serve the next.
  std::uint64_t generation = 1;
  bool draining = false;
  std::size_t partition_turn = 0;  // Shared, so that one-off clients spread their jobs too.
  Counters counters;
  LogMemory memory;

  MasterDomains* local = nullptr;
  Links* links = nullptr;
  GroupBindings* groups = nullptr;
  Upstreams* upstreams = nullptr;
  Calls* calls = nullptr;
  Interests* interests = nullptr;
  Subscriptions* subscriptions = nullptr;
  Outbox* outbox = nullptr;
  QueueProxy* queue_proxy = nullptr;
};

// The node whose own domain this is, if it is one: `__node/ID`, or the private `__node/ID/...`.
std::optional<std::string_view> node_of_domain(std::string_view domain);
bool is_private_domain(std::string_view domain);

bool holds(const Names& names, std::string_view name);
std::string join_names(const Names& names, std::string_view separator);
// Nodes' own domains are in no scope that does not name them.
bool in_scope(const DomainScope& scope, std::string_view domain);

}  // namespace blaster
