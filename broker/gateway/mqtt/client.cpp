#include "broker/gateway/mqtt/client.hpp"

#include <fmt/core.h>

#include "broker/gateway/mqtt/encoder.hpp"
#include "broker/gateway/mqtt/inbound.hpp"
#include "broker/gateway/mqtt/outbound.hpp"
#include "broker/session/common/write_request.hpp"
#include "broker/session/lasting/sessions.hpp"

namespace blaster::mqtt {
namespace {

// A will's payload and a token of the largest size, and the rest.
constexpr std::size_t kMaxConnectBytes = 160 * kKiB;

std::uint32_t max_packet_bytes(const Limits& limits) {
  return static_cast<std::uint32_t>(std::min<std::size_t>(
      limits.message_bytes + limits.header_bytes + 4 * kMaxNameBytes, kLargestPacket));
}

Millis linger_of(std::uint32_t expiry_seconds) {
  return expiry_seconds == kNeverExpires ? Session::kForever : std::chrono::seconds{expiry_seconds};
}

// The reason in a CONNACK.
MqttOutcome refusal_of(const Error& error) {
  if (error.code == Code::unauthenticated) return {ReasonCode::bad_user_or_password, error.message};
  const bool passing = error.code == Code::unavailable || error.code == Code::timeout ||
                       error.code == Code::conflict;
  return passing ? MqttOutcome{ReasonCode::server_unavailable, error.message} : outcome_of(error);
}

// The reason in a DISCONNECT.
MqttOutcome farewell_of(const Error& error) {
  switch (error.code) {
    case Code::conflict:
      return {ReasonCode::session_taken_over, error.message};
    case Code::unavailable:
      return {ReasonCode::server_shutting_down, error.message};
    case Code::forbidden:
      return {ReasonCode::administrative_action, error.message};
    default:
      return outcome_of(error);
  }
}

[[noreturn]] void out_of_place(std::string_view problem) {
  throw MqttViolation{ReasonCode::protocol_error, std::string{problem}};
}

}  // namespace

MqttClient::MqttClient(MqttContext& node, MqttTransport& transport)
    : channel_{node, transport,
               [this] {
                 subscriptions_.go_on();
                 serve_kept();
                 flush();
               }},
      last_heard_{node.loop.now()},
      silence_{node.loop, [this] { check_silence(); }} {
  silence_.after(Millis{node.broker.config().limits.handshake_millis});
}

MqttClient::~MqttClient() {
  channel_.stage = Stage::closed;
  if (channel_.session != nullptr) channel_.session->detach();
}

// Packets in.

void MqttClient::receive(std::string_view bytes) {
  last_heard_ = channel_.node.loop.now();
  subscriptions_.note_input();
  if (!kept_.empty() && !halted()) {
    // Only the packet that fell across reads is copied.
    const auto wanted = missing_ > 0 ? missing_ : bytes.size();
    kept_.append(bytes.substr(0, wanted));
    bytes.remove_prefix(std::min<std::size_t>(wanted, bytes.size()));
    serve_kept();
  }
  if (kept_.empty()) serve(bytes);
  if (bytes.empty() || channel_.stage == Stage::closed) return;
  if (!kept_.empty()) missing_ = 0;
  kept_.append(bytes);
}

void MqttClient::flush() {
  if (channel_.session != nullptr) channel_.session->connection().flush();
  if (inbound_ && channel_.connected()) {
    inbound_->send_answers();
    inbound_->prepare(kept_);
  }
  if (outbound_) outbound_->pump();
  const auto held = kept_.size() + subscriptions_.input_bytes();
  if (auto fault = channel_.transport.hold_input(held)) channel_.fail(outcome_of(*fault));
  // While nothing waits, reading goes on, to notice a hang-up.
  channel_.transport.pause(backlogged());
}

bool MqttClient::halted() const {
  if (!channel_.connected()) return channel_.stage != Stage::awaiting_connect;
  return paused_ || channel_.stalled() || channel_.behind() || subscriptions_.halted() ||
         (inbound_ && inbound_->halted());
}

void MqttClient::serve_kept() {
  std::string_view rest = kept_;
  serve(rest);
  rest.empty() ? std::string{}.swap(kept_) : void(kept_.erase(0, kept_.size() - rest.size()));
}

// Takes whole packets off the front.
void MqttClient::serve(std::string_view& packets) try {
  missing_ = 0;
  while (!halted()) {
    const auto header = read_fixed_header(packets, channel_.peer.version);
    if (!header) return;
    check_size(*header);
    if (header->packet_bytes() > packets.size()) {
      missing_ = static_cast<std::uint32_t>(header->packet_bytes() - packets.size());
      return;
    }
    if (!take(*header, packets.substr(header->bytes, header->body_bytes))) return;
    packets.remove_prefix(header->packet_bytes());
  }
} catch (const MqttViolation& violation) {
  channel_.fail({violation.code, violation.what()});
}

void MqttClient::check_size(const FixedHeader& header) const {
  const bool connected = channel_.connected();
  if ((header.type() == PacketType::connect) == connected) {
    out_of_place("CONNECT must be the first packet, and no other");
  }
  const auto most =
      connected ? max_packet_bytes(channel_.node.broker.config().limits) : kMaxConnectBytes;
  if (header.packet_bytes() <= most) return;
  throw MqttViolation{
      ReasonCode::packet_too_large,
      fmt::format("a packet of {} bytes is past the limit of {}{}", header.packet_bytes(), most,
                  connected ? "; send less, or raise limits/messageBytes" : "")};
}

// False if the packet has to wait.
bool MqttClient::take(const FixedHeader& header, std::string_view body) {
  const auto type = header.type();
  const auto version = channel_.peer.version;
  switch (type) {
    case PacketType::publish:
      return inbound().publish(read_publish(header.first, body, version));
    case PacketType::puback:
    case PacketType::pubrec:
    case PacketType::pubcomp:
      outbound().take(type, read_ack(type, body, version));
      break;
    case PacketType::pubrel:
      inbound().release(read_ack(type, body, version).id);
      break;
    case PacketType::subscribe:
    case PacketType::unsubscribe:
      subscriptions_.take(type, body);
      break;
    case PacketType::pingreq:
      if (!body.empty()) throw MqttViolation{ReasonCode::malformed_packet, "PINGREQ has no body"};
      channel_.session->connection().flush();
      channel_.send(kPingResponse);
      break;
    case PacketType::connect:
      connect(body);
      break;
    case PacketType::disconnect:
      disconnect(read_disconnect(body, version));
      break;
    default:
      out_of_place(fmt::format("this node takes no packet of type {}", static_cast<int>(type)));
  }
  return true;
}

MqttInbound& MqttClient::inbound() {
  if (!inbound_) inbound_ = std::make_unique<MqttInbound>(channel_);
  return *inbound_;
}

MqttOutbound& MqttClient::outbound() {
  if (!outbound_) outbound_ = std::make_unique<MqttOutbound>(channel_);
  return *outbound_;
}

// The session.

void MqttClient::connect(std::string_view body) {
  const auto packet = read_connect(body, channel_.peer);
  const auto id = packet.client_id;
  if (id.size() > kMaxNameBytes || (id.empty() && !packet.clean_start && !channel_.peer.v5())) {
    throw MqttViolation{ReasonCode::client_id_not_valid,
                        fmt::format("a client id has at most {} bytes, and only a clean session "
                                    "can do without one",
                                    kMaxNameBytes)};
  }
  channel_.stage = Stage::connecting;
  silence_.cancel();
  channel_.transport.log_in(std::string{packet.user}, std::string{packet.password},
                            channel_.guard([this, kept = std::string{body}](const auto& login) {
                              logged_in(kept, login);
                            }));
}

void MqttClient::logged_in(std::string_view body, const Result<Login>& login) {
  const auto packet = read_connect(body, channel_.peer);
  if (!login) {
    auto outcome = refusal_of(login.error());
    // Version 3's clients take their code 4 for a malformed login, and 5 for a wrong one.
    const bool wrong = outcome.code == ReasonCode::bad_user_or_password;
    if (wrong && (!channel_.peer.v5() || packet.password.empty())) {
      outcome.code = ReasonCode::not_authorized;
    }
    return channel_.fail(outcome);
  }
  if (auto fault = packet.will ? check_will(*packet.will, *login) : Fault{}) {
    return channel_.fail(outcome_of(*fault));
  }
  open_session(packet, *login);
}

// When it is published, there is nobody to tell of a refusal.
Fault MqttClient::check_will(const PublishPacket& will, const Login& login) const {
  auto& node = channel_.node;
  const auto write = node.translator.to_write(will, 0);
  ByteBuffer extras;
  if (auto fault = check_write(write, body_of(write, extras), node.broker.config().limits)) {
    return fault;
  }
  return node.broker.policy().check(login, Right::write, write.domain, write.topic);
}

// Visitors are all one user, so none may reach another's session, or leave one behind.
void MqttClient::open_session(const ConnectPacket& packet, const Login& login) {
  auto& node = channel_.node;
  auto& sessions = node.broker.sessions();
  const bool visitor = node.broker.policy().is_visitor(login);
  const auto name = packet.client_id.empty() || visitor ? "b" + short_name(node.loop.random())
                                                        : std::string{packet.client_id};
  const auto expiry = visitor ? 0 : packet.session_expiry_seconds;
  const auto* earlier = sessions.find(kProtocolName, name);
  const bool was_stored = earlier != nullptr && earlier->stored();
  auto opened = sessions.open(kProtocolName, name, login, packet.clean_start);
  // Told of no session, the client subscribes again, and hears why it may not.
  if (opened && has_only_suspended_subscriptions(*opened->session)) {
    opened = sessions.open(kProtocolName, name, login, true);
  }
  if (!opened) return channel_.fail(refusal_of(opened.error()));

  auto& session = *(channel_.session = opened->session);
  session.set_linger(linger_of(expiry));
  // A will is owed even if it is the node that fails.
  if (expiry > 0 || (packet.will && !visitor)) session.store();
  session.attach(*this);
  if (packet.will) {
    session.set_will(node.translator.to_write(*packet.will, 0),
                     std::chrono::seconds{packet.will_delay_seconds});
  }
  subscriptions_.resume();
  keep_alive_seconds_ = packet.keep_alive_seconds;
  welcome_once_saved({.session_present = opened->resumed,
                      .expiry_refused = expiry != packet.session_expiry_seconds,
                      .assigned_id = packet.client_id.empty() ? session.name() : std::string_view{},
                      .packet_bytes = max_packet_bytes(node.broker.config().limits),
                      .receive_maximum = MqttInbound::kReceiveMaximum,
                      .topic_aliases = MqttInbound::kTopicAliases},
                     was_stored);
}

void MqttClient::welcome_once_saved(const Welcome& terms, bool replaces_stored) {
  const auto greet = [this, terms] { welcome(terms); };
  if (!channel_.session->stored()) {
    return replaces_stored ? channel_.node.broker.sessions().sync(channel_.guard(greet)) : greet();
  }
  // A full disk must not keep out the clients who would take messages off it.
  channel_.session->save(channel_.guard([this, terms](const Fault& fault) {
    if (!fault || terms.session_present || !channel_.lasting()) return welcome(terms);
    undo_connect(terms);
    channel_.fail(refusal_of(*fault));
  }));
}

// A CONNECT that is refused leaves neither a will nor a new session.
void MqttClient::undo_connect(const Welcome& terms) {
  channel_.session->clear_will();
  if (!terms.session_present) channel_.session->set_linger({});
}

void MqttClient::welcome(const Welcome& terms) {
  channel_.send(encode_connack(terms, channel_.peer));
  if (channel_.stage == Stage::closed) return undo_connect(terms);
  channel_.stage = Stage::connected;
  last_heard_ = channel_.node.loop.now();
  check_silence();
  drained();
  channel_.wake.soon();
}

void MqttClient::disconnect(const DisconnectPacket& packet) {
  auto& session = *channel_.session;
  if (const auto expiry = packet.session_expiry_seconds) {
    if (*expiry > 0 && !channel_.lasting()) {
      out_of_place("a session that was to end with its connection cannot be given an expiry");
    }
    session.set_linger(linger_of(*expiry));
  }
  if (packet.reason == ReasonCode::success) session.clear_will();
  if (session.stored()) session.save([](const Fault& /*fault*/) {});
  channel_.close();
}

void MqttClient::check_silence() {
  if (!channel_.connected()) return channel_.close();
  if (keep_alive_seconds_ == 0) return;
  const auto now = channel_.node.loop.now();
  // Unless it has stopped reading, it is not the client's fault that it is not heard.
  if (halted() && !channel_.stalled()) last_heard_ = now;
  const auto deadline = last_heard_ + Millis{keep_alive_seconds_ * 1500};
  if (now < deadline) return silence_.at(deadline);
  channel_.fail(
      {ReasonCode::keep_alive_timeout,
       fmt::format("nothing has come for 1.5 times the Keep Alive of {} s", keep_alive_seconds_)});
}

void MqttClient::drained() {
  channel_.drained();
  if (!channel_.connected()) return;
  queued();
  channel_.session->resume();
}

void MqttClient::turn_away(const Error& reason) {
  if (channel_.stage == Stage::awaiting_connect) return channel_.close();
  channel_.fail(channel_.connected() ? farewell_of(reason) : refusal_of(reason));
}

// What the session says.

void MqttClient::reply(const Reply& reply) {
  if (!channel_.connected() || !inbound_) return;
  inbound_->settle(reply.id, reply.error);
  inbound_->send_answers();
}

void MqttClient::reply_to_each(const Slice& writes, const Reply& first) {
  if (!channel_.connected() || !inbound_) return;
  // Of writes at QoS 0, one says it all.
  const auto count = writes.front().id.empty() ? 1 : writes.count;
  for (std::uint32_t index = 0; index < count; ++index) {
    inbound_->settle(writes[index].id, first.error);
  }
  inbound_->send_answers();
}

void MqttClient::forward(const Feed& feed, const Delivery& delivery) {
  if (channel_.connected()) outbound().forward(DeliveryOptions::of(*feed.label), delivery);
}

void MqttClient::queued() {
  if (channel_.connected() && !channel_.session->queue().empty()) outbound().pump();
}

void MqttClient::notify(const Event& event) {
  if (event.kind == Event::Kind::error && event.error) {
    subscriptions_.feed_ended(event.sub, *event.error);
  } else if (event.kind == Event::Kind::gap) {
    channel_.warn(fmt::format("may have missed messages that {} no longer holds{}",
                              describe_domain(event.domain),
                              event.reset ? "" : "; see log/maxMessages"));
  }
}

bool MqttClient::congested() const {
  return !channel_.connected() || subscriptions_.holds_messages() || channel_.transport.congested();
}

void MqttClient::pause(bool paused) {
  paused_ = paused;
  if (paused) return;
  last_heard_ = channel_.node.loop.now();
  channel_.wake.soon();
}

void MqttClient::dismiss(const Error& reason) {
  turn_away(reason);
  channel_.session = nullptr;
}

}  // namespace blaster::mqtt
