#include <cassert>

#include "broker/gateway/mqtt/client.hpp"
#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/fuzzer.hpp"

namespace {

using namespace blaster;

// A connection on which every login succeeds.
struct OpenTransport final : mqtt::MqttTransport {
  char* extend(std::size_t size) override { return output.extend(size); }
  void send_large(std::string_view head, std::string_view payload,
                  const std::string& /*key*/) override {
    output.append(head);
    output.append(payload);
  }
  bool congested() const override { return false; }
  void pause(bool /*paused*/) override {}
  Fault hold_input(std::size_t /*bytes*/) override { return {}; }
  void log_in(std::string /*user*/, std::string /*password*/,
              std::function<void(Result<Login>)> done) override {
    login = std::move(done);
  }
  void close() override { closed = true; }
  void warn(std::string_view /*text*/) override {}

  ByteBuffer output;
  bool closed = false;
  std::function<void(Result<Login>)> login;
};

// Whatever came in, what goes out is whole packets.
void check_framing(std::string_view output) {
  while (!output.empty()) {
    const auto header = mqtt::read_fixed_header(output, mqtt::MqttVersion::v5);
    assert(header && header->packet_bytes() <= output.size());
    output.remove_prefix(header->packet_bytes());
  }
}

void converse(test::FuzzNode& node, mqtt::MqttContext& context, std::string_view bytes,
              std::size_t piece) {
  OpenTransport transport;
  mqtt::MqttClient client{context, transport};
  for (std::size_t at = 0; at < bytes.size() && !transport.closed; at += piece) {
    client.receive(bytes.substr(at, piece));
    client.flush();
    if (transport.login) std::exchange(transport.login, {})(Login{"joe"});
    node.settle();
  }
  node.settle();
  check_framing(transport.output.view());
}

}  // namespace

// What an MQTT client sends: first in small pieces, then at once to the session that it has left.
BLASTER_FUZZ(bytes) {
  test::FuzzNode node;
  mqtt::MqttContext context{node.loop(), node.broker()};
  converse(node, context, bytes, 23);
  converse(node, context, bytes, bytes.size());
  node.settle(std::chrono::seconds{20});
}
