#include "broker/net/connection.hpp"

#include <fmt/core.h>

#include "broker/net/network.hpp"

namespace blaster {
namespace {

constexpr char kTlsHandshakeRecord = 0x16;
constexpr std::size_t kReleaseSteps = 64;

}  // namespace

Connection::Connection(Network& network, std::unique_ptr<TcpSocket> socket, bool accepted)
    : network_{network},
      socket_{std::move(socket)},
      may_start_tls_{accepted},
      is_client_{accepted},
      last_life_{network.loop().now()},
      flush_{network.loop(), [this] { flush(); }},
      follow_up_{network.loop(), [this] { follow_up(); }},
      deadline_{network.loop(), [this] { expire(); }} {
  renew_deadline();
  flush_.last();
}

Connection::~Connection() {
  state_ = State::dead;
  drop_output();
  replaced_.clear();
  protocol_.reset();
  network_.share_input(*this, 0);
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
  // A first read counts too: even without TLS, a crowd's upgrades add up.
  const bool shakes_hands = tls_ ? !tls_->established() : may_start_tls_;
  if (shakes_hands && is_client_) return shake_hands();
  read();
}

void Connection::shake_hands() {
  network_.arrivals_.deliver();  // Or that would count as this one's time.
  auto& time = network_.handshake_time();
  if (!time.used_up()) {
    return time.spend([this] {
      read();
      network_.arrivals_.deliver();
      if (open()) write();  // Sending the answer costs more than making it.
    });
  }
  being_checked_ = true;
  time.wait(lifetime_.guard([this] {
    being_checked_ = false;
    if (open() && !deadline_.armed()) renew_deadline();
    shake_hands();
  }));
}

void Connection::read() {
  awaiting_input_ = false;
  if (state_ == State::dead || (open() && (paused_ || !held_.empty()))) return;
  const auto size = network_.arrivals_.read(*this);
  if (!size) {
    input_ended_ = true;
    if (open() && !protocol_->outlasts_input()) close();
  }
  if (size.value_or(0) == 0) flush_.last();
}

void Connection::receive(std::string_view bytes) {
  if (open()) {
    note_life();
    take(bytes);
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
    const bool shook_hands = tls_->established();
    ended = tls_->decrypt(bytes, plain);
    bytes = plain;
    // On a slow line, TLS and the login may each take most of the time.
    if (!shook_hands && tls_->established()) renew_deadline();
    if (shook_hands && !ended && plain.empty()) protocol_->stirred();
  }
  offer(bytes);
  held_ = bytes;
  if (!ended) return;
  // Requests that came before a goodbye are still served, and the end is then read from the socket.
  if (open() && tls_->established() && (!held_.empty() || protocol_->outlasts_input())) return;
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

Fault Connection::hold_input(std::size_t bytes) { return network_.share_input(*this, bytes); }

void Connection::flush() {
  if (state_ == State::dead) return;
  next_check_ = 0;
  write();
  if (queue_) write_queue();
  if (output_share_ > 0 || !wire_.empty() || queue_) count_output();
  if (broken_ && input_ended_) return abort({});
  if (std::exchange(backlog_fell_, false) && open() && protocol_->awaits_drain()) follow_up_.soon();

  if (state_ == State::closing && wire_.empty() && aside_ == 0 && !queue_) {
    state_ = State::lingering;
    if (!input_ended_) socket_->finish_writing();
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
  if (state_ == State::dead) {
    // Once only its socket is left, it can wait. A crowd may leave all at once.
    if (!protocol_ && !network_.loop().has_time()) return follow_up_.in_turn();
    network_.loop().spend(kReleaseSteps);
    return network_.release(*this);
  }
  flush_.last();
  if (!open()) {
    protocol_.reset();
    network_.share_input(*this, 0);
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
    if (!queue_) tls_->say_goodbye();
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

Fault Connection::identify_caller(const HttpHead& request) {
  forwarded_.reset();
  const auto& proxies = network_.config().security.proxies;
  auto caller = forwarded_caller(request, proxies);
  if (!caller) return {};
  if (is_proxy(socket_->peer(), proxies)) {
    forwarded_ = std::make_unique<ForwardedCaller>(std::move(*caller));
  } else if (socket_->loopback()) {  // From elsewhere it is a stranger in any case.
    return Error{Code::forbidden,
                 fmt::format("this request came through a proxy that the node does not know; add "
                             "{} to security/proxies",
                             socket_->peer())};
  }
  return {};
}

Fault Connection::check_privacy() const {
  if (forwarded_ && !forwarded_->loopback) {
    if (!network_.broker().policy().requires_login()) {
      return Error{Code::forbidden,
                   "a node without users serves only its own machine, also through a proxy; set "
                   "security/htpasswd"};
    }
    if (!forwarded_->secure && network_.config().tls.required) {
      return Error{Code::forbidden,
                   "logins do not cross a network in the clear; reach the proxy with TLS and have "
                   "it send X-Forwarded-Proto, or set tls/required=false on the node"};
    }
  }
  if (tls_ || socket_->loopback() || !network_.config().tls.required) return {};
  return Error{Code::forbidden,
               "logins do not cross a network in the clear; connect with TLS (wss:// or https://), "
               "or set tls/required=false on the node"};
}

Result<std::string> Connection::certified_name() const {
  // A proxy's certificate says nothing about its callers.
  if (!tls_ || forwarded_) return std::string{};
  return network_.check_certified(tls_->client_name());
}

bool Connection::shows_certificate() const {
  const auto name = certified_name();
  return name && network_.has_user(*name);
}

void Connection::admit() {
  if (admitted_ || !open()) return;
  if (const auto fault = network_.admit(*this, {})) turn_away(*fault);
}

}  // namespace blaster
