#pragma once

// The commands that go where their receipts say: `done`, `fail` and `extend`.

#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// Points a `done`, `fail` or `extend` at the master of its first receipt, if the user has the right
// to all its receipts. Those of other masters are moved into a command for each, which it returns.
Result<std::vector<Command>> split_by_receipts(const QueueProxyContext& context, Command& command);

// Sends a `done`, `fail` or `extend` to the partition that split_by_receipts() has set.
void send_to_lease(const QueueProxyContext& context, Command&& command, Responder respond);

}  // namespace blaster::work
