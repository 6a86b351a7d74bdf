#pragma once

#include <functional>
#include <memory>

#include "broker/core/broker.hpp"
#include "broker/net/credentials.hpp"
#include "broker/net/reactor.hpp"
#include "broker/store/sqlite_disk.hpp"

namespace blaster {

// Everything between sockets and the core: the two ports, their protocols, and the links.
// It must be destroyed before the broker.
class Gateway {
 public:
  Gateway(Reactor& reactor, Broker& broker, SqliteDisk& disk, Credentials credentials);
  ~Gateway();

  Fault start();              // Listens and dials.
  const Names& urls() const;  // Where it listens, for people to read.
  // After the broker has taken new settings.
  void reload(Credentials credentials);

  void stop_listening();
  // Says goodbye on every connection, and calls `done` when that is sent or a moment has passed.
  void close(std::function<void()> done);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster
