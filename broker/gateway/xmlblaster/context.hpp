#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "broker/gateway/xmlblaster/dead_letters.hpp"
#include "broker/gateway/xmlblaster/filter_thread.hpp"
#include "broker/gateway/xmlblaster/session_store.hpp"
#include "broker/net/shared_output.hpp"
#include "broker/net/turn_share.hpp"

namespace blaster::xmlblaster {

// What all the gateway's sessions and connections share.
class SocketContext {
 public:
  SocketContext(Loop& loop, Broker& broker, SharedOutput& shared_output)
      : loop{loop},
        broker{broker},
        shared_output{shared_output},
        node{broker.config().node_id},
        qos_encoder{loop, node},
        store{loop, broker},
        dead_letters{loop, broker, qos_encoder} {}

  const Limits& limits() const { return broker.config().limits; }

  // The time since 1970, never the same twice.
  std::int64_t next_nanos() {
    return last_nanos_ = std::max(last_nanos_ + 1, nanos_of(loop.wall_millis(), 0));
  }

  // For connections whose next call waits for the core.
  void when_unblocked(std::function<void()> action) { blocked_.push_back(std::move(action)); }
  void unblock() {
    for (const auto& action : std::exchange(blocked_, {})) action();
  }

  Loop& loop;
  Broker& broker;
  SharedOutput& shared_output;
  const std::string node;
  const std::int64_t start_millis = loop.wall_millis();
  QosEncoder qos_encoder;
  SessionStore store;
  DeadLetters dead_letters;
  TurnShare filter_time{loop};
  FilterThread filter_thread{loop};
  TurnShare reading_time{loop};  // For the pages of `get`.
  std::size_t queued_bytes = 0;  // In all callback queues.
  std::size_t filters = 0;       // Of all subscriptions.

 private:
  std::int64_t last_nanos_ = 0;
  std::vector<std::function<void()>> blocked_;
};

}  // namespace blaster::xmlblaster
