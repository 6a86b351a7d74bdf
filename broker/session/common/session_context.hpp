#pragma once

#include "broker/forward/writes.hpp"
#include "broker/session/common/measurements.hpp"

namespace blaster {

class ConnectionTable;
class ClosedSubscriptions;

namespace work {
class QueueProxy;
}

class Presence;
class Requests;
class Sessions;

struct SessionContext : ForwardContext {
  Error stopping() const {
    return {Code::unavailable, self() + " is stopping; use another node, or try again"};
  }
  void count_refusals(Code code, std::int64_t count = 1) {
    counters.errors += count;
    measurements.refusals[code] += count;
  }

  work::QueueProxy* queue_proxy = nullptr;
  Sessions* sessions = nullptr;
  Requests* requests = nullptr;
  Presence* presence = nullptr;
  ClosedSubscriptions* closed_subscriptions = nullptr;
  ConnectionTable* connections = nullptr;  // The simulator has none.
  Measurements measurements;               // Those that clients' connections add to.
  std::size_t partition_turn = 0;          // Shared, so that one-off clients spread their jobs too.
  // One connection at a time gathers its writes here, so an idle one holds no buffers.
  BlockBuilder gathered;
  ByteBuffer headers;
  ByteBuffer extras;
};

}  // namespace blaster
