#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/cluster/ports.hpp"

namespace blaster {

enum class Format : std::uint8_t { json, binary };

// Writes `message` events with the members that the codecs give to_event(), without making an
// Event.
//
// An event is a subscriber's own part and a shared part. The shared part of the last message is
// kept for its other receivers, and what its envelope contributes is kept for the next message.
class EventEncoder {
 public:
  // A connection's memory of its last own part.
  struct Label {
    std::string sub;
    bool initial = false;
    std::string bytes;
  };

  explicit EventEncoder(Format format) : format_{format} {}

  // Returns the size of what append() will add. The message is not an erasure.
  std::size_t prepare(const Delivery& delivery, Label& label);
  void append(std::string& out, const Label& label) const;

 private:
  // A JSON member with a number, which mostly stays the same or goes up by one.
  class NumberMember {
   public:
    explicit NumberMember(std::string_view lead) : text_{lead}, lead_bytes_{lead.size()} {}
    const std::string& text(std::int64_t number);

   private:
    std::string text_;
    std::size_t lead_bytes_;
    std::optional<std::int64_t> number_;
  };

  void encode_label(Label& label) const;
  void encode_topic(const Message& message);
  void encode_envelope();
  void encode_json();
  void encode_binary();

  Format format_;
  EnvelopePtr envelope_;
  std::string log_;
  std::string constant_;
  MessagePtr message_;
  std::string shared_;
  std::size_t topic_bytes_ = 0;
  NumberMember seq_{R"(,"seq":)"};
  NumberMember time_{R"(,"time":)"};
};

}  // namespace blaster
