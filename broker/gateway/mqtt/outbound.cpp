#include "broker/gateway/mqtt/outbound.hpp"

#include <fmt/core.h>

#include "broker/gateway/mqtt/encoder.hpp"

namespace blaster::mqtt {
namespace {

constexpr std::size_t kMaxInFlight = 1024;
constexpr std::size_t kMaxAliases = 256;
// Copies of so much for many subscribers would leave the cache if all waited for the turn's end.
constexpr std::size_t kWorthAWrite = 16 * kKiB;

}  // namespace

MqttOutbound::MqttOutbound(MqttChannel& channel) : channel_{channel} {
  channel_.session->queue().visit_all([this](const Pending& pending) {
    if (pending.mark == 0) return true;
    last_id_ = Exchange::of(pending).id;
    numbers_[last_id_] = inherited_through_ = pending.number;
    return true;
  });
}

std::size_t MqttOutbound::window_of(const PeerLimits& peer) {
  return std::min<std::size_t>(peer.receive_maximum, kMaxInFlight);
}

MqttOutbound::Parcel MqttOutbound::parcel_of(const Slice& one, const DeliveryOptions& options,
                                             bool initial) const {
  return {one, channel_.node.translator.to_mqtt(one.front(), channel_.peer.v5()), options, initial};
}

MqttOutbound::Parcel MqttOutbound::parcel_of(const Pending& pending) const {
  return parcel_of(pending.message, DeliveryOptions::of(*pending.label), pending.initial);
}

bool MqttOutbound::is_wanted(const Parcel& parcel) const {
  const auto& message = parcel.message;
  const bool own = message.origin != 0 && message.origin == channel_.origin;
  return !message.expired && !(parcel.options.no_local && own) &&
         parcel.options.passes(message, parcel.initial);
}

Qos MqttOutbound::qos_of(const Parcel& parcel) {
  return std::min(parcel.message.qos, parcel.options.qos);
}

// A large payload ends its block, so only the last of a slice can be one.
void MqttOutbound::forward(const DeliveryOptions& options, const Delivery& delivery) {
  const auto& messages = delivery.messages;
  const auto& peer = channel_.peer;
  if (messages[messages.count - 1].payload.size() >= MqttTransport::kLargePayload) {
    auto last = messages;
    if (last.count > 1) forward(options, {{}, {}, last.take(last.count - 1), delivery.initial});
    return forward_each(options, last, delivery.initial);
  }
  if (peer.topic_aliases > 0) return forward_each(options, messages, delivery.initial);

  auto& node = channel_.node;
  const auto& packets = node.encoder.encode(messages, {options, delivery.initial, peer.v5()},
                                            node.loop.wall_millis());
  if (packets.largest > peer.packet_bytes || (options.no_local && packets.has_origins)) {
    return forward_each(options, messages, delivery.initial);
  }
  const auto bytes = packets.bytes.view();
  if (!bytes.empty()) put_text(channel_.transport.extend(bytes.size()), bytes);
  if (packets.repeated && bytes.size() >= kWorthAWrite) channel_.transport.send_now();
}

void MqttOutbound::forward_each(const DeliveryOptions& options, Slice messages, bool initial) {
  while (!messages.empty()) {
    const auto one = messages.take(1);
    const auto parcel = parcel_of(one, options, initial);
    if (is_wanted(parcel)) send(parcel, {}, false);
  }
}

void MqttOutbound::pump() {
  while (channel_.connected() && !saving_) {
    const auto* pending = channel_.session->queue().next();
    if (pending == nullptr || channel_.transport.congested() || !send_next(*pending)) return;
  }
}

// False if it has to wait.
bool MqttOutbound::send_next(const Pending& pending) {
  auto& session = *channel_.session;
  if (Exchange::of(pending).awaited == PacketType::pubcomp) {
    send_release(Exchange::of(pending).id);
  } else {
    if (in_flight_ >= window_of(channel_.peer)) return false;
    const auto parcel = parcel_of(pending);
    const bool wanted = pending.mark != 0 || is_wanted(parcel);
    if (const auto qos = qos_of(parcel); wanted && pending.mark == 0 && qos > 0) {
      if (qos == 2 && channel_.lasting()) {
        save_marks();
        return false;
      }
      mark(pending.number, qos);
    }
    const bool again = pending.mark != 0 && pending.number <= inherited_through_;
    if (!wanted || !send(parcel, Exchange::of(pending), again) || pending.mark == 0) {
      finish(pending);
      return true;
    }
  }
  session.queue().note_sent(pending);
  ++in_flight_;
  return true;
}

void MqttOutbound::mark(std::uint64_t number, Qos qos) {
  while (++last_id_ == 0 || !numbers_.try_emplace(last_id_, number).second) {
  }
  const Exchange exchange{last_id_, qos == 1 ? PacketType::puback : PacketType::pubrec};
  channel_.session->mark(number, exchange.mark());
}

// As many as the window has room for share the wait for the disk.
void MqttOutbound::save_marks() {
  std::vector<std::pair<std::uint64_t, Qos>> chosen;
  const auto room = window_of(channel_.peer) - in_flight_;
  std::size_t seen = 0;
  channel_.session->queue().visit_waiting([&](const Pending& pending) {
    const auto parcel = parcel_of(pending);
    if (pending.mark == 0 && is_wanted(parcel) && qos_of(parcel) > 0) {
      chosen.emplace_back(pending.number, qos_of(parcel));
    }
    return ++seen < room;
  });
  for (const auto& [number, qos] : chosen) mark(number, qos);
  saving_ = true;
  channel_.after_saving([this] {
    saving_ = false;
    pump();
  });
}

void MqttOutbound::finish(const Pending& pending) {
  if (pending.state == Pending::State::sent) --in_flight_;
  if (pending.mark != 0) numbers_.erase(Exchange::of(pending).id);
  channel_.session->acknowledge(pending.number);
}

void MqttOutbound::take(PacketType type, const AckPacket& ack) {
  auto& session = *channel_.session;
  const auto number = numbers_.find(ack.id);
  const auto* pending = number != numbers_.end() ? session.queue().find(number->second) : nullptr;
  if (pending == nullptr) {
    if (type != PacketType::pubrec || is_failure(ack.reason)) return;
    return channel_.send(
        encode_ack(PacketType::pubrel, ack.id, {ReasonCode::packet_id_not_found}, channel_.peer));
  }
  const auto awaited = Exchange::of(*pending).awaited;
  if (type != awaited && (type != PacketType::pubrec || awaited != PacketType::pubcomp)) {
    throw MqttViolation{ReasonCode::protocol_error,
                        fmt::format("packet {} gets an acknowledgement of the wrong kind", ack.id)};
  }
  if (type != PacketType::pubrec || is_failure(ack.reason)) return finish(*pending);

  if (pending->state != Pending::State::sent) ++in_flight_;
  session.queue().note_sent(*pending);
  session.mark(pending->number, Exchange{ack.id, PacketType::pubcomp}.mark());
  channel_.after_saving([this, id = ack.id] { send_release(id); });
}

void MqttOutbound::send_release(PacketId id) {
  put_ack(channel_.extend(kAckBytes), PacketType::pubrel, id);
}

// False if the client takes no packet of that size.
bool MqttOutbound::send(const Parcel& parcel, Exchange exchange, bool again) {
  const auto& message = parcel.message;
  PublishHead head{.name = message.name,
                   .properties = message.properties,
                   .payload_bytes = message.payload.size(),
                   .subscription_id = parcel.options.subscription_id,
                   .flags = parcel.options.retain_flag(message, parcel.initial) |
                            unsigned{exchange.qos()} << 1 | (again ? kDupFlag : 0),
                   .id = exchange.id,
                   .v5 = channel_.peer.v5()};
  if (head.packet_bytes() > channel_.peer.packet_bytes) {
    channel_.warn("misses a message that is past its Maximum Packet Size");
    return false;
  }
  if (channel_.peer.topic_aliases > 0) abbreviate(head);

  auto& transport = channel_.transport;
  if (message.payload.size() < MqttTransport::kLargePayload) {
    put_text(head.put(transport.extend(head.packet_bytes())), message.payload);
    return true;
  }
  std::string start(head.packet_bytes() - message.payload.size(), '\0');
  head.put(start.data());
  const auto key = fmt::format("mqtt {} {}", parcel.source.block->serial(), parcel.source.from);
  transport.send_large(start, message.payload, key);
  return true;
}

// The first topics get the aliases and keep them. Replacing them would cost more than it saves
// where there are many topics.
void MqttOutbound::abbreviate(PublishHead& head) {
  auto brief = head;
  const auto known = aliases_.find(head.name);
  if (known != aliases_.end()) {
    brief.alias = known->second;
    brief.name = {};
  } else if (aliases_.size() < std::min<std::size_t>(channel_.peer.topic_aliases, kMaxAliases)) {
    brief.alias = static_cast<std::uint16_t>(aliases_.size() + 1);
  }
  if (brief.alias == 0 || brief.packet_bytes() > channel_.peer.packet_bytes) return;
  if (known == aliases_.end()) aliases_.emplace(head.name, brief.alias);
  head = brief;
}

}  // namespace blaster::mqtt
