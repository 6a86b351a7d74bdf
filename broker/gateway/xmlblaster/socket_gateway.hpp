#pragma once

#include "broker/gateway/xmlblaster/connection.hpp"

namespace blaster {

// Speaks xmlBlaster's SOCKET protocol by translating it into requests to the core. Its handlers
// must be destroyed before it, and it before the broker.
class SocketGateway {
 public:
  // Revives the persistent sessions.
  SocketGateway(Loop& loop, Broker& broker, SharedOutput& shared_output)
      : context_{loop, broker, shared_output},
        sessions_{context_, [this](const std::string& login) { ptp_router_.refresh(login); }},
        ptp_router_{context_, sessions_} {}

  // At the start and at each reload, so that a session's secret ends with its user's password.
  void set_users(std::shared_ptr<const Users> users) {
    sessions_.set_users(std::move(users));
    ++context_.reloads;
    context_.dispatch_status.reload();
  }

  std::unique_ptr<StreamHandler> accept(Stream& stream) { return connection_on(stream); }
  // For a connection that this node has made to a neighbour that is no Blaster node.
  std::unique_ptr<StreamHandler> dial(Stream& stream, const std::string& peer, bool compress,
                                      xmlblaster::SocketConnection::DialEnded ended) {
    auto connection = connection_on(stream);
    connection->dial(peer, compress, std::move(ended));
    return connection;
  }

 private:
  std::unique_ptr<xmlblaster::SocketConnection> connection_on(Stream& stream) {
    return std::make_unique<xmlblaster::SocketConnection>(context_, sessions_, ptp_router_,
                                                          foreign_nodes_, stream);
  }

  xmlblaster::SocketContext context_;
  xmlblaster::SessionTable sessions_;
  xmlblaster::PtpRouter ptp_router_;
  xmlblaster::ForeignNodes foreign_nodes_{context_};
};

}  // namespace blaster
