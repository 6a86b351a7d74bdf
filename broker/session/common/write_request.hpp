#pragma once

// From a client's `publish`, `send` or `enqueue` to a body and its envelope.

#include "broker/log/slice.hpp"

namespace blaster {

// The result borrows from the write, and from `extras`.
Body body_of(const Write& write, ByteBuffer& extras);
// Escapes can make a payload six times as long, which stores and links are not sized for.
inline void unescape_if_long(Body& body, ByteBuffer& decoded, const Limits& limits) {
  if (body.payload.size() <= limits.message_bytes) return;
  body.payload = body.data(decoded);
  body.escaped = false;
}
// Checks what differs from message to message.
Fault check_write(const Write& write, const Body& body, const Limits& limits);

// Checks the rest. The caller adds the sender and route.
Result<Envelope> make_envelope(const Write& write);
// Whether make_envelope would give this one again.
bool fits_envelope(const Write& write, const Envelope& envelope);

}  // namespace blaster
