#pragma once

// An MQTT message as a write, and a message of any origin as MQTT sees it.
//
// QoS 1 and 2 are `persistent`, and so is a retained message, or an older value could come back in
// its place after a restart. User properties are headers, and the expiry is `ttl`. What has no
// native field travels in Extras::opaque, which most messages leave empty.
//
// A native `request` has the response topic `$reply/` and its `replyTo`. A publish to such a topic
// is the `reply`.

#include "broker/gateway/mqtt/packets.hpp"
#include "broker/gateway/mqtt/topic_names.hpp"
#include "broker/log/message.hpp"

namespace blaster {
class MessageAges;
}

namespace blaster::mqtt {

// Stands for a session in the messages that it must not get back. 0 is nobody.
using Origin = std::uint64_t;

struct OutgoingMessage {
  std::string_view name;
  std::string_view properties;
  std::string_view payload;
  Origin origin = 0;
  Qos qos = 0;
  bool retained = false;  // As it was published.
  bool expired = false;
  bool nameless = false;  // No MQTT topic means its topic.
};

// Each result borrows from the translator until the next call of that function.
class MessageTranslator {
 public:
  TopicNames names;
  MessageAges* ages = nullptr;  // Needed by to_mqtt().

  Write to_write(const PublishPacket& packet, Origin origin);
  static void make_reply_if_one(Write& publish);
  // Properties are left out unless they are wanted.
  OutgoingMessage to_mqtt(const Message& message, bool with_properties);

 private:
  std::string_view name_of(const Message& message);
  std::string_view properties_of(const Extras& extras, std::string_view own, std::int64_t age);
  std::string_view response_properties(const WriteId& ticket);

  ByteBuffer response_;
  ByteBuffer headers_;
  ByteBuffer opaque_;
  ByteBuffer name_;
  ByteBuffer properties_;
  ByteBuffer payload_;
};

}  // namespace blaster::mqtt
