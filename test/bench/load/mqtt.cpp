// MQTT 3.1.1, over TCP or WebSocket: QoS 1 both ways with `persistent`, else QoS 0. Its lengths are
// varints, as Blaster's are.

#include "client/wire/binary.hpp"
#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

using namespace std::string_view_literals;

class MqttClient final : public Client {
 public:
  MqttClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, options.protocol == "mqtt" ? Framing::none : Framing::binary,
               "mqtt"} {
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
    frame_ += packet(kSubscribe, concat("\0\1"sv, sized(concat(topic, wildcard ? "/#" : "")),
                                        confirms() ? "\1"sv : "\0"sv));
    ++awaited_;
  }

 private:
  enum Packet : std::uint8_t {
    kConnect = 0x10,
    kPublish = 0x30,
    kPublishAtQos1 = 0x32,
    kPublishAck = 0x40,
    kSubscribe = 0x82,
    kSubscribeAck = 0x90,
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
    if (!confirms()) return packet(kPublish, sized(shape.topic) + shape.payload);
    return packet(kPublishAtQos1, sized(shape.topic) + "id" + shape.payload);
  }

  void number_publish(std::size_t at) override {
    binary::Input input{std::string_view{frame_}.substr(at + 1)};
    input.varint();
    auto* body = frame_.data() + frame_.size() - input.rest().size();
    last_id_ = last_id_ % 0xffff + 1;
    body[2 + body[1]] = static_cast<char>(last_id_ >> 8);
    body[3 + body[1]] = static_cast<char>(last_id_);
  }

  void parse(std::string_view& bytes) override {
    while (bytes.size() >= 2) {
      const auto kind = static_cast<std::uint8_t>(bytes[0]);
      const bool published = kind == (confirms() ? kPublishAtQos1 : kPublish);
      if (published && bytes.size() < 5) return;  // Its length may be cut short.
      binary::Input input{bytes.substr(1)};
      const auto size = input.varint();
      if (input.rest().size() < size) return;
      const auto body = input.rest().substr(0, size);
      if (published) {
        take_message(body);
      } else if (body.empty() || kind == kPublishAck ||
                 body.back() == (kind == kSubscribeAck && confirms() ? 1 : 0)) {
        --awaited_;
      } else {
        unexpected("a refusal");
      }
      bytes = input.rest().substr(size);
    }
  }

  void take_message(std::string_view body) {
    const auto topic = body.substr(2, static_cast<std::size_t>(body[1]));
    const auto id = body.substr(2 + topic.size(), confirms() ? 2 : 0);
    accept_message(topic, body.substr(2 + topic.size() + id.size()));
    if (!confirms()) return;
    frame_ += packet(kPublishAck, id);
    if (options_.per_frame == 1) end_frame();
  }

  unsigned last_id_ = 0;
};

}  // namespace

std::unique_ptr<Client> connect_mqtt(const Options& options, const Traffic& traffic,
                                     std::size_t port) {
  return std::make_unique<MqttClient>(options, traffic, port);
}

}  // namespace blaster::bench
