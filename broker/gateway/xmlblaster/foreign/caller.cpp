#include "broker/gateway/xmlblaster/foreign/caller.hpp"

#include "broker/gateway/xmlblaster/connect_qos.hpp"
#include "broker/gateway/xmlblaster/foreign/messages.hpp"
#include "client/wire/text.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::string_view kOriginalDefaultPassword = "secret";

// As an xmlBlaster slave logs in. The session stays while either node is away, and collects
// updates. Those that come in one frame share a commit here.
std::string login_qos(const Config& config, const SocketPeer& peer, const std::string& secret) {
  auto password = peer.password.value_or(config.password);
  if (password.empty()) password = kOriginalDefaultPassword;
  if (password.find_first_of("&<>") != std::string::npos) {
    std::string encoded{kEncodedPassword};
    append_base64(encoded, password);
    password = std::move(encoded);
  }
  const auto tunnel = peer.accepts_tunnel
                          ? fmt::format("<attribute name='{}'>true</attribute>", kAcceptsTunnel)
                          : "";
  return fmt::format(
      "<qos><securityService type='htpasswd' version='1.0'><![CDATA[<user>{0}</user>"
      "<passwd>{1}</passwd>]]></securityService><clusterNode/><persistent/>"
      "<duplicateUpdates>false</duplicateUpdates><session name='/node/{2}/client/{0}/1' "
      "timeout='0' "
      "maxSessions='10' clearSessions='true' reconnectSameClientOnly='false'/>"
      "<queue relating='connection'><address type='SOCKET'>socket://:7607{4}</address></queue>"
      "<queue relating='callback' maxEntries='100000'><callback type='SOCKET' sessionId='{3}' "
      "retries='-1'>socket://:7607{4}<burstMode maxEntries='100' maxBytes='1048576'/>"
      "</callback></queue>"
      "<clientProperty name='{5}'>true</clientProperty></qos>",
      xml::escape(config.node_id), password, xml::escape(peer.id), secret, tunnel, kBlasterNode);
}

}  // namespace

ForeignCaller::ForeignCaller(SocketContext& context, CallbackChannel& channel,
                             const SocketPeer& peer, Hooks hooks)
    : context_{context},
      channel_{channel},
      peer_{peer.id},
      hooks_{std::move(hooks)},
      callback_secret_{short_name(context.loop.random())} {
  call("connect", qos_unit(login_qos(context.broker.config(), peer, callback_secret_)),
       [this](const auto& body) { take_welcome(body); });
  watching_.after(context.broker.config().link_timeout / 4);
}

void ForeignCaller::take_welcome(const Result<std::string_view>& body) {
  if (!body) return lose(body.error().message);
  secret_ = attribute_in(*body, "session", "sessionId");
  if (secret_.empty()) return lose("its answer to the login has no sessionId");
  hooks_.logged_in(text::contains(*body, "<reconnected/>") ||
                   text::contains(*body, "<reconnected>true"));
}

void ForeignCaller::call(std::string method, std::string body, Then then) {
  calls_.push_back({std::move(method), std::move(body), std::move(then)});
  send_next();
}

void ForeignCaller::send_next() {
  if (sent_ || lost_ || calls_.empty()) return;
  auto& next = calls_.front();
  sent_ = context_.loop.now();
  call_id_ = fmt::format("{}:{}:{}", context_.node, next.method, context_.next_nanos());
  channel_.write(
      {Frame::Type::invocation, call_id_, next.method, secret_, std::exchange(next.body, {})},
      nullptr);
}

void ForeignCaller::take_answer(const Frame& frame) {
  if (frame.method == "ping") pong_ = context_.loop.now();
  if (!sent_ || lost_ || frame.id != call_id_) return;
  if (frame.oversized) {
    return finish(Error{Code::too_large, "the answer of " + peer_ + " is too large; ask for less"});
  }
  if (frame.type == Frame::Type::reply) return finish(frame.body);
  auto body = frame.body;
  const auto exception = take_unit(body);
  auto error = foreign_error(peer_, exception.qos, exception.key);
  const bool session_gone = exception.qos.starts_with("communication") ||
                            exception.qos.starts_with("user.security.authentication");
  session_gone ? lose(error.message) : finish(std::move(error));
}

void ForeignCaller::finish(const Result<std::string_view>& outcome) {
  const auto then = std::move(calls_.front().then);
  calls_.pop_front();
  sent_.reset();
  then(outcome);
  send_next();
}

void ForeignCaller::acknowledge(const std::string& update_id, std::size_t messages) {
  std::string body;
  for (std::size_t count = 0; count < std::max<std::size_t>(messages, 1); ++count) {
    body += qos_unit(kStateOk);
  }
  channel_.write({Frame::Type::reply, update_id, "update", callback_secret_, body}, nullptr);
}

// Through a tunnel, xmlBlaster gives no answer to a call that fails, though it answers pings.
void ForeignCaller::watch() {
  const auto timeout = context_.broker.config().link_timeout;
  const auto now = context_.loop.now();
  if (channel_.congested() && sent_) sent_ = now;
  if (now - last_heard_ > timeout) {
    return lose("it has been silent for " + std::to_string(timeout.count()) + " ms");
  }
  watching_.after(timeout / 4);
  // A ping's answer shows that it is not the line that is slow.
  if (sent_ && (secret_.empty() ? now : pong_) - *sent_ > timeout) {
    finish(Error{Code::timeout, peer_ + " did not answer; see its log for the reason"});
  }
  if (lost_ || secret_.empty() || (!sent_ && now - last_heard_ < timeout / 4)) return;
  channel_.write({Frame::Type::invocation, fmt::format("{}:ping:{}", context_.node, ++pings_),
                  "ping", "", qos_unit("")},
                 nullptr);
}

void ForeignCaller::lose(const std::string& problem) {
  watching_.cancel();
  if (!std::exchange(lost_, true)) hooks_.lost(problem);
}

}  // namespace blaster::xmlblaster
