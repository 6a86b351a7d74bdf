#include "broker/access/policy.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "broker/base/names.hpp"
#include "config/rights.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

constexpr std::string_view kUserMark = "%u";

// Empty if the name would be more than text there: a wildcard, or a way into another's level.
std::optional<Grant::Entry> fill_in(const RightText& right, std::string_view user) {
  if (text::contains(user, "/") || user == "+" || user == "#") return std::nullopt;
  if (text::contains(user, "*") && text::contains(right.domain, kUserMark)) return std::nullopt;
  const auto filled = [name = std::string{user}](std::string_view part) {
    return absl::StrReplaceAll(std::string{part}, {{std::string{kUserMark}, name}});
  };
  return Grant::Entry{filled(right.domain), filled(right.names)};
}

}  // namespace

std::optional<Right> right_for(Op op) {
  switch (op) {
    case Op::hello:
    case Op::ping:
    case Op::status:
    case Op::unsubscribe:
    case Op::disconnect:
      return std::nullopt;
    case Op::list:
    case Op::subscribe:
    case Op::ack:
    case Op::get:
    case Op::inbox:
    case Op::stats:
    case Op::peek:
    case Op::query:
    case Op::result:
    case Op::read_log:
    case Op::open_durable:
    case Op::drop_durable:
    case Op::describe_topic:
      return Right::read;
    default:  // So that a new op is guarded until someone decides otherwise.
      return Right::write;
  }
}

std::optional<Right> right_for(const Request& request) {
  return request.op == Op::elect && request.candidate.empty() ? Right::read : right_for(request.op);
}

Few<std::string_view> names_in(const Request& request) {
  Few<std::string_view> names(request.queues.begin(), request.queues.end());
  const auto add = [&](std::string_view name) {
    if (!name.empty()) names.push_back(name);
  };
  add(request.queue);
  add(request.registry);
  if (request.op == Op::elect) add(request.name);
  if (request.op == Op::erase || request.op == Op::request || request.op == Op::describe_topic) {
    add(request.topic);
  }
  return names;
}

Policy::Table::Table(const std::map<std::string, Names>& rights) {
  for (const auto& entry : rights) {
    if (text::contains(entry.first, "*")) {
      by_pattern.emplace_back(entry);
    } else {
      by_name.insert(entry);
    }
  }
}

Policy::Policy(SecuritySettings settings, std::set<std::string, std::less<>> users)
    : settings_{std::move(settings)},
      users_{std::move(users)},
      requires_login_{settings_.requires_login()},
      read_{settings_.read},
      write_{settings_.write} {}

bool Policy::is_listed(Actor actor) const {
  return actor.claims == nullptr && !is_visitor(actor) && users_.contains(actor.user);
}

bool Policy::knows(Actor actor) const {
  return !is_bound(actor) || is_listed(actor) || is_visitor(actor) ||
         (actor.claims != nullptr && settings_.jwt.enabled());
}

bool Policy::is_node(Actor actor) const {
  const auto names_it = [&](const std::string& node) { return text::matches(node, actor.user); };
  return !requires_login_ || (is_listed(actor) && std::ranges::any_of(settings_.nodes, names_it));
}

bool Policy::is_admin(Actor actor) const {
  return !requires_login_ || (is_listed(actor) && holds(settings_.admins, actor.user));
}

// Calls `visit` with the domain and the names of each.
void Policy::for_each_entry(Actor actor, Right right, auto&& visit) const {
  if (!knows(actor)) return;
  const auto visit_all = [&](const Names& items) {
    for (const auto& item : items) {
      const auto parts = RightText::split(item);
      if (!text::contains(item, kUserMark)) {
        visit(parts.domain, parts.names);
      } else if (const auto entry = fill_in(parts, actor.user)) {
        visit(entry->domain, entry->names);
      }
    }
  };
  const auto& table = right == Right::read ? read_ : write_;
  if (const auto* own = find_or_null(table.by_name, actor.user)) visit_all(*own);
  if (is_visitor(actor)) return;
  for (const auto& [users, items] : table.by_pattern) {
    if (text::matches(users, actor.user)) visit_all(items);
  }
  if (const auto* claims = actor.claims) {
    visit_all(right == Right::read ? claims->read : claims->write);
  }
}

NameFilter Policy::names(Actor actor, Right right, std::string_view domain) const {
  if (!is_bound(actor)) return {};
  bool whole = false;
  Names patterns;
  for_each_entry(actor, right, [&](std::string_view domains, std::string_view pattern) {
    if (whole || !text::matches(domains, domain_for_rights(domain))) return;
    whole = pattern == "#";
    if (!whole) patterns.emplace_back(pattern);
  });
  return whole ? NameFilter{} : NameFilter{std::move(patterns)};
}

Grant Policy::grant(Actor actor, Right right) const {
  Grant grant;
  for_each_entry(actor, right, [&](std::string_view domains, std::string_view pattern) {
    grant.entries.push_back({std::string{domains}, std::string{pattern}});
  });
  return grant;
}

std::optional<Grant> Policy::bounds(Actor actor, Op op) const {
  const auto right = right_for(op);
  if (!right || !is_bound(actor)) return std::nullopt;
  bool partial = false;
  for_each_entry(actor, *right, [&](std::string_view /*domains*/, std::string_view pattern) {
    partial |= pattern != "#";
  });
  return partial ? std::optional{grant(actor, *right)} : std::nullopt;
}

Fault Policy::check(Actor actor, Right right, std::string_view domain) const {
  if (may(actor, right, domain)) return std::nullopt;
  return refusal(actor, right, domain, {});
}

Fault Policy::check(Actor actor, Right right, std::string_view domain,
                    std::string_view name) const {
  if (may(actor, right, domain, name)) return std::nullopt;
  return refusal(actor, right, domain, name);
}

Fault Policy::check_names(Actor actor, const Request& request) const {
  const auto right = right_for(request);
  if (!right || !is_bound(actor)) return std::nullopt;
  const auto named = names_in(request);
  if (named.empty()) return std::nullopt;
  const auto domain = request.domain.value_or("");
  const auto allowed = names(actor, *right, domain);
  for (const auto name : named) {
    if (!allowed.admits(name)) return refusal(actor, *right, domain, name);
  }
  return std::nullopt;
}

Error Policy::refusal(Actor actor, Right right, std::string_view domain,
                      std::string_view name) const {
  if (!knows(actor)) {
    return {Code::forbidden,
            fmt::format("user '{}' is not in the users' file (security/htpasswd)", actor.user)};
  }
  const std::string_view verb = right == Right::read ? "read" : "write";
  const auto shown = domain_for_rights(domain);
  auto what = shown.empty() ? "the default domain" : fmt::format("domain '{}'", shown);
  std::string item = shown.empty() ? "(default) or *" : "it";
  if (may(actor, right, domain)) {
    what = fmt::format("'{:.200}' in {}", name, what);
    item = fmt::format("{}[{:.200}]", shown.empty() ? "(default)" : shown, name);
  }
  const auto token = actor.claims != nullptr ? fmt::format("the token's `{}` or ", verb) : "";
  return {Code::forbidden,
          fmt::format("user '{0}' may not {1} {2}; {3}add {4} to {5}security/{1}[{0}]", actor.user,
                      verb, what, is_visitor(actor) ? "log in, or " : "", item, token)};
}

}  // namespace blaster
