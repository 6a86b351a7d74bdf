#pragma once

// Reads what a client sends. Everything here throws MqttViolation at a breach of the specification.

#include <absl/functional/function_ref.h>

#include "broker/gateway/mqtt/packets.hpp"

namespace blaster::mqtt {

struct FixedHeader {
  std::uint8_t first = 0;
  std::uint8_t bytes = 0;  // Its own.
  std::uint32_t body_bytes = 0;

  PacketType type() const { return static_cast<PacketType>(first >> 4); }
  std::size_t packet_bytes() const { return std::size_t{bytes} + body_bytes; }
};

// Empty while it is incomplete. It checks the flags too.
std::optional<FixedHeader> read_fixed_header(std::string_view bytes, MqttVersion version);

// `peer` is filled in as far as the packet is sound, so that a refusal can be in the right form.
ConnectPacket read_connect(std::string_view body, PeerLimits& peer);
PublishPacket read_publish(std::uint8_t first, std::string_view body, MqttVersion version);
AckPacket read_ack(PacketType type, std::string_view body, MqttVersion version);
SubscribePacket read_subscribe(PacketType type, std::string_view body, MqttVersion version);
DisconnectPacket read_disconnect(std::string_view body, MqttVersion version);

struct MqttProperty {
  PropertyId id{};
  std::uint32_t number = 0;
  std::string_view text;   // Also binary data, and the name of a user property.
  std::string_view value;  // Of a user property.
  std::string_view whole;  // As it was sent.
};

// For properties that one of the functions above has checked.
void for_each_property(std::string_view properties,
                       absl::FunctionRef<void(const MqttProperty&)> visit);

// UTF-8 of a length that fits, without control characters and non-characters. A receiver may hang
// up at those, so one publisher could otherwise cut off every subscriber.
bool is_mqtt_text(std::string_view text);
// The same, not empty, and without wildcards.
bool is_topic_name(std::string_view text);

}  // namespace blaster::mqtt
