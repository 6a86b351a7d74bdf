#pragma once

#include <functional>
#include <memory>

#include "broker/gateway/mqtt/context.hpp"
#include "broker/gateway/native/services.hpp"
#include "broker/gateway/peer/peer_connector.hpp"
#include "broker/gateway/xmlblaster/socket_gateway.hpp"
#include "broker/net/network.hpp"
#include "broker/store/sqlite_disk.hpp"

namespace blaster {

// Everything between sockets and the core: the ports, their protocols, and the links.
// It must be destroyed before the broker.
class Gateway {
 public:
  Gateway(Reactor& reactor, Broker& broker, SqliteDisk& disk, Credentials credentials);
  // The connections' protocols use all the rest.
  ~Gateway() { network_.abort_all(); }

  Fault start();                               // Listens and dials.
  const Names& urls() const { return urls_; }  // Where it listens, for people to read.
  // After the broker has taken new settings.
  void reload(Credentials credentials);

  void stop_listening() { listeners_.clear(); }
  // Says goodbye on every connection, and calls `done` when that is sent or a moment has passed.
  void close(std::function<void()> done);

 private:
  using Opening = std::function<std::unique_ptr<Protocol>(Connection&)>;

  Fault listen(const Listener& where, std::string_view setting, std::string_view url_pattern,
               Opening opening);

  Network network_;
  PeerConnector links_;
  mqtt::MqttContext mqtt_;
  Services services_;
  SocketGateway socket_gateway_;
  std::vector<std::unique_ptr<TcpListener>> listeners_;
  Names urls_;
  std::optional<Timer> goodbye_;
};

}  // namespace blaster
