#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "client/wire/binary.hpp"
#include "client/wire/byte_buffer.hpp"
#include "client/wire/request.hpp"

namespace blaster {

// A message's fields that most messages leave out. It borrows its text.
struct Extras {
  std::string_view content_type;
  std::string_view headers;  // The items of a list of Header, in the binary form.
  std::string_view meta;
  std::optional<std::int64_t> ttl;
  std::optional<std::int64_t> delay;
  std::optional<std::int64_t> max_attempts;
  std::optional<std::int64_t> at;
  std::string_view key;
  std::string_view unique;
  std::string_view opaque;  // Only the gateway that wrote it reads it.
};

// Appends an item to Extras::headers.
void pack_header(ByteBuffer& out, std::string_view name, std::string_view value);

// Calls `visit` with each name and value. Throws binary::Malformed.
void for_each_header(std::string_view packed, auto&& visit) {
  for (binary::Input items{packed}; !items.empty();) {
    std::array<std::string_view, 2> parts;
    for (binary::Input item{items.bytes()}; !item.empty();) {
      const auto head = item.varint();
      auto& part = parts[head == binary::sized_head(2) ? 1 : 0];
      if ((head != binary::sized_head(1) && head != binary::sized_head(2)) || part.data()) {
        throw binary::Malformed{"a header is not a name and a value"};
      }
      part = item.bytes();
    }
    visit(parts[0], parts[1]);
  }
}

// A `publish`, `send` or `enqueue`, or a `request` or `reply`. It borrows its text, mostly from the
// bytes that a client sent.
struct Write {
  Op op{};
  std::string_view id;  // As in Request.
  std::string_view domain;
  std::string_view topic;  // For `enqueue`: the queue.
  std::string_view to;
  std::string_view dedupe;
  std::string_view payload;
  bool escaped = false;  // The payload is still the body of a JSON string, and a valid one.
  std::optional<bool> persistent;
  std::optional<bool> retain;
  bool latest = false;
  bool ephemeral = false;
  bool erases = false;  // See Envelope.
  std::optional<std::int64_t> priority;
  std::optional<std::int64_t> wait;
  Extras extras;
  const TopicOptions* options = nullptr;
};

constexpr bool is_write(Op op) { return op == Op::publish || op == Op::send || op == Op::enqueue; }
// A node takes it as a Write.
constexpr bool is_message(Op op) { return is_write(op) || op == Op::request || op == Op::reply; }

// The result borrows from both arguments.
Write write_of(const Request& request, ByteBuffer& headers);

}  // namespace blaster
