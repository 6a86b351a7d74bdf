#include "broker/gateway/xmlblaster/socket_gateway.hpp"

#include "broker/gateway/xmlblaster/connection.hpp"

namespace blaster {

struct SocketGateway::Parts {
  Parts(Loop& loop, Broker& broker)
      : context{loop, broker},
        session_table{context, [this](const std::string& login) { ptp_router.refresh(login); }},
        ptp_router{context, session_table} {}

  xmlblaster::SocketContext context;
  xmlblaster::SessionTable session_table;
  xmlblaster::PtpRouter ptp_router;
};

SocketGateway::SocketGateway(Loop& loop, Broker& broker)
    : parts_{std::make_unique<Parts>(loop, broker)} {}

SocketGateway::~SocketGateway() = default;

void SocketGateway::set_users(std::shared_ptr<const Users> users) {
  parts_->session_table.set_users(std::move(users));
}

std::unique_ptr<StreamHandler> SocketGateway::accept(Stream& stream) {
  return std::make_unique<xmlblaster::SocketConnection>(parts_->context, parts_->session_table,
                                                        parts_->ptp_router, stream);
}

}  // namespace blaster
