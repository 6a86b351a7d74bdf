#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "broker/gateway/xmlblaster/dead_letters.hpp"
#include "broker/gateway/xmlblaster/dispatch_status.hpp"
#include "broker/gateway/xmlblaster/filter_thread.hpp"
#include "broker/net/shared_output.hpp"
#include "broker/net/turn_share.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "broker/session/value_claims.hpp"

namespace blaster::xmlblaster {

constexpr std::string_view kSocketProtocol = "socket";  // Its name among the core's sessions.

class Consumer;
using TopicName = std::pair<std::string, std::string>;  // Domain and oid.

// What all the gateway's sessions and connections share.
class SocketContext {
 public:
  SocketContext(Loop& loop, Broker& broker, SharedOutput& shared_output)
      : loop{loop},
        broker{broker},
        shared_output{shared_output},
        node{broker.config().node_id},
        qos_encoder{broker.message_ages(), node},
        dead_letters{loop, broker, qos_encoder} {}

  const Limits& limits() const { return broker.config().limits; }
  const SocketSettings& settings() const { return broker.config().socket_settings; }
  // Null unless the settings give that node a SOCKET address or a tunnel.
  const SocketPeer* peer(std::string_view id) const {
    const auto found = std::ranges::find(settings().peers, id, &SocketPeer::id);
    return found != settings().peers.end() ? &*found : nullptr;
  }
  bool may_read(const std::string& login, const Message& message) const {
    return broker.policy().may(login, Right::read, message.envelope->domain, message.topic);
  }
  // The sender of what the node itself publishes.
  std::string own_name() const { return "/node/" + node + "/client/__broker/1"; }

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
  const Instant started = loop.now();
  QosEncoder qos_encoder;
  DeadLetters dead_letters;
  CoreClient own{loop, broker, ""};  // For what the node does in its own name.
  ValueClaims claims{loop, own};
  DispatchStatus dispatch_status{loop, broker};
  // Tells a message's publisher what the Priority plugin has done with it.
  std::function<void(const Slice& message, const DispatchAction& action)> notify_sender;
  std::map<TopicName, std::list<Consumer*>> consumers;  // Each list in the order of their turns.
  std::set<std::string> foreign_nodes;  // The xmlBlaster nodes at which this one is logged in.
  TurnShare filter_time{loop};
  FilterThread filter_thread{loop};
  TurnShare reading_time{loop};  // For the pages of `get`.
  std::uint64_t reloads = 1;     // Rises whenever rights may have changed.
  std::size_t filters = 0;       // Of all subscriptions.

 private:
  std::int64_t last_nanos_ = 0;
  std::vector<std::function<void()>> blocked_;
};

}  // namespace blaster::xmlblaster
