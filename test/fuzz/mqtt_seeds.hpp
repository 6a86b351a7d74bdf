#pragma once

#include "test/support/mqtt_packets.hpp"

namespace blaster::test {

// A lasting session with a will, which sends each kind of packet and property.
inline std::string mqtt_conversation(bool v5) {
  const auto only_5 = [v5](const std::string& properties) {
    std::string sized;
    if (v5) binary::put_bytes(sized, properties);
    return sized;
  };
  const auto none = only_5("");
  const auto seconds = mqtt_word(0) + mqtt_word(5);
  const auto of_message = "\x01\x01\x02" + seconds + "\x03" + mqtt_text("text/plain") + "\x08" +
                          mqtt_text("r") + "\x09" + mqtt_text("c") + '\x26' + mqtt_text("k") +
                          mqtt_text("v");
  const auto will = only_5(of_message + "\x18" + seconds) + mqtt_text("A/w") + mqtt_text("gone");
  const auto limits = '\x21' + mqtt_word(2) + '\x22' + mqtt_word(1) + '\x27' + mqtt_word(0) +
                      mqtt_word(200) + "\x11" + seconds;
  return mqtt_connect(0xcc, mqtt_text("id") + will + mqtt_text("joe") + mqtt_text("word"),
                      only_5(limits)) +
         mqtt_subscribe("#", 2, only_5("\x0b\x07")) + mqtt_subscribe("$share/g/A/+", 1, none) +
         mqtt_subscribe("+/t", v5 ? 0x1c : 0, none) +
         mqtt_publish(0x05, "A/t", 1, "retained", only_5(of_message + '\x23' + mqtt_word(1))) +
         mqtt_publish(0x02, "B/t", 2, "forwarded", none) + mqtt_publish(0, "$t", 0, "plain", none) +
         mqtt_ack(6, 1) + mqtt_publish(0x01, "A/t", 0, "", none) + mqtt_packet(0xc0, "") +
         mqtt_ack(5, 1) + mqtt_ack(7, 1) + mqtt_ack(4, 2) +
         mqtt_packet(0xa2, mqtt_word(3) + none + mqtt_text("+/t")) +
         mqtt_packet(0xe0, v5 ? "\x04" + only_5("\x11" + seconds) : "");
}

}  // namespace blaster::test
