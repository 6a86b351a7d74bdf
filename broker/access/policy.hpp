#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "broker/base/claims.hpp"
#include "broker/base/few.hpp"
#include "broker/base/lookup.hpp"
#include "broker/base/name_filter.hpp"
#include "client/wire/request.hpp"
#include "config/config.hpp"

namespace blaster {

constexpr std::string_view kAnonymous = "anonymous";

enum class Right { read, write };

// The right on its domain that an op needs; empty for those that concern no domain.
std::optional<Right> right_for(Op op);
// The same, but that asking who leads an election only reads.
std::optional<Right> right_for(const Request& request);
// The topic, queues, registry or election that the request acts on. Not a selector's topic.
Few<std::string_view> names_in(const Request& request);

// Whose rights are asked about: a view of a client's login or, by name alone, of a node's.
struct Actor {
  Actor(std::string_view name, const Claims* token = nullptr) : user{name}, claims{token} {}
  Actor(const std::string& name) : user{name} {}
  Actor(const char* name) : user{name} {}
  template <class Client>
  requires requires(Client client) { client.claims.get(); }
  Actor(const Client& client) : user{client.user}, claims{client.claims.get()} {}

  std::string_view user;
  const Claims* claims = nullptr;
};

// Who may do what, as the settings and the users' file are now. Immutable: a reload makes another.
//
// The empty user is the node itself, which may read and write everything. No users' file or token
// can name it, and a connection that has not logged in must be refused before it gets here.
class Policy {
 public:
  // `users` are the names in the users' file. Where nobody logs in, everything is allowed.
  Policy(SecuritySettings settings, std::set<std::string, std::less<>> users);

  bool requires_login() const { return requires_login_; }
  bool knows(Actor actor) const;
  // It has not logged in, and shares the name `anonymous` with all others who have not.
  bool is_visitor(Actor actor) const {
    return settings_.anonymous && actor.claims == nullptr && actor.user == kAnonymous;
  }
  bool is_node(Actor actor) const;
  bool is_admin(Actor actor) const;

  // The part of the domain on which it has the right. The domain `*` asks about all domains.
  NameFilter names(Actor actor, Right right, std::string_view domain) const;
  // On any part of the domain.
  bool may(Actor actor, Right right, std::string_view domain) const {
    return !names(actor, right, domain).none();
  }
  bool may(Actor actor, Right right, std::string_view domain, std::string_view name) const {
    return names(actor, right, domain).admits(name);
  }
  // `forbidden`, naming the setting that would allow it.
  Fault check(Actor actor, Right right, std::string_view domain) const;
  Fault check(Actor actor, Right right, std::string_view domain, std::string_view name) const;
  // The same for all names_in() the request.
  Fault check_names(Actor actor, const Request& request) const;
  Error refusal(Actor actor, Right right, std::string_view domain, std::string_view name) const;

  // All that the right is given on, where logins are required.
  Grant grant(Actor actor, Right right) const;
  // What a master must hold a command to; empty if the right is on whole domains only.
  std::optional<Grant> bounds(Actor actor, Op op) const;

 private:
  // The items of one right, by user.
  struct Table {
    explicit Table(const std::map<std::string, Names>& rights);
    std::map<std::string, Names, std::less<>> by_name;
    std::vector<std::pair<std::string, Names>> by_pattern;
  };

  bool is_bound(Actor actor) const { return requires_login_ && !actor.user.empty(); }
  bool is_listed(Actor actor) const;
  void for_each_entry(Actor actor, Right right, auto&& visit) const;

  SecuritySettings settings_;
  std::set<std::string, std::less<>> users_;
  bool requires_login_;
  Table read_;
  Table write_;
};

}  // namespace blaster
