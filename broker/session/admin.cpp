#include "broker/session/admin.hpp"

#include <fmt/core.h>

#include "broker/session/lasting/sessions.hpp"

namespace blaster {
namespace {

constexpr std::int64_t kDefaultListItems = 1000;

// A page is the protocol and the name of its first session.
Reply list_sessions(const Sessions& sessions, std::string_view page, std::size_t limit) {
  Reply reply;
  auto& items = reply.items.emplace();
  const auto protocol = take_until(page, '/');
  sessions.visit(protocol, page, [&](Session& session) {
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

bool end_sessions(const Sessions& sessions, std::string_view name, const Error& reason) {
  bool found = false;
  sessions.visit({}, {}, [&](Session& session) {
    if (session.name() == name) {
      session.later([&session, reason] { session.end(reason); });
      found = true;
    }
    return true;
  });
  return found;
}

Reply disconnect(SessionContext& node, const Caller& caller, const Request& request) {
  const bool session = !request.session.empty();
  const std::string_view kind = session ? "session" : "connection";
  const auto& name = session ? request.session : request.connection;
  const Error reason{Code::forbidden, fmt::format("an admin has ended this {}", kind)};
  const bool found = session ? end_sessions(*node.sessions, name, reason)
                             : node.connections != nullptr && node.connections->end(name, reason);
  if (!found) {
    return refusal(
        {Code::not_found, fmt::format("{0} has no such {1}; give a `name` from its `list` of {1}s",
                                      node.self(), kind)});
  }
  node.loop.log(Severity::info, fmt::format("{} has ended the {} {}", caller.user, kind, name));
  return {};
}

}  // namespace

bool is_about_clients(const Request& request) {
  return request.op == Op::disconnect ||
         (request.op == Op::list && (request.kind == "connections" || request.kind == "sessions"));
}

Reply administer_clients(SessionContext& node, const Caller& caller, const Request& request) {
  if (!node.policy.is_admin(caller)) {
    return refusal({Code::forbidden,
                    "only an admin may list or end connections and sessions; log in, without a "
                    "token, as a user in security/admins"});
  }
  if (request.op == Op::disconnect) return disconnect(node, caller, request);
  if (auto fault = check_range("limit", request.limit, 1, kMaxPageItems)) return refusal(*fault);
  const auto limit = static_cast<std::size_t>(request.limit.value_or(kDefaultListItems));
  if (request.kind == "sessions") return list_sessions(*node.sessions, request.page, limit);
  if (node.connections != nullptr) return node.connections->list(request.page, limit);
  Reply none;
  none.items.emplace();
  return none;
}

}  // namespace blaster
