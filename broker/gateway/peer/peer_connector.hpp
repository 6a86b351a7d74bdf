#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "broker/net/connection.hpp"

namespace blaster {

class Dialer;

// Logs in as a SOCKET client on a dialled connection, and tells `ended` whether that had worked.
using SocketDial = std::function<std::unique_ptr<Protocol>(
    Connection& connection, const std::string& peer, bool compress,
    std::function<void(bool was_up, const std::string& problem)> ended)>;

// Keeps a connection to every neighbour that has an address, whichever side made it.
class PeerConnector {
 public:
  PeerConnector(Network& network, SocketDial socket_dial);
  ~PeerConnector();

  // Brings the dialers into line with the settings, and leaves unchanged links alone.
  void configure();
  void stop_dialling();

  // For a connection whose user is a node.
  std::unique_ptr<Protocol> accept(Connection& connection, bool compress);

 private:
  Network& network_;
  SocketDial socket_dial_;
  std::multiset<std::string> accepted_;  // The nodes that have called in.
  std::map<std::string, std::unique_ptr<Dialer>> dialers_;
  Lifetime lifetime_;
};

}  // namespace blaster
