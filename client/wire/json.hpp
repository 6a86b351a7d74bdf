#pragma once

// The JSON form of the protocol. Nodes read requests with RequestReader.
//
// Every `append` adds one object, on one line and without a line break. Text that is not UTF-8 is
// written with U+FFFD for the bad bytes, so the result is always fit for a WebSocket text message.

#include <string>
#include <string_view>
#include <variant>

#include "client/wire/reply.hpp"
#include "client/wire/request.hpp"

namespace blaster {

// What a node sends.
using Incoming = std::variant<Reply, Event>;

namespace json {

void append(std::string& out, const Request& request);
void append(std::string& out, const Event& event);
void append(std::string& out, const Reply& reply);  // Without "id" if that is empty.
void append(std::string& out, const Job& job);

// Takes one object, and the white space around it, off the front of a node's text message. Members
// that it does not know are skipped, as a newer node may send more.
Result<Incoming> read_incoming(std::string_view& text);

// Pieces, for a node that writes a message once and sends it to many.
void append_string(std::string& out, std::string_view text);    // With its quotes.
void append_payload(std::string& out, std::string_view bytes);  // `"data":"…"` or `"data64":"…"`.
void append_number(std::string& out, std::int64_t number);
void append_names(std::string& out, const Names& names);        // An array.
void append_headers(std::string& out, const Headers& headers);  // An object.

}  // namespace json
}  // namespace blaster
