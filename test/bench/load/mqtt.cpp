// MQTT 3.1.1 at QoS 0, over plain TCP. Its lengths are varints, as Blaster's are.

#include "client/wire/binary.hpp"
#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

using namespace std::string_view_literals;

class MqttClient final : public Client {
 public:
  MqttClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::none} {
    // Version 4, a clean session, no keep-alive, and an id of the server's choice.
    frame_ += packet(kConnect, "\0\4MQTT\4\2\0\0\0\0"sv);
    ++awaited_;
  }

  void ping() override {
    frame_ += packet(kPingRequest, "");
    ++awaited_;
  }

  void subscribe(std::string_view topic, bool wildcard) override {
    // The packet's id, the filter and the QoS.
    frame_ +=
        packet(kSubscribe, concat("\0\1"sv, sized(concat(topic, wildcard ? "/#" : "")), "\0"sv));
    ++awaited_;
  }

 private:
  enum Packet : std::uint8_t {
    kConnect = 0x10,
    kPublish = 0x30,
    kSubscribe = 0x82,
    kPingRequest = 0xc0
  };

  static std::string packet(Packet kind, std::string_view body) {
    std::string bytes{static_cast<char>(kind)};
    binary::put_bytes(bytes, body);
    return bytes;
  }

  static std::string sized(std::string_view topic) {
    return std::string{0, static_cast<char>(topic.size())}.append(topic);
  }

  std::string encode_publish(const Shape& shape) const override {
    return packet(kPublish, sized(shape.topic) + shape.payload);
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
        const auto topic = body.substr(2, static_cast<std::size_t>(body[1]));
        accept_message(topic, body.substr(2 + topic.size()));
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

std::unique_ptr<Client> connect_mqtt(const Options& options, const Traffic& traffic,
                                     std::size_t port) {
  return std::make_unique<MqttClient>(options, traffic, port);
}

}  // namespace blaster::bench
