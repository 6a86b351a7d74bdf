#pragma once

// The seam between a link and whatever carries its bytes: a gateway, or the simulator. The core
// calls a LinkTransport from inside its own work, so those calls only buffer.

#include <string_view>

namespace blaster {

// An ordered byte stream to another node. It may be cut into pieces anywhere.
class LinkTransport {
 public:
  virtual ~LinkTransport() = default;
  virtual void send(std::string_view bytes) = 0;
  // Bytes that the network has not taken yet. Call LinkReceiver::drained whenever it falls.
  virtual std::size_t backlog() const = 0;
  virtual void close(std::string_view reason) = 0;
};

// The core's side of a LinkTransport. Destroy it when the connection ends. The core sends the
// heartbeats and notices silence, so hand it bytes as they arrive; and none at all, when some have
// arrived that cannot be read yet.
class LinkReceiver {
 public:
  virtual ~LinkReceiver() = default;
  virtual void receive(std::string_view bytes) = 0;
  virtual void drained() = 0;
};

}  // namespace blaster
