#pragma once

#include <memory>

#include "broker/gateway/native/services.hpp"
#include "broker/net/connection.hpp"

namespace blaster {

// Blaster's protocol for a client whose WebSocket handshake is over. If the connection has been
// admitted, its user is the client's until a `hello` names another.
std::unique_ptr<Protocol> serve_client(Connection& connection, Services& services, Format format);

}  // namespace blaster
