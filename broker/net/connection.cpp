#include "broker/net/connection.hpp"

#include <fmt/core.h>

#include "broker/net/network.hpp"

namespace blaster {
namespace {

constexpr char kTlsHandshakeRecord = 0x16;
// Output is written before the turn's end once there is this much, while it is still in the cache.
constexpr std::size_t kEarlyWriteBytes = 256 * kKiB;
// The kernel's work of sending is up to half of a busy node's. From this size on, it outweighs that
// of waking another thread to do it.
constexpr std::size_t kAsideBytes = 64 * kKiB;
// Closing with input unread resets the connection, which can cost the peer our last words.
constexpr Millis kLinger{5'000};

}  // namespace

Connection::Connection(Network& network, std::unique_ptr<TcpSocket> socket, bool accepted)
    : network_{network},
      socket_{std::move(socket)},
      may_start_tls_{accepted},
      last_life_{network.loop().now()},
      flush_{network.loop(), [this] { flush(); }},
      follow_up_{network.loop(), [this] { follow_up(); }},
      deadline_{network.loop(), [this] { expire(); }} {
  renew_deadline();
  flush_.last();
}

Connection::~Connection() {
  state_ = State::dead;
  stop_output();
  replaced_.clear();
  protocol_.reset();
  network_.share_input(input_share_, 0);
}

void Connection::speak(std::unique_ptr<Protocol> protocol) {
  if (protocol_) {
    replaced_.push_back(std::move(protocol_));
    follow_up_.soon();
  }
  protocol_ = std::move(protocol);
}

void Connection::secure_towards(const std::string& host) {
  tls_ = std::make_unique<TlsSession>(network_.tls(), wire_, host);
  unwritten_ = &plain_;
}

void Connection::readable() {
  awaiting_input_ = false;
  if (state_ == State::dead || (open() && (paused_ || !held_.empty()))) return;
  auto& buffer = network_.buffers().arrived;
  const auto size = socket_->read(buffer);
  if (!size) {
    input_ended_ = true;
    close();
  } else if (*size > 0 && open()) {
    note_life();
    take({buffer.data(), *size});
  }
  flush_.last();
}

void Connection::take(std::string_view bytes) {
  if (std::exchange(may_start_tls_, false) && bytes.front() == kTlsHandshakeRecord) {
    if (network_.tls().server() == nullptr) {
      network_.warn("a client began a TLS handshake, but this node has no tls/cert");
      return close();
    }
    tls_ = std::make_unique<TlsSession>(network_.tls(), wire_);
    unwritten_ = &plain_;
  }
  Fault ended;
  if (tls_) {
    auto& plain = network_.buffers().decrypted;
    plain.clear();
    ended = tls_->decrypt(bytes, plain);
    bytes = plain;
  }
  offer(bytes);
  held_ = bytes;
  if (!ended) return;
  // Requests that came before a goodbye are still served, and the end is then read from the socket.
  if (!held_.empty() && tls_->established()) return;
  end_reason_ = ended->message;
  close();
}

void Connection::offer(std::string_view& bytes) {
  const Protocol* served = nullptr;
  while (!bytes.empty() && open() && !paused_ && served != protocol_.get()) {
    served = protocol_.get();
    protocol_->receive(bytes);
  }
  if (!bytes.empty() && !paused_) follow_up_.soon();
}

void Connection::pause(bool paused) {
  if (std::exchange(paused_, paused) && !paused) {
    note_life();
    follow_up_.soon();
  }
}

Fault Connection::hold_input(std::size_t bytes) {
  return network_.share_input(input_share_, bytes);
}

void Connection::prepare_output() {
  if (open() && next_check_ != 0) write();
  if (!open() || broken_) {
    ++epoch_;
    unwritten_->clear();
    return;
  }
  if (unwritten_->empty()) network_.buffers().lend(*unwritten_);
  next_check_ = unwritten_->size() + kEarlyWriteBytes;
  flush_.last();
}

void Connection::stop_output() {
  unwritten_ = &network_.buffers().discarded;
  next_check_ = 0;
}

void Connection::write(bool may_go_aside) {
  auto& buffers = network_.buffers();
  if (!plain_.empty() && tls_->established()) {
    ++epoch_;
    if (wire_.empty()) buffers.lend(wire_);
    tls_->encrypt(plain_.view());
    buffers.reclaim(plain_);
  }
  if (blocked_ || aside_ > 0 || wire_.empty()) return;

  ++epoch_;
  const auto unsent = wire_.view().substr(sent_);
  const bool worth_a_thread =
      may_go_aside && unsent.size() >= kAsideBytes && network_.reactor().saturated();
  next_check_ = 0;
  worth_a_thread ? write_aside() : wrote(socket_->write(unsent));
}

void Connection::write_aside() {
  auto bytes = std::make_shared<ByteBuffer>(std::move(wire_));
  const auto unsent = bytes->view().substr(std::exchange(sent_, 0));
  aside_ = unsent.size();
  socket_->write_aside(unsent, [this, bytes](std::optional<std::size_t> size) {
    flush_.last();
    const auto offered = std::exchange(aside_, 0);
    if (size == offered) {
      network_.buffers().reclaim(*bytes);
      written_ += offered;
      backlog_fell_ = true;
      return;
    }
    ++epoch_;
    sent_ = bytes->size() - offered;
    bytes->append(wire_.view());
    wire_ = std::move(*bytes);
    wrote(size);
  });
}

void Connection::wrote(std::optional<std::size_t> size) {
  if (!size) {
    broken_ = true;
    stop_output();
  }
  sent_ = size ? sent_ + *size : wire_.size();
  written_ += size.value_or(0);
  backlog_fell_ = true;
  if (sent_ == wire_.size()) {
    network_.buffers().reclaim(wire_);
    sent_ = 0;
    return;
  }
  if (sent_ > wire_.size() / 2) wire_.drop_front(std::exchange(sent_, 0));
  blocked_ = true;
  socket_->await_writable(*this);
}

void Connection::writable() {
  blocked_ = false;
  note_life();
  if (state_ == State::closing) deadline_.after(network_.config().client_timeout);
  flush_.last();
}

void Connection::flush() {
  if (state_ == State::dead) return;
  next_check_ = 0;
  write();
  if (std::exchange(backlog_fell_, false) && open() && protocol_->awaits_drain()) follow_up_.soon();

  if (state_ == State::closing && wire_.empty() && aside_ == 0) {
    state_ = State::lingering;
    socket_->finish_writing();
    deadline_.by(network_.loop().now() + kLinger);
  }
  if (state_ == State::lingering && input_ended_) return abort({});

  const bool wants_input = !open() || (!paused_ && held_.empty());
  if (wants_input && !input_ended_ && !std::exchange(awaiting_input_, true)) {
    socket_->await_readable(*this);
  }
}

// Whatever calls into the core, or destroys a part of it, waits for this.
void Connection::follow_up() {
  replaced_.clear();
  if (state_ == State::dead) return network_.release(*this);
  flush_.last();
  if (!open()) {
    protocol_.reset();
    network_.share_input(input_share_, 0);
    return;
  }
  if (protocol_->awaits_drain()) protocol_->drained();
  if (held_.empty()) return;
  auto bytes = std::string_view{held_}.substr(held_from_);
  offer(bytes);
  held_from_ = held_.size() - bytes.size();
  if (bytes.empty()) {
    std::string{}.swap(held_);
    held_from_ = 0;
  }
}

void Connection::close() {
  if (!open()) return;
  state_ = State::closing;
  stop_output();
  if (tls_) {
    write();
    tls_->say_goodbye();
  }
  deadline_.by(network_.loop().now() + network_.config().client_timeout);
  follow_up_.soon();
  flush_.last();
}

void Connection::turn_away(const Error& reason) {
  if (!open()) return;
  end_reason_ = reason.message;
  protocol_->turn_away(reason);
  close();
}

void Connection::abort(std::string reason) {
  if (end_reason_.empty()) end_reason_ = std::move(reason);
  state_ = State::dead;
  stop_output();
  deadline_.cancel();
  follow_up_.soon();
}

void Connection::renew_deadline() {
  if (!admitted_) deadline_.after(Millis{network_.config().limits.handshake_millis});
}

void Connection::expire() {
  if (!open()) return abort({});
  turn_away({Code::timeout, fmt::format("the handshake and login took more than {} ms",
                                        network_.config().limits.handshake_millis)});
  deadline_.by(network_.loop().now() + kLinger);
}

// The kernel holds megabytes, so a slow reader can go on for long without a write becoming
// possible.
Duration Connection::silence() {
  const auto waiting = socket_->unacknowledged();
  const auto taken = written_ - std::min<std::uint64_t>(waiting, written_);
  if (std::exchange(taken_, taken) != taken && was_behind_) note_life();
  was_behind_ = waiting > 0;
  return network_.loop().now() - last_life_;
}

void Connection::note_life() { last_life_ = network_.loop().now(); }

Fault Connection::check_privacy() const {
  if (tls_ || socket_->loopback() || !network_.config().tls.required) return {};
  return Error{Code::forbidden,
               "logins do not cross a network in the clear; connect with TLS (wss:// or https://), "
               "or set tls/required=false on the node"};
}

Result<std::string> Connection::certified_name() const {
  return tls_ ? tls_->client_name() : std::string{};
}

bool Connection::shows_certificate() const {
  const auto name = certified_name();
  return name && network_.has_user(*name);
}

void Connection::log_in(std::string user, std::string password, std::function<void(Fault)> done) {
  Logins::Attempt attempt{std::move(user), std::move(password), socket_->peer(), lifetime_.watch()};
  auto conclude = lifetime_.guard([this, done = std::move(done)](Result<std::string> name) {
    if (open()) conclude_login(std::move(name), done);
  });
  network_.reactor().post(lifetime_.guard([this, attempt = std::move(attempt), conclude]() mutable {
    if (auto exposed = check_privacy()) return conclude(std::move(*exposed));
    network_.identify(std::move(attempt), certified_name(), conclude);
  }));
}

void Connection::conclude_login(Result<std::string> user, const std::function<void(Fault)>& done) {
  if (!user) return done(user.error());
  if (auto fault = network_.admit(*this, *user)) return done(std::move(fault));
  user_ = std::move(*user);
  done({});
}

void Connection::log_out() {
  admitted_ = false;
  user_.clear();
  renew_deadline();
}

void Connection::admit() {
  if (admitted_ || !open()) return;
  if (const auto fault = network_.admit(*this, {})) turn_away(*fault);
}

}  // namespace blaster
