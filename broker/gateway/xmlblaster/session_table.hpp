#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/access/users.hpp"
#include "broker/gateway/xmlblaster/former_sessions.hpp"
#include "broker/gateway/xmlblaster/system_topics.hpp"
#include "broker/gateway/xmlblaster/user_session.hpp"

namespace blaster::xmlblaster {

// The sessions of this node, by secret and by name. One that has ended is no longer found, but
// lives until a later turn, so that anything may end a session.
class SessionTable {
 public:
  struct Opened {
    UserSession& session;
    bool resumed = false;
  };

  // Takes over the sessions that the core has revived. `changed` is told, outside the core's work,
  // of each login whose sessions have come or gone.
  SessionTable(SocketContext& context, std::function<void(const std::string& login)> changed);

  bool ready() const { return ready_; }  // The persistent sessions are back.
  void set_users(std::shared_ptr<const Users> users) { users_ = std::move(users); }
  // Null too if its user's password has changed since: only a `connect` then reaches the session.
  UserSession* with_secret(std::string_view secret) const;
  std::vector<UserSession*> of_login(const std::string& login, std::size_t most = SIZE_MAX) const;
  Names logins() const;  // Of the claimed sessions, each once.
  std::vector<UserSession*> subscribers_of(std::string_view oid) const;

  UserSession* named(const std::string& login, std::int64_t number) const {
    const auto found = by_name_.find({login, number});
    return found != by_name_.end() ? found->second.get() : nullptr;
  }

  // These throw XmlBlasterError. The password must have been checked.
  UserSession* resumed_by(const ConnectQos& qos) const;
  Opened open(const ConnectQos& qos, const Login& checked);
  // A named session for messages to wait in, until a client claims it.
  UserSession& reserve(const std::string& login, std::int64_t number);

  void end_others(const std::string& login, const UserSession* kept);

 private:
  using Key = std::pair<std::string, std::int64_t>;

  std::string seal(std::string_view nonce, const std::string& login) const;
  bool has_current_secret(const UserSession& session) const;
  void revive(Session& core);
  void check_capacity(const ConnectQos& qos) const;
  UserSession& create(const Login& login, std::int64_t number);
  UserSession& add(Session& core, SessionRecord record);
  void retire(UserSession& session);
  void report_changes();

  SocketContext& context_;
  std::function<void(const std::string&)> changed_;
  std::shared_ptr<const Users> users_;  // Null without a users' file.
  bool ready_ = false;
  std::map<Key, std::unique_ptr<UserSession>> by_name_;
  StringMap<UserSession*> by_secret_;  // The claimed ones.
  std::set<std::string> changed_logins_;
  std::int64_t last_number_ = 0;  // Of unnamed sessions; it falls.
  SystemTopics system_topics_{context_, [this] { return logins(); }};
  Timer reporting_{context_.loop, [this] { report_changes(); }};
  FormerSessions former_;
};

}  // namespace blaster::xmlblaster
