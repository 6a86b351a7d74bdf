// The only file of this folder that touches the network.

#include "broker/gateway/mqtt/mqtt_protocol.hpp"

#include "broker/gateway/mqtt/client.hpp"
#include "broker/net/network.hpp"
#include "broker/net/websocket.hpp"

namespace blaster::mqtt {
namespace {

// Past this backlog the core leaves a subscriber's messages in the log.
constexpr std::size_t kCongestedBytes = 512 * kKiB;

static_assert(MqttTransport::kLargePayload == kSharedPayloadBytes);

class MqttOverTcp : public Protocol, protected MqttTransport {
 public:
  MqttOverTcp(Connection& connection, MqttContext& node)
      : connection_{connection}, client_{node, *this} {}

  void receive(std::string_view& bytes) override {
    client_.receive(std::exchange(bytes, {}));
    client_.flush();
  }

  bool awaits_drain() const override { return was_congested_; }

  void drained() override {
    was_congested_ = false;
    if (!congested()) client_.drained();
  }

  // TLS says goodbye in the same read as the last packets. The socket's end is read after them.
  bool outlasts_input() override { return paused_; }

  void turn_away(const Error& reason) override { client_.turn_away(reason); }
  std::string_view name() const override { return kProtocolName; }

 protected:
  char* extend(std::size_t size) override { return connection_.output().extend(size); }

  void send_large(std::string_view head, std::string_view payload,
                  const std::string& key) override {
    connection_.send(head);
    connection_.send_shared(
        connection_.network().shared_output().share(key, [payload] { return payload; }));
  }

  void close() override { connection_.close(); }

  Connection& connection_;
  MqttClient client_;

 private:
  void send_now() override { connection_.write_now(); }

  bool congested() const override {
    const bool has_room = connection_.backlog() < kCongestedBytes && !connection_.must_drain();
    if (has_room && connection_.open()) return false;
    was_congested_ = true;
    return true;
  }

  void pause(bool paused) override { connection_.pause(paused_ = paused); }
  Fault hold_input(std::size_t bytes) override { return connection_.hold_input(bytes); }
  void warn(std::string_view text) override { connection_.network().warn(text); }

  void log_in(std::string user, std::string password,
              std::function<void(Result<Login>)> done) override {
    auto answer = [&connection = connection_, done = std::move(done)](const Fault& fault) {
      fault ? done(*fault) : done(connection.login());
    };
    // A WebSocket's handshake may have logged in.
    if (connection_.admitted() && user.empty() && password.empty()) {
      return connection_.network().reactor().post([answer] { answer({}); });
    }
    if (connection_.network().takes_as_token(password)) {
      return connection_.log_in_with_token(std::move(password), std::move(answer));
    }
    connection_.log_in(std::move(user), std::move(password), std::move(answer));
  }

  bool paused_ = false;
  mutable bool was_congested_ = false;
};

// Packets and messages need not begin or end together.
class MqttOverWebSocket final : public MqttOverTcp {
 public:
  using MqttOverTcp::MqttOverTcp;

  void receive(std::string_view& bytes) override {
    // A close must not overtake the packets that wait.
    while (!client_.backlogged() || !socket_.at_control_frame(bytes)) {
      const auto piece = socket_.read(bytes);
      if (!piece) break;
      if (piece->opcode == WebSocket::Opcode::binary) {
        client_.receive(piece->bytes);
      } else {
        socket_.close(WebSocket::Status::unsupported_data, "send MQTT in binary messages");
      }
    }
    client_.flush();
  }

 private:
  char* extend(std::size_t size) override { return socket_.join(WebSocket::Opcode::binary, size); }

  void send_large(std::string_view head, std::string_view payload,
                  const std::string& key) override {
    socket_.start_large(WebSocket::Opcode::binary, head.size() + payload.size());
    MqttOverTcp::send_large(head, payload, key);
  }

  void close() override { socket_.close(WebSocket::Status::normal, {}); }

  WebSocket socket_{connection_, WebSocket::Role::server};
};

}  // namespace

std::unique_ptr<Protocol> serve_mqtt(Connection& connection, MqttContext& node) {
  return std::make_unique<MqttOverTcp>(connection, node);
}

std::unique_ptr<Protocol> serve_mqtt_websocket(Connection& connection, MqttContext& node) {
  return std::make_unique<MqttOverWebSocket>(connection, node);
}

}  // namespace blaster::mqtt
