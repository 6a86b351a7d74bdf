#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "broker/session/ports.hpp"

namespace blaster {

enum class Format : std::uint8_t { json, binary };

// Writes `message` events with the members that the codecs give to_event(), without making an
// Event.
//
// An event is a subscriber's own part and a shared part. The shared parts of the last delivery are
// kept for its other receivers, and what its envelope contributes is kept for the next message.
class EventEncoder {
 public:
  // A connection's memory of its last own part.
  struct Label {
    std::string sub;
    bool initial = false;
    std::string bytes;
  };

  // Some of a delivery's events, in a row. In JSON, line breaks part them.
  struct Part {
    std::size_t from = 0;
    std::size_t to = 0;
    std::size_t bytes = 0;
  };

  explicit EventEncoder(Format format) : format_{format} {}

  // Returns how many events the delivery has. The message is not an erasure.
  std::size_t prepare(const Delivery& delivery, Label& label);
  // As many events as fit in `most_bytes`, and at least one.
  Part part_from(std::size_t from, std::size_t most_bytes, const Label& label) const;
  void append(std::string& out, const Part& part, const Label& label) const;

 private:
  void encode_label(Label& label) const;
  void take_up(const Delivery& delivery);
  void encode_topic(const std::string& topic);
  void encode_envelope();
  void encode_stamp();
  char* put_json(std::string_view payload, Seq seq);
  char* put_binary(std::string_view payload, Seq seq);
  char* room_for(std::size_t payload_bytes);
  std::string_view shared_part(std::size_t index) const;

  Format format_;
  std::string log_;
  MessagePtr message_;
  // The pieces of a shared part that mostly stay the same from one event to the next.
  std::string topic_;
  std::string constant_;  // The envelope's members, then the time and the like.
  std::size_t envelope_bytes_ = 0;
  std::string escaped_;
  std::string shared_;             // With room to spare behind the parts.
  std::vector<std::size_t> ends_;  // Of the parts in `shared_`.
};

}  // namespace blaster
