#include "broker/access/policy.hpp"

#include <fmt/core.h>

#include "config/text.hpp"

namespace blaster {
namespace {

std::string_view domain_for_rights(std::string_view domain) {
  return domain.starts_with("__node/") ? std::string_view{} : domain;
}

}  // namespace

std::optional<Right> right_for(Op op) {
  switch (op) {
    case Op::hello:
    case Op::ping:
    case Op::status:
    case Op::unsubscribe:
      return std::nullopt;
    case Op::list:
    case Op::subscribe:
    case Op::ack:
    case Op::get:
    case Op::inbox:
    case Op::stats:
    case Op::peek:
    case Op::query:
    case Op::read_log:
    case Op::open_durable:
    case Op::drop_durable:
      return Right::read;
    default:  // So that a new op is guarded until someone decides otherwise.
      return Right::write;
  }
}

Policy::Policy(const SecuritySettings& settings, const std::set<std::string, std::less<>>& users)
    : requires_login_{!settings.htpasswd.empty()} {
  for (const std::string& user : users) {
    const auto grant_of = [&](const std::map<std::string, Names>& rights) {
      Grant grant;
      for (const auto& entry : {rights.find(user), rights.find("*")}) {
        if (entry == rights.end()) continue;
        for (const std::string& domain : entry->second) {
          if (domain.find('*') == std::string::npos) {
            grant.domains.insert(domain);
          } else {
            grant.patterns.push_back(domain);
          }
        }
      }
      return grant;
    };
    accounts_[user] = {grant_of(settings.read), grant_of(settings.write),
                       holds(settings.nodes, user), holds(settings.admins, user)};
  }
}

bool Policy::may(std::string_view user, Right right, std::string_view domain) const {
  if (!requires_login_ || user.empty()) return true;
  const Account* account = account_of(user);
  if (account == nullptr) return false;
  const Grant& grant = right == Right::read ? account->read : account->write;
  domain = domain_for_rights(domain);
  return grant.domains.contains(domain) ||
         std::ranges::any_of(grant.patterns, [&](const std::string& pattern) {
           return text::matches(pattern, domain);
         });
}

Fault Policy::check(std::string_view user, Right right, std::string_view domain) const {
  if (may(user, right, domain)) return std::nullopt;
  if (!knows(user)) {
    return Error{Code::forbidden,
                 fmt::format("user '{}' is not in the users' file (security/htpasswd)", user)};
  }
  const std::string_view verb = right == Right::read ? "read" : "write";
  if (domain_for_rights(domain).empty()) {
    return Error{Code::forbidden, fmt::format("user '{0}' may not {1} the default domain; add "
                                              "(default) or * to security/{1}[{0}]",
                                              user, verb)};
  }
  return Error{Code::forbidden,
               fmt::format("user '{0}' may not {1} domain '{2}'; add it to security/{1}[{0}]", user,
                           verb, domain)};
}

}  // namespace blaster
