#include <cassert>

#include "broker/gateway/mqtt/client.hpp"
#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/fuzzer.hpp"
#include "test/support/mqtt_transport.hpp"

namespace {

using namespace blaster;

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
  test::OpenTransport transport;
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
