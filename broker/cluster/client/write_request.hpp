#pragma once

// From a client's `publish`, `send` or `enqueue` to a message in an envelope.

#include "broker/domain/message.hpp"
#include "client/wire/request.hpp"
#include "config/limits.hpp"

namespace blaster {

// Checks what differs from message to message.
Fault check_write(const Request& request, const Limits& limits);

// Checks the rest. The caller adds the partition, sender and route.
Result<Envelope> make_envelope(const Request& request, const Limits& limits);
// Whether make_envelope would give this one again, given the same `to`.
bool fits_envelope(const Request& request, const Envelope& envelope);

// Moves the payload out of the request.
std::shared_ptr<Message> take_message(Request& request, const EnvelopePtr& envelope);

}  // namespace blaster
