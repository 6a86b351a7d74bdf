#include "broker/gateway/mqtt/encoder.hpp"

#include "broker/gateway/mqtt/decoder.hpp"

namespace blaster::mqtt {
namespace {

std::string byte_of(auto value) { return std::string(1, static_cast<char>(value)); }
std::string word_of(std::size_t number) { return byte_of(number >> 8) + byte_of(number); }
std::string long_of(std::uint32_t number) { return word_of(number >> 16) + word_of(number); }

std::string text_property(PropertyId id, std::string_view text) {
  return text.empty() ? std::string{} : (byte_of(id) + word_of(text.size())).append(text);
}

std::string assemble(PacketType type, std::string head, std::string_view properties,
                     std::string_view tail, const PeerLimits& peer) {
  if (peer.v5()) binary::put_bytes(head, properties);
  auto packet = byte_of(static_cast<unsigned>(type) << 4 | (type == PacketType::pubrel ? 2 : 0));
  binary::put_bytes(packet, head.append(tail));
  return packet;
}

std::string explained(PacketType type, const std::string& head, std::string_view text,
                      std::string_view tail, const PeerLimits& peer) {
  const bool is_last = type == PacketType::connack || type == PacketType::disconnect;
  if ((peer.wants_problems || is_last) && is_mqtt_text(text)) {
    auto packet = assemble(type, head, text_property(PropertyId::reason_string, text), tail, peer);
    if (packet.size() <= peer.packet_bytes) return packet;
  }
  return assemble(type, head, {}, tail, peer);
}

// Version 3's return codes.
std::optional<int> return_code_of(ReasonCode code) {
  switch (code) {
    case ReasonCode::unsupported_version:
      return 1;
    case ReasonCode::client_id_not_valid:
      return 2;
    case ReasonCode::server_unavailable:
    case ReasonCode::quota_exceeded:
      return 3;
    case ReasonCode::bad_user_or_password:
      return 4;
    case ReasonCode::not_authorized:
      return 5;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::string encode_connack(const Welcome& welcome, const PeerLimits& peer) {
  const bool present = welcome.session_present && peer.version != MqttVersion::v31;
  const auto head = byte_of(present) + byte_of(0);
  auto limits = byte_of(PropertyId::receive_maximum) + word_of(welcome.receive_maximum);
  limits += byte_of(PropertyId::topic_alias_maximum) + word_of(welcome.topic_aliases);
  limits += byte_of(PropertyId::maximum_packet_size) + long_of(welcome.packet_bytes);
  auto required = text_property(PropertyId::assigned_client_id, welcome.assigned_id);
  if (welcome.expiry_refused) required += byte_of(PropertyId::session_expiry) + long_of(0);
  auto packet = assemble(PacketType::connack, head, limits + required, {}, peer);
  if (packet.size() <= peer.packet_bytes) return packet;
  return assemble(PacketType::connack, head, required, {}, peer);
}

std::string encode_refusal(const MqttOutcome& outcome, const PeerLimits& peer) {
  const auto code = peer.v5() ? static_cast<int>(outcome.code) : return_code_of(outcome.code);
  if (!code) return {};
  return explained(PacketType::connack, byte_of(0) + byte_of(*code), outcome.text, {}, peer);
}

std::string encode_disconnect(const MqttOutcome& outcome, const PeerLimits& peer) {
  if (!peer.v5()) return {};
  return explained(PacketType::disconnect, byte_of(outcome.code), outcome.text, {}, peer);
}

std::string encode_ack(PacketType type, PacketId id, const MqttOutcome& outcome,
                       const PeerLimits& peer) {
  const auto reason = peer.v5() ? byte_of(outcome.code) : "";
  return explained(type, word_of(id) + reason, outcome.text, {}, peer);
}

std::string encode_suback(PacketType type, PacketId id, std::span<const ReasonCode> codes,
                          std::string_view text, const PeerLimits& peer) {
  std::string tail;
  for (const auto code : codes) {
    if (peer.v5()) {
      tail += byte_of(code);
    } else if (type == PacketType::suback) {
      tail += byte_of(is_failure(code) ? ReasonCode::unspecified_error : code);
    }
  }
  return explained(type, word_of(id), text, tail, peer);
}

}  // namespace blaster::mqtt
