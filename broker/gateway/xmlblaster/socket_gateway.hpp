#pragma once

#include <memory>

#include "broker/access/users.hpp"
#include "broker/core/broker.hpp"
#include "broker/net/stream.hpp"

namespace blaster {

// Speaks xmlBlaster's SOCKET protocol by translating it into requests to the core. Its handlers
// must be destroyed before it, and it before the broker.
class SocketGateway {
 public:
  // Revives the persistent sessions.
  SocketGateway(Loop& loop, Broker& broker);
  ~SocketGateway();

  // At the start and at each reload, so that a session's secret ends with its user's password.
  void set_users(std::shared_ptr<const Users> users);

  std::unique_ptr<StreamHandler> accept(Stream& stream);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster
