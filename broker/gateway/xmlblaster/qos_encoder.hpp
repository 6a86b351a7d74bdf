#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/gateway/xmlblaster/qos_extension.hpp"
#include "broker/log/slice.hpp"

namespace blaster {
class MessageAges;
}

namespace blaster::xmlblaster {

constexpr std::int64_t kNanosPerMilli = 1'000'000;

// An rcvTimestamp. `seq` puts the messages of one millisecond in order.
constexpr std::int64_t nanos_of(std::int64_t millis, Seq seq) {
  constexpr std::uint64_t kPerMilli = kNanosPerMilli;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(millis) * kPerMilli +
                                   seq % kPerMilli);
}

// A clientProperty element. Its value goes in base64 unless every client would read it unchanged.
void append_property(std::string& out, const PropertyForm& form, std::string_view value);

// Writes messages as xmlBlaster's key and qos. It remembers what it made of the last envelope and
// extras, as the next message mostly has the same. What it returns is valid until its next call.
class QosEncoder {
 public:
  QosEncoder(MessageAges& ages, std::string node) : ages_{ages}, node_{std::move(node)} {}

  // For a message from another gateway, only `sender` and `life_time` are set.
  const QosExtension& extension(const Message& message);
  // Milliseconds; empty if it lives for ever.
  std::optional<std::int64_t> remaining_life(const Message& message);

  const std::string& key(const Message& message);
  const std::string& qos(const Message& message);  // As `get` gives it.
  // `own_qos` holds the elements that concern one receiver.
  void append_update(std::string& body, const Message& message, std::string_view own_qos);
  // The same up to the content, which the caller has in another form.
  void append_update_head(std::string& body, const Message& message, std::string_view own_qos,
                          std::size_t content_bytes);

 private:
  void learn(const Message& message);
  void learn_extension(const Envelope& envelope, const Extras& extras);
  void learn_key(const Envelope& envelope, const Extras& extras);
  void learn_qos(const Envelope& envelope, const Extras& extras);
  void write_qos(const Message& message, std::string_view own_qos, std::size_t shortest_route);
  void append_route(std::int64_t nanos, std::size_t shortest);

  MessageAges& ages_;
  std::string node_;

  EnvelopePtr envelope_;
  std::string extras_;
  ByteBuffer unescaped_;
  QosExtension extension_;
  std::string key_rest_;  // What follows the oid.
  std::string qos_start_;

  std::string key_;
  std::string qos_;
};

}  // namespace blaster::xmlblaster
