#pragma once

// From a client's `publish`, `send` or `enqueue` to a body and its envelope.

#include "broker/log/slice.hpp"

namespace blaster {

// The result borrows from the write, and from `extras`.
Body body_of(const Write& write, ByteBuffer& extras);
// Checks what differs from message to message.
Fault check_write(const Write& write, const Body& body, const Limits& limits);

// Checks the rest. The caller adds the sender and route.
Result<Envelope> make_envelope(const Write& write);
// Whether make_envelope would give this one again.
bool fits_envelope(const Write& write, const Envelope& envelope);

}  // namespace blaster
