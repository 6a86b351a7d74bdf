#pragma once

#include "broker/gateway/native/event_encoder.hpp"
#include "client/wire/request_reader.hpp"
#include "client/wire/write_scanner.hpp"

namespace blaster {

class PeerConnector;
class SqliteDisk;

// What the protocols on all connections share. It outlives them.
struct Services {
  PeerConnector& links;
  SqliteDisk& disk;
  RequestReader reader;
  WriteScanner scanner;
  EventEncoder json_deliveries{Format::json};
  EventEncoder binary_deliveries{Format::binary};
  std::weak_ptr<const void> backup;  // The one in progress: each takes a store's worth of disk.
};

// Such requests wait for Network::reading_time().
constexpr bool may_have_large_reply(Op op) { return op == Op::get || op == Op::peek; }

// The largest WebSocket message or HTTP body. In JSON, a byte of payload can take six.
constexpr std::size_t max_request_bytes(const Limits& limits) {
  return 6 * (limits.message_bytes + limits.meta_bytes + limits.header_bytes) + kMiB;
}

}  // namespace blaster
