#pragma once

#include <functional>
#include <memory>
#include <string>

#include "broker/gateway/connection.hpp"

namespace blaster {

struct LinkTerms {
  std::string peer;
  bool dialled = false;
  bool compress = false;  // Each direction is one zlib stream.
};

// The core's Pipe, as binary WebSocket messages on a connection whose handshake is over. `ended` is
// called when it is destroyed.
std::unique_ptr<Protocol> carry_link(Connection& connection, LinkTerms terms,
                                     std::function<void()> ended);

}  // namespace blaster
