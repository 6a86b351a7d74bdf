#include "broker/gateway/gateway.hpp"

#include <fmt/core.h>

#include "broker/gateway/http/http_protocol.hpp"
#include "broker/gateway/peer/peer_connector.hpp"
#include "broker/gateway/xmlblaster/socket_gateway.hpp"
#include "broker/net/network.hpp"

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

struct Gateway::Parts {
  using Opening = std::function<std::unique_ptr<Protocol>(Connection&)>;

  Parts(Reactor& reactor, Broker& broker, SqliteDisk& disk, Credentials credentials)
      : network{reactor, broker, credentials},
        links{network},
        services{links, disk},
        socket_gateway{reactor.loop(), broker} {
    socket_gateway.set_users(std::move(credentials.users));
  }

  // The connections' protocols use all the rest.
  ~Parts() { network.abort_all(); }

  Fault listen(const Listener& where, std::string_view setting, std::string_view url_pattern,
               Opening opening) {
    if (where.port == 0) return {};
    auto listener = TcpListener::open(network.reactor(), where, setting,
                                      [this, opening = std::move(opening)](auto socket) {
                                        auto& connection = network.add(std::move(socket), true);
                                        connection.speak(opening(connection));
                                      });
    if (!listener && !where.optional) return listener.error();
    if (!listener) {
      network.loop().log(Severity::warning, listener.error().message + "; going on without it");
      return {};
    }
    const auto authority = authority_of(where.hostname, where.port);
    const auto* secure = network.tls().server() != nullptr ? "s" : "";
    urls.push_back(fmt::format(fmt::runtime(url_pattern), authority, secure));

    listeners.push_back(std::move(*listener));
    return {};
  }

  Network network;
  PeerConnector links;
  Services services;
  SocketGateway socket_gateway;
  std::vector<std::unique_ptr<TcpListener>> listeners;
  Names urls;
  std::optional<Timer> goodbye;
};

Gateway::Gateway(Reactor& reactor, Broker& broker, SqliteDisk& disk, Credentials credentials)
    : parts_{std::make_unique<Parts>(reactor, broker, disk, std::move(credentials))} {}

Gateway::~Gateway() = default;

Fault Gateway::start() {
  auto& parts = *parts_;
  const auto& config = parts.network.config();
  const auto http = [&parts](Connection& connection) {
    return serve_http(connection, parts.services);
  };
  const auto either = [&parts](Connection& connection) {
    return std::make_unique<SocketPortChoice>(connection, parts.services, parts.socket_gateway);
  };
  if (auto fault = parts.listen(config.websocket, "plugin/websocket", kWebUrls, http)) return fault;
  if (auto fault = parts.listen(config.socket, "plugin/socket", kSocketUrl, either)) return fault;
  parts.links.configure();
  return {};
}

const Names& Gateway::urls() const { return parts_->urls; }

void Gateway::reload(Credentials credentials) {
  parts_->socket_gateway.set_users(credentials.users);
  parts_->network.reload(std::move(credentials));
  parts_->links.configure();
}

void Gateway::stop_listening() { parts_->listeners.clear(); }

void Gateway::close(std::function<void()> done) {
  auto& parts = *parts_;
  auto& loop = parts.network.loop();
  parts.network.turn_away_all({Code::unavailable, "the node is shutting down; connect again"});
  parts.links.stop_dialling();
  parts.goodbye.emplace(
      loop, [&parts, &loop, end = loop.now() + kGoodbyeTime, done = std::move(done)] {
        parts.network.flushed() || loop.now() >= end ? done() : parts.goodbye->after(kGoodbyeCheck);
      });
  parts.goodbye->after(kGoodbyeCheck);
}

}  // namespace blaster
