#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "broker/session/common/ports.hpp"
#include "client/wire/frames.hpp"

namespace blaster {

enum class Format : std::uint8_t { json, binary };

// Writes what a node sends for every message: `message` events with the members that the codecs
// give to_event(), and the replies to writes and to `request`s. It makes no Event, and one Reply
// for a slice.
//
// An event is a subscriber's own part and a shared part. The shared parts of the last delivery are
// kept for its other receivers, and what its envelope contributes is kept for the next.
class EventEncoder {
 public:
  // A connection's memory of its last own part.
  struct Label {
    std::string sub;
    bool initial = false;
    bool stale = false;
    std::string bytes;
  };
  // Some of the records in hand, in a row. In JSON, line breaks part them.
  struct Part {
    std::size_t from = 0;
    std::size_t to = 0;
    std::size_t bytes = 0;
  };

  explicit EventEncoder(Format format) : format_{format} {}

  // These take up a record for each message, and return the part that all of them start with.
  std::string_view prepare(const Delivery& delivery, Label& label);
  std::string_view prepare(const Slice& writes, const Reply& first);
  std::string_view prepare(const Body& answer);  // To a `request`. It must have no extras.
  bool repeated() const { return repeated_; }    // Another receiver has had the same delivery.
  // As many records as fit in `most_bytes`, and at least one.
  Part part_from(std::size_t from, std::size_t most_bytes, std::string_view start) const;
  void put(char* at, const Part& part, std::string_view start) const;

  // The two parts of one message's event, for a caller that keeps the shared one itself. The own
  // part starts with the frame's head, if the format has one.
  std::string_view shared_part_of(const Delivery& one, Label& label);
  std::string own_part_of(const Delivery& one, Label& label, std::size_t shared_bytes) const;

 private:
  void update_label(const Delivery& delivery, Label& label) const;
  void encode_label(Label& label) const;
  void encode_envelope();
  void put_json(const Message& message);
  char* put_json_payload(char* at, const Body& body, std::string_view text) const;
  std::string_view as_json_body(std::string_view bytes);
  void put_binary(const Message& message);
  char* put_seq(char* at, Seq seq, unsigned tag) const;
  void begin(frames::Kind kind);
  std::string_view shared_part(std::size_t index) const;

  Format format_;
  frames::Kind kind_{};
  Slice events_;  // The last delivery. Empty if the records in hand are replies.
  bool repeated_ = false;
  std::string log_;
  std::string constant_;  // The envelope's members, then the time.
  std::size_t envelope_bytes_ = 0;
  std::string reply_;
  ByteBuffer converted_;    // A payload that did not arrive in the form that is wanted.
  bool is_base64_ = false;  // It is no text.
  ByteBuffer shared_;
  std::vector<std::size_t> ends_;  // Of the parts in `shared_`.
};

}  // namespace blaster
