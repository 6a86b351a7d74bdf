#pragma once

// Writes what a server sends, but for messages: see publish_encoder.hpp.

#include <span>

#include "broker/gateway/mqtt/packets.hpp"
#include "client/wire/binary.hpp"

namespace blaster::mqtt {

// These write into memory that has room, and return where they end.
inline char* put_word(char* at, std::size_t number) {
  *at++ = static_cast<char>(number >> 8);
  *at++ = static_cast<char>(number);
  return at;
}
inline char* put_long(char* at, std::uint32_t number) {
  return put_word(put_word(at, number >> 16), number);
}
inline char* put_string(char* at, std::string_view text) {
  return put_text(put_word(at, text.size()), text);
}
inline char* put_id(char* at, PropertyId id) {
  *at = static_cast<char>(id);
  return at + 1;
}
inline char* put_fixed_header(char* at, PacketType type, unsigned flags, std::size_t body_bytes) {
  *at = static_cast<char>(static_cast<unsigned>(type) << 4 | flags);
  return binary::put_varint(at + 1, body_bytes);
}
// Of something that starts with its length.
constexpr std::size_t with_length(std::size_t bytes) { return binary::varint_bytes(bytes) + bytes; }

// What a CONNACK tells a client that is let in.
struct Welcome {
  bool session_present = false;
  bool expiry_refused = false;  // The session ends with the connection.
  std::string_view assigned_id;
  std::uint32_t packet_bytes = 0;
  std::uint16_t receive_maximum = 0;
  std::uint16_t topic_aliases = 0;
};

// Each leaves out the reason's text where the client's version or limits have no room for it.
std::string encode_connack(const Welcome& welcome, const PeerLimits& peer);
// Empty where the client's version has no words for it, and the connection is just closed.
std::string encode_refusal(const MqttOutcome& outcome, const PeerLimits& peer);
std::string encode_disconnect(const MqttOutcome& outcome, const PeerLimits& peer);
// PUBACK, PUBREC, PUBREL and PUBCOMP.
std::string encode_ack(PacketType type, PacketId id, const MqttOutcome& outcome,
                       const PeerLimits& peer);
// The same for a success, in every version.
constexpr std::size_t kAckBytes = 4;
inline char* put_ack(char* at, PacketType type, PacketId id) {
  return put_word(put_fixed_header(at, type, type == PacketType::pubrel ? 2 : 0, 2), id);
}
// SUBACK and UNSUBACK.
std::string encode_suback(PacketType type, PacketId id, std::span<const ReasonCode> codes,
                          std::string_view text, const PeerLimits& peer);

constexpr std::string_view kPingResponse{"\xd0\x00", 2};

}  // namespace blaster::mqtt
