#pragma once

// From a client's `publish`, `send` or `enqueue` to a message in an envelope.

#include "broker/log/message.hpp"
#include "client/wire/request.hpp"
#include "config/limits.hpp"

namespace blaster {

// Checks what differs from message to message.
Fault check_write(const Request& request, const Limits& limits);

// Whether check_write would pass each of them in a publish that it has passed.
bool passes_checks(const Burst& burst, const Limits& limits);
// Gives the request the topic and payload of an item.
void fill_in(Request& request, const Burst& burst, std::size_t index);

// Checks the rest. The caller adds the partition, sender and route.
Result<Envelope> make_envelope(const Request& request, const Limits& limits);
// Whether make_envelope would give this one again, given the same `to`.
bool fits_envelope(const Request& request, const Envelope& envelope);

std::int32_t priority_of(const Request& request);
// Moves the payload out of the request.
std::shared_ptr<Message> take_message(Request& request, const EnvelopePtr& envelope);

}  // namespace blaster
