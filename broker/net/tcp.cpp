#include "broker/net/tcp.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <deque>

namespace blaster {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using AsioSocket = asio::basic_stream_socket<tcp, asio::io_context::executor_type>;
using AsioAcceptor = asio::basic_socket_acceptor<tcp, asio::io_context::executor_type>;

bool is_loopback_address(const asio::ip::address& address) {
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    return make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
  }
  return address.is_loopback();
}

class ConnectedSocket final : public TcpSocket {
 public:
  // Takes the socket away from Asio, which would watch it too.
  static Result<std::unique_ptr<TcpSocket>> adopt(Reactor& reactor, AsioSocket socket,
                                                  const asio::ip::address& peer) {
    error_code ignored;  // A socket that refuses these has ended, as its first read will show.
    socket.non_blocking(true, ignored);
    socket.set_option(tcp::no_delay{true}, ignored);
    if (const auto error = reactor.poller().add(socket.native_handle())) {
      return Error{Code::unavailable, error.message()};
    }
    return std::unique_ptr<TcpSocket>{
        std::make_unique<ConnectedSocket>(reactor, socket.release(), peer)};
  }

  ConnectedSocket(Reactor& reactor, int socket, asio::ip::address peer)
      : reactor_{reactor},
        socket_{socket},
        open_{nullptr, [socket](const void*) { ::close(socket); }},
        peer_{std::move(peer)} {}
  ~ConnectedSocket() override { reactor_.poller().remove(socket_); }

  std::optional<std::size_t> read(std::span<char> into) override {
    const auto size = ::recv(socket_, into.data(), into.size(), 0);
    return size == 0 ? std::nullopt : moved(size);
  }

  std::optional<std::size_t> write(std::string_view bytes) override { return send(socket_, bytes); }

  // The sending thread uses only the descriptor, and that is let go of on the core's.
  void write_aside(std::string_view bytes, Written done) override {
    reactor_.post_to_sender([&reactor = reactor_, socket = socket_, bytes, open = open_,
                             done = lifetime_.guard(std::move(done))]() mutable {
      reactor.post([open = std::move(open), done = std::move(done),
                    result = send(socket, bytes)]() mutable { done(result); });
    });
  }

  void await_readable(Watcher& watcher) override {
    reactor_.poller().await_readable(socket_, watcher);
  }
  void await_writable(Watcher& watcher) override {
    reactor_.poller().await_writable(socket_, watcher);
  }

  void finish_writing() override { ::shutdown(socket_, SHUT_WR); }

  void limit_unsent() override { set_unsent_limit(32 * kKiB); }
  void lift_unsent_limit() override { set_unsent_limit(0); }

  std::size_t unacknowledged() override {
    int bytes = 0;
    ioctl(socket_, TIOCOUTQ, &bytes);
    return static_cast<std::size_t>(bytes);
  }

  std::string peer() const override { return peer_.to_string(); }
  bool loopback() const override { return is_loopback_address(peer_); }

 private:
  void set_unsent_limit(int bytes) const {
    setsockopt(socket_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
  }

  static std::optional<std::size_t> send(int socket, std::string_view bytes) {
    if (bytes.empty()) return 0;
    return moved(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
  }

  static std::optional<std::size_t> moved(ssize_t size) {
    if (size >= 0) return size;
    return errno == EAGAIN ? std::optional<std::size_t>{0} : std::nullopt;
  }

  Reactor& reactor_;
  int socket_;
  std::shared_ptr<const void> open_;  // Closes it. A write aside has a share.
  asio::ip::address peer_;
  Lifetime lifetime_;
};

class AsioListener final : public TcpListener {
 public:
  AsioListener(Reactor& reactor, Accepted accepted)
      : reactor_{reactor},
        acceptor_{reactor.io()},
        accepted_{std::move(accepted)},
        again_{reactor.loop(), [this] { await(); }} {}

  // Throws system_error.
  void listen(const Listener& where) {
    const auto found = tcp::resolver{reactor_.io()}.resolve(where.hostname, "0");
    const auto ipv4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
      return entry.endpoint().address().is_v4();
    });
    const tcp::endpoint endpoint{(ipv4 != found.end() ? ipv4 : found.begin())->endpoint().address(),
                                 where.port};
    acceptor_.open(endpoint.protocol());
    acceptor_.set_option(AsioAcceptor::reuse_address{true});
    acceptor_.bind(endpoint);
    acceptor_.listen();
    acceptor_.non_blocking(true);
    await();
  }

 private:
  static constexpr int kAcceptsPerTurn = 32;
  static constexpr Millis kAcceptPause{50};

  void await() {
    acceptor_.async_wait(AsioAcceptor::wait_read, lifetime_.guard([this](const error_code&) {
      reactor_.wake();
      accept_some();
    }));
  }

  void accept_some() {
    again_.last();
    for (int count = 0; count < kAcceptsPerTurn; ++count) {
      error_code error;
      tcp::endpoint peer;
      AsioSocket socket{reactor_.io()};
      acceptor_.accept(socket, peer, error);
      if (error == asio::error::would_block) {
        starved_ = false;
        return;
      }
      if (error == asio::error::connection_aborted) continue;
      if (error) return pause(error.message());
      auto connected = ConnectedSocket::adopt(reactor_, std::move(socket), peer.address());
      if (!connected) return pause(connected.error().message);
      accepted_(std::move(*connected));
    }
  }

  // The caller stays in the kernel's queue, so trying again at once would spin.
  void pause(const std::string& cause) {
    again_.after(kAcceptPause);
    if (std::exchange(starved_, true)) return;
    reactor_.loop().log(Severity::warning,
                        fmt::format("cannot accept connections ({}); new clients wait until others "
                                    "leave or the limit on open files (ulimit -n) is raised",
                                    cause));
  }

  Reactor& reactor_;
  AsioAcceptor acceptor_;
  Accepted accepted_;
  Timer again_;
  bool starved_ = false;
  Lifetime lifetime_;
};

class AsioDial final : public TcpDial {
 public:
  AsioDial(Reactor& reactor, const std::string& host, std::uint16_t port, Answer answer)
      : reactor_{reactor},
        resolver_{reactor.io()},
        socket_{reactor.io()},
        answer_{std::move(answer)} {
    // Lookups take turns on one thread, where an address must not wait behind a slow name.
    if (is_ip_address(host)) {
      connect({tcp::endpoint{asio::ip::make_address(host), port}});
      return;
    }
    resolver_.async_resolve(
        host, std::to_string(port),
        lifetime_.guard([this](const error_code& error, const tcp::resolver::results_type& found) {
          if (error) return finish(Error{Code::unavailable, error.message()});
          connect(std::deque<tcp::endpoint>(found.begin(), found.end()));
        }));
  }

 private:
  // Asio's own loop over endpoints would touch the socket after the dial is gone.
  void connect(std::deque<tcp::endpoint> endpoints) {
    const auto peer = endpoints.front();
    endpoints.pop_front();
    socket_ = AsioSocket{reactor_.io()};
    socket_.async_connect(
        peer, lifetime_.guard([this, peer, others = std::move(endpoints)](const error_code& error) {
          if (error && !others.empty()) return connect(others);
          if (error) return finish(Error{Code::unavailable, error.message()});
          finish(ConnectedSocket::adopt(reactor_, std::move(socket_), peer.address()));
        }));
  }

  void finish(Result<std::unique_ptr<TcpSocket>> outcome) {
    reactor_.wake();
    const auto answer = std::move(answer_);
    answer(std::move(outcome));
  }

  Reactor& reactor_;
  tcp::resolver resolver_;
  AsioSocket socket_;
  Answer answer_;
  Lifetime lifetime_;
};

std::string listening_remedy(const error_code& error, std::string_view setting) {
  if (error == asio::error::address_in_use) {
    return fmt::format(
        "another program, perhaps another node, has this port; stop it or set {}/port", setting);
  }
  if (error == asio::error::access_denied) return fmt::format("set {}/port above 1023", setting);
  return fmt::format("set {}/hostname to a name or address of this machine", setting);
}

}  // namespace

Result<std::unique_ptr<TcpListener>> TcpListener::open(Reactor& reactor, const Listener& where,
                                                       std::string_view setting,
                                                       Accepted accepted) {
  auto acceptor = std::make_unique<AsioListener>(reactor, std::move(accepted));
  try {
    acceptor->listen(where);
  } catch (const boost::system::system_error& failure) {
    return Error{
        Code::unavailable,
        fmt::format("cannot listen on {} ({}): {}", authority_of(where.hostname, where.port),
                    failure.code().message(), listening_remedy(failure.code(), setting))};
  }
  return std::unique_ptr<TcpListener>{std::move(acceptor)};
}

std::unique_ptr<TcpDial> TcpDial::start(Reactor& reactor, const std::string& host,
                                        std::uint16_t port, Answer answer) {
  return std::make_unique<AsioDial>(reactor, host, port, std::move(answer));
}

bool is_ip_address(const std::string& host) {
  error_code is_name;
  asio::ip::make_address(host, is_name);
  return !is_name;
}

std::string authority_of(std::string_view host, std::uint16_t port) {
  if (host.find(':') != std::string_view::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

}  // namespace blaster
