#pragma once

#include "broker/access/policy.hpp"
#include "broker/base/command.hpp"
#include "broker/gateway/native/event_encoder.hpp"
#include "client/wire/request_reader.hpp"
#include "client/wire/write_scanner.hpp"

namespace blaster {

class PeerConnector;
class SqliteDisk;
namespace mqtt {
class MqttContext;
}

// What the protocols on all connections share. It outlives them.
struct Services {
  PeerConnector& links;
  SqliteDisk& disk;
  mqtt::MqttContext& mqtt;
  Command command;  // Holds what the reader has read.
  RequestReader reader{command.request};
  WriteScanner scanner;
  EventEncoder json_deliveries{Format::json};
  EventEncoder binary_deliveries{Format::binary};
  std::weak_ptr<const void> backup;  // The one in progress: each takes a store's worth of disk.
};

// Such requests wait for Network::reading_time().
constexpr bool may_have_large_reply(Op op) { return op == Op::get || op == Op::peek; }
// One `subscribe` may open a reader in each of thousands of domains.
constexpr bool may_take_long(Op op) { return may_have_large_reply(op) || op == Op::subscribe; }

// The largest request of a client that has not logged in.
constexpr std::size_t kSmallRequestBytes = 64 * kKiB;

// Nor do visitors and token users that only read need more. They could hoard limits/inputBytes.
inline Fault check_large_request(const Policy& policy, Actor actor) {
  const bool from_the_public = actor.claims != nullptr || policy.is_visitor(actor);
  if (!from_the_public || !policy.grant(actor, Right::write).entries.empty()) return std::nullopt;
  return Error{Code::too_large,
               "a client without any right to write may send 64 KiB at a time; send less"};
}

// The largest WebSocket message or HTTP body. In JSON, a byte of payload can take six.
constexpr std::size_t max_request_bytes(const Limits& limits) {
  return 6 * (limits.message_bytes + limits.meta_bytes + limits.header_bytes) + kMiB;
}

}  // namespace blaster
