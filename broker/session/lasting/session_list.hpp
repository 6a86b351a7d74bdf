#pragma once

#include "broker/session/lasting/sessions.hpp"

namespace blaster {

// The sessions, as an admin sees them. A page is the protocol and the name of its first.
class SessionList final : public ClientTable {
 public:
  explicit SessionList(const Sessions& sessions) : sessions_{sessions} {}

  Reply list(std::string_view page, std::size_t limit) override {
    Reply reply;
    auto& items = reply.items.emplace();
    const auto protocol = take_until(page, '/');
    sessions_.visit(protocol, page, [&](Session& session) {
      if (items.size() == limit) {
        reply.next = session.protocol() + '/' + session.name();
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
        session.later([&session, reason] { session.end(reason); });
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
