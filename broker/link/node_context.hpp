#pragma once

#include <algorithm>

#include "broker/access/policy.hpp"
#include "broker/base/names.hpp"
#include "broker/domain/queues/names.hpp"
#include "broker/log/log_memory.hpp"
#include "client/wire/status.hpp"

namespace blaster {

// A node's own domain holds the inboxes addressed as `/node/ID/client/USER`. It needs no rule:
// every node that links lead to can be reached. Rights on it are those on the default domain.
constexpr std::string_view kNodeDomainPrefix = "__node/";

inline std::string node_domain(std::string_view node) {
  return std::string{kNodeDomainPrefix}.append(node);
}

// The node whose own domain this is, if it is one: `__node/ID`, or the private `__node/ID/...`.
inline std::optional<std::string_view> node_of_domain(std::string_view domain) {
  if (!skip_prefix(domain, kNodeDomainPrefix)) return std::nullopt;
  return take_until(domain, '/');
}

inline bool is_private_domain(std::string_view domain) {
  return domain.starts_with(kNodeDomainPrefix) &&
         domain.find('/', kNodeDomainPrefix.size()) != std::string_view::npos;
}

class Links;

// What all parts of one node's core work with. Each layer above extends it by its own parts, so a
// part can reach those of its layer and below, and no others. Broker owns them.
struct NodeContext {
  const std::string& self() const { return config.node_id; }

  // The policy, and that only the node itself touches its private domains.
  NameFilter names(Actor actor, Right right, std::string_view domain) const {
    if (actor.user.empty() || !is_private_domain(domain)) return policy.names(actor, right, domain);
    return NameFilter{Names{}};
  }
  // These two ask for a right on any part of the domain.
  bool may(Actor actor, Right right, std::string_view domain) const {
    return !names(actor, right, domain).none();
  }
  Fault check(Actor actor, Right right, std::string_view domain) const {
    if (actor.user.empty()) return std::nullopt;
    if (!is_private_domain(domain)) return policy.check(actor, right, domain);
    return Error{Code::forbidden, "domains below __node/ID/ are the node's own; use another"};
  }
  Fault check(Actor actor, Right right, std::string_view domain, std::string_view name) const {
    if (auto fault = check(actor, right, domain)) return fault;
    return policy.check(actor, right, domain, name);
  }

  // Refuses a request that names what the actor has no right on. The queue of refused writes holds
  // those of every domain.
  Fault check_names(Actor actor, const Request& request) const {
    if (auto fault = policy.check_names(actor, request)) return fault;
    const bool named =
        request.queue == work::kUndelivered || holds(request.queues, work::kUndelivered);
    if (!named || policy.is_admin(actor) || names(actor, Right::read, "*").all()) return {};
    return Error{Code::forbidden, std::string{work::kUndelivered} +
                                      " holds messages of every domain; it needs an admin, or `*` "
                                      "in security/read"};
  }

  // A time that a peer has given on this node's clock, kept within what can be true.
  Instant time_from_peer(std::int64_t micros) const {
    return std::clamp(Instant{Duration{micros}}, loop.now() - std::chrono::years{100}, loop.now());
  }

  Loop& loop;
  Config config;
  Policy policy;
  const std::uint64_t incarnation = loop.random() | 1;  // Names this run of the node.
  const Instant started = loop.now();
  // Moves on whenever a route, a right or a dirty read may have changed, so that what was worked
  // out for one slice can serve the next.
  std::uint64_t generation = 1;
  bool draining = false;
  Counters counters;
  LogMemory memory{config.limits};
  Links* links = nullptr;
};

}  // namespace blaster
