#include "broker/link/node_context.hpp"

#include <algorithm>

#include "broker/domain/queues/names.hpp"
#include "broker/routing/dispatcher.hpp"

namespace blaster {

NodeContext::NodeContext(Loop& node_loop, Config settings, Policy rights)
    : loop{node_loop},
      config{std::move(settings)},
      policy{std::move(rights)},
      router{std::make_unique<Router>(config.node_id, config.topology)},
      incarnation{loop.random() | 1},
      started{loop.now()},
      memory{config.limits} {}

Fault NodeContext::check(std::string_view user, Right right, std::string_view domain) const {
  if (user.empty()) return std::nullopt;
  if (!is_private_domain(domain)) return policy.check(user, right, domain);
  return Error{Code::forbidden, "domains below __node/ID/ are the node's own; use another"};
}

bool NodeContext::may(std::string_view user, Right right, std::string_view domain) const {
  return user.empty() || (!is_private_domain(domain) && policy.may(user, right, domain));
}

Fault NodeContext::check_undelivered(std::string_view user, const Request& request) const {
  const bool named =
      request.queue == work::kUndelivered || holds(request.queues, work::kUndelivered);
  if (!named || policy.is_admin(user) || may(user, Right::read, "*")) return std::nullopt;
  return Error{Code::forbidden, std::string{work::kUndelivered} +
                                    " holds messages of every domain; it needs an admin, or `*` "
                                    "in security/read"};
}

bool NodeContext::names_domain(const std::string& domain) const {
  if (const auto node = node_of_domain(domain)) {
    return *node == self();
  }
  return std::binary_search(router->domains().begin(), router->domains().end(), domain);
}

Instant NodeContext::time_from_peer(std::int64_t micros) const {
  return std::clamp(Instant{Duration{micros}}, loop.now() - std::chrono::years{100}, loop.now());
}

std::optional<std::string_view> node_of_domain(std::string_view domain) {
  if (!domain.starts_with(kNodeDomainPrefix)) return std::nullopt;
  domain.remove_prefix(kNodeDomainPrefix.size());
  return domain.substr(0, domain.find('/'));
}

bool is_private_domain(std::string_view domain) {
  return domain.starts_with(kNodeDomainPrefix) &&
         domain.find('/', kNodeDomainPrefix.size()) != std::string_view::npos;
}

bool holds(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string join_names(const Names& names, std::string_view separator) {
  std::string text;
  for (const auto& name : names) text.append(text.empty() ? "" : separator).append(name);
  return text;
}

bool in_scope(const DomainScope& scope, std::string_view domain) {
  if (scope.domain) return *scope.domain == domain;
  return !holds(scope.except, domain) && !node_of_domain(domain);
}

}  // namespace blaster
