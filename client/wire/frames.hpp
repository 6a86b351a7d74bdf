#pragma once

// The `blaster.bin` subprotocol. Nodes read requests with RequestReader.
//
// A binary WebSocket message holds one or more frames. A frame is a kind byte, the length of its
// body as a varint, and the body: a Request, Reply or Event in the form of binary.hpp.
//
// A body's fields may come in any order, so a node can encode a message once, as an Event with an
// empty `sub`, and make each subscriber's frame with
//
//   append_head(out, Kind::event, own.size() + shared.size());
//   out += own;     // binary::encode of an Event that has only `sub` (and `initial`, say) set
//   out += shared;

#include <cstdint>
#include <string>
#include <string_view>

#include "client/wire/binary.hpp"
#include "client/wire/json.hpp"

namespace blaster::frames {

constexpr std::string_view kSubprotocol = "blaster.bin";

enum class Kind : std::uint8_t { request = 1, reply = 2, event = 3 };

struct Frame {
  Kind kind{};
  std::string_view body;
};

// Takes one frame off the front. If it is cut short, takes all and returns nothing.
std::optional<Frame> take(std::string_view& frames);

void append_head(std::string& out, Kind kind, std::size_t body_bytes);
// The same into memory that has room for it. Returns where it ends.
inline char* put_head(char* at, Kind kind, std::size_t body_bytes) {
  *at = static_cast<char>(kind);
  return binary::put_varint(at + 1, body_bytes);
}
constexpr std::size_t head_bytes(std::size_t body_bytes) {
  return 1 + binary::varint_bytes(body_bytes);
}

// Each adds a whole frame. Members that are for nodes only are left out of replies and events.
void append(std::string& out, const Request& request);
void append(std::string& out, const Reply& reply);
void append(std::string& out, const Event& event);

// The frame of a request whose fields are those of `record`, which must use Request's tags.
void append_request(std::string& out, const auto& record) {
  out.push_back(static_cast<char>(Kind::request));
  binary::detail::put_sized(out, [&] { binary::encode(out, record); });
}

// Takes one frame off the front of a node's binary message.
Result<Incoming> read_incoming(std::string_view& frames);

}  // namespace blaster::frames
