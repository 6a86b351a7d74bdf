#pragma once

#include <functional>
#include <memory>
#include <string>

#include "broker/net/connection.hpp"

namespace blaster {

struct LinkOptions {
  std::string peer;
  bool dialled = false;
  bool compress = false;  // Each direction is one zlib stream.
};

// The core's LinkTransport, as binary WebSocket messages on a connection whose handshake is over.
// `ended` is called when it is destroyed.
std::unique_ptr<Protocol> carry_link(Connection& connection, LinkOptions options,
                                     std::function<void()> ended);

}  // namespace blaster
