#include "broker/session/admin.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "broker/forward/outbox.hpp"
#include "broker/session/lasting/session_list.hpp"

namespace blaster {
namespace {

Error no_such(const SessionContext& node, std::string_view kind) {
  return {Code::not_found, fmt::format("{0} has no such {1}; give a `name` from its `list` of {1}s",
                                       node.self(), kind)};
}

Fault end_sessions(SessionContext& node, const Request& request, const Error& reason) {
  const auto sessions = SessionList{*node.sessions}.named(request.session, request.user);
  if (sessions.empty()) return no_such(node, "session");
  const auto is_anothers = [&](const Session* one) { return one->user() != sessions[0]->user(); };
  if (std::ranges::any_of(sessions, is_anothers)) {
    return Error{Code::conflict, "several users have a session of that name; give its `user`"};
  }
  for (auto* session : sessions) session->end_later(reason);
  return {};
}

Fault end_connection(SessionContext& node, const Request& request, const Error& reason) {
  if (node.connections != nullptr && node.connections->end(request.connection, reason)) return {};
  return no_such(node, "connection");
}

Reply disconnect(SessionContext& node, const Caller& caller, const Request& request) {
  const bool session = !request.session.empty();
  const std::string_view kind = session ? "session" : "connection";
  const Error reason{Code::forbidden, fmt::format("an admin has ended this {}", kind)};
  if (auto fault = (session ? end_sessions : end_connection)(node, request, reason)) {
    return refusal(std::move(*fault));
  }
  node.loop.log(Severity::info, fmt::format("{} has ended the {} {}", caller.user, kind,
                                            session ? request.session : request.connection));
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
  const auto limit = static_cast<std::size_t>(request.limit.value_or(work::kDefaultLimit));
  if (request.kind == "sessions") return SessionList{*node.sessions}.list(request.page, limit);
  if (node.connections != nullptr) return node.connections->list(request.page, limit);
  Reply none;
  none.items.emplace();
  return none;
}

void discard_outbox(SessionContext& node, const Caller& caller, const Request& request,
                    Responder respond) {
  const auto& user = caller.user;
  if (!node.policy.is_admin(caller)) {
    return respond(refusal({Code::forbidden, "only an admin may discard an outbox; add '" + user +
                                                 "' to security/admins"}));
  }
  const auto domain = request.domain.value_or("");
  const auto what = " that waited at " + node.self() + " for " + describe_domain(domain);
  if (!request.force) {
    return respond(refusal(
        {Code::conflict, "this would lose all writes" + what + "; set `force` to go ahead"}));
  }
  const auto count = node.outbox->discard(
      domain, {Code::timeout, "an admin has discarded the writes" + what +
                                  ", so this one may or may not have arrived"});
  if (const auto peer = node_of_domain(domain)) node.links->forget(*peer);
  if (count > 0) {
    node.loop.log(Severity::warning,
                  user + " has discarded " + std::to_string(count) + " writes" + what);
  }
  node.local->journal().after_commit([count, respond = std::move(respond)] {
    Reply reply;
    reply.removed = count;
    respond(std::move(reply));
  });
}

}  // namespace blaster
