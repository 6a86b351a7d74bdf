#pragma once

// The frames of the SOCKET protocol. They are read leniently, as the C client cuts its last unit
// short, and written whole.

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "broker/gateway/xmlblaster/error.hpp"

namespace blaster::xmlblaster {

// The bytes are not the protocol, so the connection cannot go on.
class BrokenStream : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Frame {
  enum class Type : char { invocation = 'I', reply = 'R', exception = 'E' };

  Type type{};
  std::string_view id;
  std::string_view method;
  std::string_view secret;
  std::string_view body;
  bool oversized = false;  // It passed the reader's limit, and has lost its body.
};

constexpr std::string_view kStateOk = "<qos><state id='OK'/></qos>";

struct MsgUnit {
  std::string_view qos;
  std::string_view key;
  std::string_view content;
};

// Takes a unit off the front of a frame's body; an empty body gives an empty one. Throws
// BrokenStream.
MsgUnit take_unit(std::string_view& body);

void append_unit(std::string& body, const MsgUnit& unit);
// All of a unit but its content.
void append_unit_head(std::string& body, std::string_view qos, std::string_view key,
                      std::size_t content_bytes);
std::string qos_unit(std::string_view qos);
std::string exception_unit(const XmlBlasterError& refusal);
// `following` further bytes of its body are sent apart.
void append_frame(std::string& out, const Frame& frame, std::size_t following = 0);

// Cuts a byte stream into frames. It holds no more than one frame and what was last fed.
class FrameReader {
 public:
  // Ends the life of the frames that peek() has returned.
  void feed(std::string_view bytes);

  // The next frame, if it is all here. One longer than `limit` is returned as soon as its head has
  // come, and the rest is thrown away as it arrives. Throws BrokenStream.
  std::optional<Frame> peek(std::size_t limit);
  void pop();  // After peek() has returned a frame.

  std::size_t buffered() const { return buffer_.size() - start_; }

 private:
  std::string buffer_;
  std::size_t start_ = 0;
  std::size_t peeked_ = 0;   // The length of the frame at `start_`.
  std::size_t to_skip_ = 0;  // What has yet to arrive of an oversized frame.
};

}  // namespace blaster::xmlblaster
