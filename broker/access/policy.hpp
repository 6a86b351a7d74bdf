#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "broker/base/lookup.hpp"
#include "client/wire/op.hpp"
#include "config/config.hpp"

namespace blaster {

enum class Right { read, write };

// The right on its domain that an op needs; empty for those that concern no domain.
std::optional<Right> right_for(Op op);

// Who may do what, as the settings and the users' file are now. Immutable: a reload makes another.
//
// The empty user is the node itself, which may read and write everything. No users' file can name
// it, and a connection that has not logged in must be refused before it gets here.
class Policy {
 public:
  // `users` are the names in the users' file. With no such file everything is allowed.
  Policy(const SecuritySettings& settings, const std::set<std::string, std::less<>>& users);

  bool requires_login() const { return requires_login_; }
  bool knows(std::string_view user) const {
    return !requires_login_ || user.empty() || account_of(user) != nullptr;
  }
  // A node's own domain, `__node/ID`, counts as the default domain.
  bool may(std::string_view user, Right right, std::string_view domain) const;
  // `forbidden`, naming the setting that would allow it.
  Fault check(std::string_view user, Right right, std::string_view domain) const;

  bool is_node(std::string_view user) const {
    const Account* account = account_of(user);
    return !requires_login_ || (account != nullptr && account->node);
  }

  bool is_admin(std::string_view user) const {
    const Account* account = account_of(user);
    return !requires_login_ || (account != nullptr && account->admin);
  }

 private:
  struct Grant {
    std::set<std::string, std::less<>> domains;
    Names patterns;
  };
  struct Account {
    Grant read;
    Grant write;
    bool node = false;
    bool admin = false;
  };

  const Account* account_of(std::string_view user) const { return find_or_null(accounts_, user); }

  bool requires_login_;
  std::map<std::string, Account, std::less<>> accounts_;
};

}  // namespace blaster
