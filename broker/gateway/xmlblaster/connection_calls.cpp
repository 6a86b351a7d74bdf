// The part of a connection that serves its client's calls.

#include <fmt/core.h>

#include <array>

#include "broker/gateway/xmlblaster/commands.hpp"
#include "broker/gateway/xmlblaster/connection.hpp"
#include "broker/gateway/xmlblaster/erasure.hpp"
#include "broker/gateway/xmlblaster/markup.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::array<std::string_view, 10> kMethods = {
    "publishOneway", "publish", "ping",    "subscribe",  "unSubscribe",
    "get",           "erase",   "connect", "disconnect", "publishArr"};

// The C client takes the first sessionId='...' in the text for its secret.
std::string connected(const SocketContext& context, const UserSession& session, bool resumed) {
  const auto& options = session.options();
  return qos_unit(fmt::format(
      "<qos><session sessionId='{}' name='{}' timeout='{}' maxSessions='{}' clearSessions='false' "
      "reconnectSameClientOnly='{}'/><instanceId>/xmlBlaster/node/{}/instanceId/{}</instanceId>"
      "{}</qos>",
      session.secret(), xml::escape(session.name().text()), options.timeout, options.max_sessions,
      options.same_client_only, xml::escape(context.node), context.start_millis,
      resumed ? "<reconnected/>" : ""));
}

void check_login(const SocketContext& context, const ConnectQos& qos) {
  const auto& login = qos.name.login;
  if (qos.blaster_node) {
    throw XmlBlasterError{codes::kIllegalArgument, "this is a Blaster node too, so link to it"};
  }
  if (login.size() < 2 || login == context.node) {
    throw XmlBlasterError{
        codes::kBadLogin,
        "a login has at least two characters and is not this node's id; choose another than {}",
        cite(login)};
  }
  if (context.broker.policy().requires_login() && SessionName::parse(qos.user).login != login) {
    throw XmlBlasterError{codes::kAccessDenied,
                          "the user {} cannot have a session of {}; use one name for both",
                          cite(qos.user), cite(login)};
  }
}

}  // namespace

void SocketConnection::invoke(const Frame& frame) {
  const auto method = frame.method;
  if (!holds(kMethods, method)) {
    throw BrokenStream{"the method " + cite(method) + " is unknown"};
  }
  const bool oneway = method == "publishOneway";
  const auto call = oneway ? nullptr : begin_call(frame, method != "publish" && method != "ping");
  try {
    dispatch(frame, call);
  } catch (const XmlBlasterError& refusal) {
    if (call) {
      call->refuse(refusal);
    } else {
      context_.dead_letters.warn(std::string{"a publishOneway was refused: "} + refusal.what());
    }
    if (frame.oversized && !admitted_) close();
  } catch (const BrokenStream& broken) {
    if (call) call->refuse({codes::kIllegalArgument, broken.what()});
    throw;
  }
}

void SocketConnection::dispatch(const Frame& frame, const SocketCallPtr& call) {
  if (frame.oversized) {
    if (short_of_memory_) {
      throw XmlBlasterError{codes::kTryAgain,
                            "unfinished calls have used up limits/inputBytes; try again"};
    }
    throw XmlBlasterError{codes::kTooLarge, "a frame may have {} bytes {}", frame_limit(),
                          admitted_ ? "here; send less at once, or raise limits/messageBytes"
                                    : "before a login; connect first"};
  }
  const auto method = frame.method;
  if (method == "publishOneway" || method == "publish") {
    return publisher_.publish(authenticate(frame), frame.body, call);
  }
  auto body = frame.body;
  const auto unit = take_unit(body);
  if (method == "ping") {
    if (auto* session = session_for(frame.secret)) session->touch();
    return call->answer(qos_unit(kStateOk));
  }
  if (method == "connect") return connect(unit.qos, call);

  auto& session = authenticate(frame);
  if (method == "subscribe") return session.subscriptions().subscribe(unit, call);
  if (method == "unSubscribe") return session.subscriptions().unsubscribe(unit, call);
  if (method == "get") {
    if (get_by_command({context_, session_table_, ptp_router_, session}, unit, call)) return;
    return get(context_, session.core(), unit, call);
  }
  if (method == "erase") return erase(context_, session.core(), session.name(), unit, call);
  if (method == "disconnect") return disconnect(session, unit.qos, call);
  throw XmlBlasterError{codes::kNotImplemented, "several messages travel as `publish`"};
}

UserSession& SocketConnection::authenticate(const Frame& frame) {
  auto* session = session_for(frame.secret);
  if (session == nullptr) {
    throw XmlBlasterError{codes::kAccessDenied,
                          "the session is unknown or has ended; connect again"};
  }
  if (!std::exchange(admitted_, true)) stream_.admit();
  session->touch();
  return *session;
}

void SocketConnection::connect(std::string_view qos_text, const SocketCallPtr& call) {
  auto qos = ConnectQos::parse(qos_text);
  check_login(context_, qos);
  check_tunnel(qos.name.login);
  auto password = std::exchange(qos.password, {});
  const auto checked = [this, qos, call](const Fault& fault) {
    if (fault) return call->refuse(XmlBlasterError{*fault});
    admitted_ = true;
    try {
      if (!closed_) open_session(qos, call);
    } catch (const XmlBlasterError& refusal) {
      call->refuse(refusal);
    }
  };
  stream_.log_in(qos.name.login, std::move(password), lifetime_.guard(checked));
}

void SocketConnection::open_session(const ConnectQos& qos, const SocketCallPtr& call) {
  // The stream is the new login's now, and a change of the former's password would not end it.
  if (session_ != nullptr && session_->name().login != qos.name.login) {
    if (!dialled()) end_foreign();
    std::exchange(session_, nullptr)->lose_peer();
  }
  auto login = stream_.login();
  login.user = qos.name.login;
  // They share one name, and so would share their sessions and point-to-point messages.
  if (context_.broker.policy().is_visitor(login)) {
    throw XmlBlasterError{codes::kAccessDenied, "a SOCKET session needs a user and its password"};
  }
  if (qos.options.cluster_node && !context_.broker.policy().is_node(qos.name.login)) {
    throw XmlBlasterError{
        codes::kNotAuthorized,
        cite(qos.name.login) + " may not log in as a node; add it to security/nodes"};
  }
  // A connection carries the updates of one session only.
  if (session_ != nullptr) {
    const bool again = session_table_.resumed_by(qos) == session_;
    auto& earlier = *std::exchange(session_, nullptr);
    again ? earlier.forget_peer() : earlier.lose_peer();
  }
  const auto [session, resumed] = session_table_.open(qos, login);
  session_ = &session;
  session.set_peer(*this);
  session.core().save(lifetime_.guard([this, call, resumed = resumed](const Fault& fault) {
    if (session_ == nullptr) return;
    // On a full disk a client must still get back to its updates, to make room.
    if (fault && !resumed) {
      call->refuse(XmlBlasterError{*fault});
      return session_->end(true, fault->message);
    }
    call->answer(connected(context_, *session_, resumed));
    start_updates();
    open_tunnel();
  }));
}

// The reply waits until a persistent session is gone from the disk.
void SocketConnection::disconnect(UserSession& session, std::string_view qos_text,
                                  const SocketCallPtr& call) {
  const auto qos = read_markup(qos_text, "qos");
  const bool clear = flag_of(qos.child("clearSessions"), false);
  const auto login = session.name().login;
  if (session_ != nullptr && (session_ == &session || (clear && session_->name().login == login))) {
    std::exchange(session_, nullptr)->forget_peer();
  }
  session.end(true, "its client disconnected");
  if (clear) session_table_.end_others(login, nullptr);
  context_.broker.sessions().sync(lifetime_.guard([this, call] {
    call->answer(qos_unit(kStateOk));
    if (session_ == nullptr) close();
  }));
}

}  // namespace blaster::xmlblaster
