#pragma once

// Keys that start with `__cmd:`. A login reaches its own sessions, and the topics that its rights
// allow; other logins' take an admin. All of these throw XmlBlasterError.

#include "broker/gateway/xmlblaster/ptp_router.hpp"

namespace blaster::xmlblaster {

// `__cmd:[/node/NODE/][OBJECT/]?NAME[=VALUE]`
struct CommandKey {
  std::string object;  // As written.
  std::optional<SessionName> client;
  std::optional<std::string> topic;
  std::string name;
  std::optional<std::string> value;  // A `get` ignores it.

  static CommandKey parse(std::string_view oid, const std::string& node);
};

// What a command is run with.
struct CommandScope {
  SocketContext& context;
  SessionTable& sessions;
  PtpRouter& ptp_router;
  UserSession& caller;

  bool may_reach(const std::string& login) const {
    return login == caller.name().login || context.broker.policy().is_admin(caller.name().login);
  }
  // The session, or the login, must be the caller's to reach, and exist.
  UserSession& session(const SessionName& name) const;
  void check_login(const std::string& login) const;
};

// Answers a `get`, if its key is a command. Returns whether it was.
bool get_by_command(const CommandScope& scope, const MsgUnit& unit, const SocketCallPtr& call);
// A `publish` to a command. Returns the reply.
std::string set_by_command(const CommandScope& scope, std::string_view oid,
                           std::string_view content);

// Calls `known` on a later turn if the caller may read the query's topic and that exists, and else
// refuses the call.
void find_topic(const CommandScope& scope, const Query& topic, const SocketCallPtr& call,
                std::function<void()> known);

}  // namespace blaster::xmlblaster
