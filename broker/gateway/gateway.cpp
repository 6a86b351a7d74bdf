#include "broker/gateway/gateway.hpp"

#include "broker/gateway/http/http_protocol.hpp"

namespace blaster {
namespace {

constexpr auto kWebUrls = "ws{1}://{0}/ws, console http{1}://{0}/";
constexpr auto kSocketUrl = "socket://{0}";
constexpr Millis kGoodbyeTime{1'000};
constexpr Millis kGoodbyeCheck{5};

class HandlerProtocol final : public Protocol {
 public:
  explicit HandlerProtocol(std::unique_ptr<StreamHandler> handler) : handler_{std::move(handler)} {}
  void receive(std::string_view& bytes) override { handler_->receive(std::exchange(bytes, {})); }
  std::string_view name() const override { return "socket"; }
  bool awaits_drain() const override { return true; }
  void drained() override { handler_->drained(); }

 private:
  std::unique_ptr<StreamHandler> handler_;
};

// The SOCKET port also takes HTTP, which alone starts with a capital letter.
class SocketPortChoice final : public Protocol {
 public:
  SocketPortChoice(Connection& connection, Services& services, SocketGateway& gateway)
      : connection_{connection}, services_{services}, gateway_{gateway} {}

  void receive(std::string_view& bytes) override {
    auto& network = connection_.network();
    if (network.config().tls.socket_ssl && !connection_.secure()) {
      network.warn("a client came to the SOCKET port without TLS, against plugin/socket/SSL");
      return connection_.close();
    }
    const bool http = bytes.front() >= 'A' && bytes.front() <= 'Z';
    connection_.speak(http ? serve_http(connection_, services_)
                           : std::make_unique<HandlerProtocol>(gateway_.accept(connection_)));
  }

 private:
  Connection& connection_;
  Services& services_;
  SocketGateway& gateway_;
};

}  // namespace

Gateway::Gateway(Reactor& reactor, Broker& broker, SqliteDisk& disk, Credentials credentials)
    : network_{reactor, broker, credentials},
      services_{links_, disk},
      socket_gateway_{reactor.loop(), broker, network_.shared_output()} {
  socket_gateway_.set_users(std::move(credentials.users));
}

Fault Gateway::listen(const Listener& where, std::string_view setting, std::string_view url_pattern,
                      Opening opening) {
  if (where.port == 0) return {};
  const auto accept = [this, opening = std::move(opening)](auto socket) {
    auto& connection = network_.add(std::move(socket), true);
    connection.speak(opening(connection));
  };
  auto listener = TcpListener::open(network_.reactor(), where, setting, accept);
  if (!listener && !where.optional) return listener.error();
  if (!listener) {
    network_.loop().log(Severity::warning, listener.error().message + "; going on without it");
    return {};
  }
  const auto authority = authority_of(where.hostname, where.port);
  const auto* secure = network_.tls().server() != nullptr ? "s" : "";
  urls_.push_back(fmt::format(fmt::runtime(url_pattern), authority, secure));
  listeners_.push_back(std::move(*listener));
  return {};
}

Fault Gateway::start() {
  const auto& config = network_.config();
  const auto http = [this](Connection& connection) { return serve_http(connection, services_); };
  const auto either = [this](Connection& connection) {
    return std::make_unique<SocketPortChoice>(connection, services_, socket_gateway_);
  };
  if (auto fault = listen(config.websocket, "plugin/websocket", kWebUrls, http)) return fault;
  if (auto fault = listen(config.socket, "plugin/socket", kSocketUrl, either)) return fault;
  links_.configure();
  return {};
}

void Gateway::reload(Credentials credentials) {
  socket_gateway_.set_users(credentials.users);
  network_.reload(std::move(credentials));
  links_.configure();
}

void Gateway::close(std::function<void()> done) {
  auto& loop = network_.loop();
  network_.turn_away_all({Code::unavailable, "the node is shutting down; connect again"});
  links_.stop_dialling();
  goodbye_.emplace(loop, [this, &loop, end = loop.now() + kGoodbyeTime, done = std::move(done)] {
    network_.flushed() || loop.now() >= end ? done() : goodbye_->after(kGoodbyeCheck);
  });
  goodbye_->after(kGoodbyeCheck);
}

}  // namespace blaster
