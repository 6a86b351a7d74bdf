#include "broker/session/admin.hpp"

#include <fmt/core.h>

#include "broker/session/lasting/session_list.hpp"

namespace blaster {
namespace {

constexpr std::int64_t kDefaultListItems = 1000;

Reply disconnect(SessionContext& node, const Caller& caller, const Request& request) {
  const bool session = !request.session.empty();
  const std::string_view kind = session ? "session" : "connection";
  const auto& name = session ? request.session : request.connection;
  const Error reason{Code::forbidden, fmt::format("an admin has ended this {}", kind)};
  SessionList sessions{*node.sessions};
  auto* table = session ? &sessions : node.connections;
  if (table == nullptr || !table->end(name, reason)) {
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
  if (request.kind == "sessions") return SessionList{*node.sessions}.list(request.page, limit);
  if (node.connections != nullptr) return node.connections->list(request.page, limit);
  Reply none;
  none.items.emplace();
  return none;
}

}  // namespace blaster
