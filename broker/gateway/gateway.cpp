#include "broker/gateway/gateway.hpp"

#include "broker/gateway/http/http_protocol.hpp"
#include "broker/gateway/mqtt/mqtt_protocol.hpp"

namespace blaster {
namespace {

constexpr auto kWebUrls = "ws{1}://{0}/ws, console http{1}://{0}/";
constexpr auto kSocketUrl = "socket://{0}";
constexpr auto kMqttUrl = "mqtt{1}://{0}";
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

// Tells a client's protocol by its first byte. HTTP alone starts with a capital letter.
class ProtocolChoice final : public Protocol {
 public:
  // `socket` is null on the port that does not speak SOCKET.
  ProtocolChoice(Connection& connection, Services& services, SocketGateway* socket)
      : connection_{connection}, services_{services}, socket_{socket} {}

  void receive(std::string_view& bytes) override {
    auto& network = connection_.network();
    if (socket_ != nullptr && network.config().tls.socket_ssl && !connection_.secure()) {
      network.warn("a client came to the SOCKET port without TLS, against plugin/socket/SSL");
      return connection_.close();
    }
    connection_.speak(protocol_for(bytes.front()));
  }

 private:
  std::unique_ptr<Protocol> protocol_for(char first) {
    if (first == mqtt::kConnectByte) return mqtt::serve_mqtt(connection_, services_.mqtt);
    const bool http = socket_ == nullptr || (first >= 'A' && first <= 'Z');
    return http ? serve_http(connection_, services_)
                : std::make_unique<HandlerProtocol>(socket_->accept(connection_));
  }

  Connection& connection_;
  Services& services_;
  SocketGateway* socket_;
};

}  // namespace

Gateway::Gateway(Reactor& reactor, Broker& broker, SqliteDisk& disk, Credentials credentials)
    : network_{reactor, broker, credentials},
      links_{network_,
             [this](Connection& connection, const std::string& peer, bool compress, auto ended) {
               return std::make_unique<HandlerProtocol>(
                   socket_gateway_.dial(connection, peer, compress, std::move(ended)));
             }},
      mqtt_{reactor.loop(), broker},
      services_{links_, disk, mqtt_},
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
  const auto web = [this](Connection& connection) {
    return std::make_unique<ProtocolChoice>(connection, services_, nullptr);
  };
  const auto any = [this](Connection& connection) {
    return std::make_unique<ProtocolChoice>(connection, services_, &socket_gateway_);
  };
  const auto mqtt = [this](Connection& connection) { return mqtt::serve_mqtt(connection, mqtt_); };
  if (auto fault = listen(config.websocket, "plugin/websocket", kWebUrls, web)) return fault;
  if (auto fault = listen(config.socket, "plugin/socket", kSocketUrl, any)) return fault;
  if (auto fault = listen(config.mqtt, "plugin/mqtt", kMqttUrl, mqtt)) return fault;
  for (const auto& [setting, hostname, port] : config.socket_settings.ports) {
    if (auto fault = listen({hostname, port, true}, setting, kSocketUrl, any)) return fault;
  }
  links_.configure();
  return {};
}

void Gateway::reload(Credentials credentials) {
  socket_gateway_.set_users(credentials.users);
  network_.reload(std::move(credentials));
  mqtt_.reload();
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
