#pragma once

#include <functional>

#include "broker/gateway/xmlblaster/context.hpp"
#include "broker/gateway/xmlblaster/session_name.hpp"

namespace blaster::xmlblaster {

// Publishes `__sys__Login`, `__sys__Logout` and `__sys__UserList`, each if its setting asks for it.
// They are topics of the node's own domain, so reading them takes the right to the default domain.
class SystemTopics {
 public:
  SystemTopics(SocketContext& context, std::function<Names()> logins)
      : context_{context}, logins_{std::move(logins)} {}

  void session_began(const SessionName& name) {
    if (context_.settings().login_event) announce("__sys__Login", name);
  }
  void session_ended(const SessionName& name) {
    if (context_.settings().logout_event) announce("__sys__Logout", name);
  }
  void logins_changed();

 private:
  void announce(std::string topic, const SessionName& name);
  void list_logins();
  void publish(Request request, std::vector<PropertyForm> forms);

  SocketContext& context_;
  std::function<Names()> logins_;
  Instant next_list_{};
  Timer listing_{context_.loop, [this] { list_logins(); }};
};

}  // namespace blaster::xmlblaster
