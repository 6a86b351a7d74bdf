#pragma once

#include <array>

#include "broker/gateway/mqtt/messages.hpp"
#include "broker/log/slice.hpp"

namespace blaster::mqtt {

// What a subscription does to the messages that it delivers. It is stored as its feeds' label.
struct DeliveryOptions {
  std::uint32_t subscription_id = 0;
  Qos qos = 0;
  bool no_local = false;
  bool retain_as_published = false;
  bool hides_dollar = false;  // Its filter starts with a wildcard.

  static DeliveryOptions of(std::string_view label);
  std::string label() const;
  bool operator==(const DeliveryOptions&) const = default;

  // Apart from expiry and No Local. An empty value is none, to MQTT.
  bool passes(const OutgoingMessage& message, bool initial) const {
    return !message.nameless && !(hides_dollar && message.name.front() == '$') &&
           !(initial && message.payload.empty());
  }
  unsigned retain_flag(const OutgoingMessage& message, bool initial) const {
    return initial || (retain_as_published && message.retained) ? kRetainFlag : 0;
  }
};

// All of a PUBLISH but its payload.
struct PublishHead {
  std::string_view name;
  std::string_view properties;
  std::size_t payload_bytes = 0;
  std::uint32_t subscription_id = 0;
  unsigned flags = 0;
  PacketId id = 0;
  std::uint16_t alias = 0;
  bool v5 = false;

  std::size_t packet_bytes() const;  // With the payload.
  char* put(char* at) const;

 private:
  std::size_t property_bytes() const;
  std::size_t body_bytes() const;
};

// Encodes slices at QoS 0. All receivers of live messages get them one after another, so keeping
// the last few encodings is enough to make each once.
class PublishEncoder {
 public:
  struct Form {
    DeliveryOptions options;
    bool initial = false;
    bool v5 = false;

    bool operator==(const Form&) const = default;
  };
  struct Packets {
    ByteBuffer bytes;
    std::size_t largest = 0;
    bool has_origins = false;
    bool repeated = false;  // Another receiver has had them.
  };

  explicit PublishEncoder(MessageTranslator& translator) : translator_{translator} {}

  // The result is good until the next call.
  const Packets& encode(const Slice& messages, const Form& form, std::int64_t wall_millis);

 private:
  struct Subject {
    std::uint64_t block = 0;
    std::uint32_t from = 0;
    std::uint32_t count = 0;
    EnvelopePtr envelope;
    std::int64_t taken = 0;
    std::int64_t wall_millis = 0;
    Form form;

    bool operator==(const Subject&) const = default;
  };

  struct Recent {
    Subject subject;
    Packets packets;
  };

  void fill(Packets& packets, const Slice& messages, const Subject& subject);

  MessageTranslator& translator_;
  std::array<Recent, 4> recent_;
  std::size_t oldest_ = 0;
};

}  // namespace blaster::mqtt
