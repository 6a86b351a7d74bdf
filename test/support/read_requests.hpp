#pragma once

#include <string>

#include "client/wire/frames.hpp"
#include "client/wire/json_string.hpp"
#include "client/wire/request_reader.hpp"
#include "client/wire/write_scanner.hpp"

namespace blaster::test {

enum class Syntax { json, frames };

// Reads a client's message as a node does, or without the scanner. `on_write` gets what the scanner
// takes, and `on_request` the fault and the request for everything else.
void read_requests(std::string_view message, Syntax syntax, bool with_scanner, auto on_write,
                   auto on_request) {
  static RequestReader reader;
  static WriteScanner scanner;
  const bool json = syntax == Syntax::json;
  while (!message.empty()) {
    const Write* write = nullptr;
    if (with_scanner) write = json ? scanner.scan_json(message) : scanner.scan_frame(message);
    if (write != nullptr) {
      on_write(*write);
    } else {
      const auto fault = json ? reader.read_json(message) : reader.read_frame(message);
      on_request(fault, reader.request());
    }
  }
}

// Throws if a request is refused.
inline std::string as_frames(std::string_view json_requests) {
  std::string bytes;
  for (RequestReader reader; !json_requests.empty();) {
    if (const auto fault = reader.read_json(json_requests))
      throw std::invalid_argument{fault->message};
    frames::append(bytes, reader.request());
  }
  return bytes;
}

inline std::string describe(const Write& write) {
  ByteBuffer payload;
  write.escaped ? json::unescape(payload, write.payload) : payload.append(write.payload);
  std::string text{name_of(write.op)};
  const auto& extras = write.extras;
  for (const auto part : {write.id, write.domain, write.topic, write.to, write.dedupe,
                          payload.view(), extras.content_type, extras.headers, extras.meta}) {
    binary::put_bytes(text, part);
  }
  using Number = std::optional<std::int64_t>;
  for (const auto number : {write.priority, write.wait, extras.ttl, extras.delay,
                            extras.max_attempts, Number{write.persistent}, Number{write.retain}}) {
    text += number ? ' ' + std::to_string(*number) : " none";
  }
  return text;
}

// Each request, or why it was refused. The scanner must make no difference to this.
inline Names requests_in(std::string_view message, Syntax syntax, bool with_scanner) {
  Names found;
  ByteBuffer headers;
  read_requests(
      message, syntax, with_scanner, [&](const Write& write) { found.push_back(describe(write)); },
      [&](const Fault& fault, const Request& request) {
        if (fault) return found.push_back(fault->message);
        found.push_back(is_message(request.op) ? describe(write_of(request, headers))
                                               : binary::encode(request));
      });
  return found;
}

}  // namespace blaster::test
