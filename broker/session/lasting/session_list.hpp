#pragma once

#include "broker/session/lasting/sessions.hpp"

namespace blaster {

// The sessions, as an admin sees them. A page is the protocol, name and user of its first, a line
// each.
class SessionList final : public ClientTable {
 public:
  explicit SessionList(const Sessions& sessions) : sessions_{sessions} {}

  Reply list(std::string_view page, std::size_t limit) override {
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

  bool end(std::string_view name, const Error& reason) override {
    bool found = false;
    sessions_.visit({}, {}, [&](Session& session) {
      if (session.name() == name) {
        session.end_later(reason);
        found = true;
      }
      return true;
    });
    return found;
  }

 private:
  const Sessions& sessions_;
};

}  // namespace blaster
