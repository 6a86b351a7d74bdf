// MQTT 3.1.1 at QoS 0, over plain TCP. Its lengths are varints, as Blaster's are.

#include "client/wire/binary.hpp"
#include "test/bench/load/client.hpp"

namespace blaster::bench {
namespace {

class MqttClient final : public Client {
 public:
  MqttClient(const Options& options, std::size_t port) : Client{options, port, Framing::none} {
    // Version 4, a clean session, no keep-alive, and an id of the server's choice.
    constexpr std::string_view kBody{"\0\4MQTT\4\2\0\0\0\0", 12};
    start(kConnect, kBody.size());
    frame_ += kBody;
    ++awaited_;
  }

  void ping() override {
    start(kPingRequest, 0);
    ++awaited_;
  }

  void subscribe(std::string_view topic) override {
    start(kSubscribe, topic.size() + 5);
    frame_.append({0, 1});  // The packet's id.
    append_topic(topic);
    frame_ += '\0';  // The QoS.
    ++awaited_;
  }

  void publish(std::string_view topic, std::uint64_t number) override {
    start(kPublish, 2 + topic.size() + payloads_.bytes());
    append_topic(topic);
    payloads_.append(frame_, number);
  }

 private:
  enum Packet : std::uint8_t {
    kConnect = 0x10,
    kPublish = 0x30,
    kSubscribe = 0x82,
    kPingRequest = 0xc0
  };

  void start(Packet packet, std::size_t bytes) {
    frame_ += static_cast<char>(packet);
    binary::put_varint(frame_, bytes);
  }

  void append_topic(std::string_view topic) {
    frame_.append({0, static_cast<char>(topic.size())}).append(topic);
  }

  void parse(std::string_view& bytes) override {
    while (bytes.size() >= 2) {
      const bool published = bytes[0] == kPublish;
      if (published && bytes.size() < 5) return;  // Its length may be cut short.
      binary::Input input{bytes.substr(1)};
      const auto size = input.varint();
      if (input.rest().size() < size) return;
      const auto body = input.rest().substr(0, size);
      if (published) {
        accept(body.substr(2 + static_cast<std::size_t>(body[1])));
      } else if (body.empty() || body.back() == 0) {
        --awaited_;
      } else {
        unexpected("a refusal");
      }
      bytes = input.rest().substr(size);
    }
  }
};

}  // namespace

std::unique_ptr<Client> connect_mqtt(const Options& options, std::size_t port) {
  return std::make_unique<MqttClient>(options, port);
}

}  // namespace blaster::bench
