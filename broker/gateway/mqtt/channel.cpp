#include "broker/gateway/mqtt/channel.hpp"

#include <fmt/core.h>

#include "broker/gateway/mqtt/encoder.hpp"
#include "client/wire/text.hpp"

namespace blaster::mqtt {

char* MqttChannel::extend(std::size_t size) {
  if (transport.congested()) unread_bytes_ += static_cast<std::uint32_t>(size);
  return transport.extend(size);
}

void MqttChannel::send(std::string_view packet) {
  if (packet.size() <= peer.packet_bytes) return void(put_text(extend(packet.size()), packet));
  fail({ReasonCode::packet_too_large,
        fmt::format("an answer has {} bytes; raise the Maximum Packet Size", packet.size())});
}

void MqttChannel::drained() {
  if (stalled()) wake.soon();
  unread_bytes_ = 0;
}

void MqttChannel::fail(const MqttOutcome& outcome) {
  if (stage == Stage::closed) return;
  const auto packet =
      connected() ? encode_disconnect(outcome, peer) : encode_refusal(outcome, peer);
  if (!packet.empty() && packet.size() <= peer.packet_bytes) send(packet);
  // Version 3 cannot be told, so the log is all that its owner has to go by.
  const bool routine = outcome.code == ReasonCode::server_shutting_down;
  if (!peer.v5() && !routine) warn("is disconnected: " + outcome.text);
  close();
}

void MqttChannel::close() {
  stage = Stage::closed;
  transport.close();
}

void MqttChannel::warn(std::string_view text) const {
  const auto who =
      session != nullptr ? fmt::format("the MQTT client '{}'", session->name()) : "an MQTT client";
  transport.warn(printable(fmt::format("{} {}", who, text)));
}

}  // namespace blaster::mqtt
