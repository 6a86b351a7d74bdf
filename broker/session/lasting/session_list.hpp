#pragma once

#include "broker/session/lasting/sessions.hpp"

namespace blaster {

// The sessions, as an admin sees them. A page is the protocol, name and user of its first, a line
// each.
class SessionList {
 public:
  explicit SessionList(const Sessions& sessions) : sessions_{sessions} {}

  Reply list(std::string_view page, std::size_t limit) const {
    Reply reply;
    auto& items = reply.items.emplace();
    const auto protocol = take_until(page, '\n');
    const auto name = take_until(page, '\n');
    sessions_.visit_from({protocol, name, page}, [&](Session& session) {
      if (items.size() == limit) {
        reply.next = session.protocol() + '\n' + session.name() + '\n' + session.user();
        return false;
      }
      auto& item = items.emplace_back();
      item.name = session.name();
      item.user = session.user();
      item.protocol = session.protocol();
      item.connected = session.connected();
      item.backlog = static_cast<std::int64_t>(session.queue().size());
      return true;
    });
    return reply;
  }

  // Those of any protocol, and of any user if `user` is empty.
  std::vector<Session*> named(std::string_view name, std::string_view user) const {
    std::vector<Session*> found;
    sessions_.visit({}, {}, [&](Session& session) {
      if (session.name() == name && (user.empty() || session.user() == user))
        found.push_back(&session);
      return true;
    });
    return found;
  }

 private:
  const Sessions& sessions_;
};

}  // namespace blaster
