#pragma once

// Commands that concern more than one master, or one that has first to be found.

#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// Sets the command's partition to that of its `job`, if it names one.
Fault find_partition(const QueueProxyContext& context, Command& command);

// Sends a command where it belongs: to the partition of its `job`, to all partitions with their
// replies merged if it is about a whole queue, or else to partition 0. Not for `pull` or receipts.
void scatter(const QueueProxyContext& context, Command&& command, Responder respond);

// Whether a `delete` or `buckets` has to wait for check_empty(), so that it cannot succeed only in
// part.
bool needs_empty_check(const QueueProxyContext& context, const Request& request);
// Answers with the reason, if any, why not all partitions of the queue can take the command.
void check_empty(const QueueProxyContext& context, const Command& command, Responder respond);

}  // namespace blaster::work
