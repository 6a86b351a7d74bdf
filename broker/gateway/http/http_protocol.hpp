#pragma once

#include <memory>

#include "broker/gateway/native/services.hpp"
#include "broker/net/connection.hpp"

namespace blaster {

// The HTTP API, the console's files, /healthz, /metrics and /backup, one request at a time. A
// WebSocket upgrade hands the connection on to a client's or a link's protocol.
std::unique_ptr<Protocol> serve_http(Connection& connection, Services& services);

}  // namespace blaster
