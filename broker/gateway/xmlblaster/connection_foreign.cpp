// The part of a connection that carries this node's own login at an xmlBlaster node.

#include "broker/gateway/xmlblaster/connection.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::chrono::seconds kTunnelRetry{5};

}  // namespace

void SocketConnection::dial(const std::string& peer, bool compress, DialEnded ended) {
  start_foreign(peer);
  foreign_->ended = std::move(ended);
  if (!foreign_->state) return close();
  if (compress) {
    compression_->choose(context_.peer(peer)->zlib_blocks);
    pack_output();
  }
  log_in_there();
}

void SocketConnection::start_foreign(const std::string& peer) {
  foreign_ = std::make_unique<Foreign>(context_.loop, [this] { log_in_there(); });
  foreign_->state = foreign_nodes_.find(peer);
}

// This node made the connection, so it is no way in, unless the settings make it a tunnel.
void SocketConnection::check_tunnel(const std::string& login) const {
  if (!dialled()) return;
  const auto& there = foreign_->login;
  if (there && there->peer().accepts_tunnel && there->peer().id == login) return;
  throw XmlBlasterError{codes::kNotAuthorized,
                        "only the node that was dialled may log in over this connection, and only "
                        "if its <address> here has acceptRemoteLoginAsTunnel"};
}

void SocketConnection::open_tunnel() {
  if (dialled()) return;
  foreign_.reset();
  const auto* peer = context_.peer(session_->name().login);
  if (peer == nullptr || !peer->dials_in || !session_->options().accepts_tunnel ||
      !session_->speaks_for_others()) {
    return;
  }
  start_foreign(peer->id);
  log_in_there();
}

// A tunnel that fails must not take the other node's own session with it.
void SocketConnection::log_in_there() {
  const auto lost = [this](const std::string& problem) {
    foreign_->problem = problem;
    if (dialled() || foreign_->login->was_up()) return close();
    context_.dead_letters.warn("cannot log in through the tunnel: " + problem);
    foreign_->retry.after(kTunnelRetry);
    foreign_->login.reset();
  };
  foreign_->login.emplace(foreign_->state, static_cast<CallbackChannel&>(*this), lost);
}

void SocketConnection::end_foreign() {
  const auto foreign = std::move(foreign_);
  if (!foreign) return;
  const bool was_up = foreign->login && foreign->login->was_up();
  foreign->login.reset();
  if (foreign->ended) foreign->ended(was_up, foreign->problem);
}

bool SocketConnection::take_foreign(const Frame& frame) {
  const bool update = frame.method.starts_with("update");
  if (!foreign_ || (frame.type == Frame::Type::invocation) != update) return false;
  if (!foreign_->login) return true;
  // The other node sends an unanswered update again.
  if (frame.oversized && short_of_memory_ && frame.type == Frame::Type::invocation) {
    throw BrokenStream{"there is no memory for an update from " + foreign_->login->peer().id};
  }
  foreign_->login->take(frame);
  if (!admitted_ && foreign_->login->was_up()) {
    admitted_ = true;
    stream_.admit();
  }
  return true;
}

}  // namespace blaster::xmlblaster
