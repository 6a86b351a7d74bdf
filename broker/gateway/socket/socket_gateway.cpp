#include "broker/gateway/socket/socket_gateway.hpp"

#include "broker/gateway/socket/connection.hpp"

namespace blaster {

struct SocketGateway::Parts {
  Parts(Loop& loop, Broker& broker)
      : context{loop, broker},
        directory{context, [this](const std::string& login) { post.refresh(login); }},
        post{context, directory} {}

  xmlblaster::Context context;
  xmlblaster::Directory directory;
  xmlblaster::Post post;
};

SocketGateway::SocketGateway(Loop& loop, Broker& broker)
    : parts_{std::make_unique<Parts>(loop, broker)} {}

SocketGateway::~SocketGateway() = default;

void SocketGateway::set_users(std::shared_ptr<const Users> users) {
  parts_->directory.set_users(std::move(users));
}

std::unique_ptr<StreamHandler> SocketGateway::accept(Stream& stream) {
  return std::make_unique<xmlblaster::Connection>(parts_->context, parts_->directory, parts_->post,
                                                  stream);
}

}  // namespace blaster
