#pragma once

// The packets of an MQTT client. For version 5, `properties` start with their length.

#include "client/wire/binary.hpp"

namespace blaster::test {

inline std::string mqtt_word(std::size_t number) {
  return {static_cast<char>(number >> 8), static_cast<char>(number)};
}

inline std::string mqtt_text(std::string_view text) { return mqtt_word(text.size()).append(text); }

inline std::string mqtt_packet(unsigned first, std::string_view body) {
  std::string packet(1, static_cast<char>(first));
  binary::put_bytes(packet, body);
  return packet;
}

// `rest` starts with the client id.
inline std::string mqtt_connect(unsigned flags, const std::string& rest,
                                const std::string& properties = {}) {
  const std::string version_and_flags{properties.empty() ? '\4' : '\5', static_cast<char>(flags)};
  return mqtt_packet(0x10,
                     mqtt_text("MQTT") + version_and_flags + mqtt_word(0) + properties + rest);
}

inline std::string mqtt_publish(unsigned flags, std::string_view topic, std::size_t id,
                                const std::string& payload, const std::string& properties = {}) {
  return mqtt_packet(0x30 | flags,
                     mqtt_text(topic) + (id != 0 ? mqtt_word(id) : "") + properties + payload);
}

inline std::string mqtt_subscribe(std::string_view filter, unsigned options,
                                  const std::string& properties = {}) {
  return mqtt_packet(0x82,
                     mqtt_word(1) + properties + mqtt_text(filter) + static_cast<char>(options));
}

// PUBACK, PUBREC, PUBREL and PUBCOMP are the types 4 to 7.
inline std::string mqtt_ack(unsigned type, std::size_t id) {
  return mqtt_packet(type << 4 | (type == 6 ? 2 : 0), mqtt_word(id));
}

}  // namespace blaster::test
