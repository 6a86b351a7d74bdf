// xmlBlaster's SOCKET protocol, oneway in both directions.

#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

using namespace std::string_view_literals;

class SocketClient final : public Client {
 public:
  SocketClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::none} {
    const auto name = "bench" + std::to_string(descriptor());
    ask("connect",
        "<qos><securityService><![CDATA[<user>" + name +
            "</user><passwd>none</passwd>]]></securityService><session name='client/" + name +
            "'/><queue relating='callback'><callback type='SOCKET' oneway='true' "
            "pingInterval='0'/></queue></qos>",
        "");
  }

  void ping() override { ask("ping", "<qos/>", ""); }

  void subscribe(std::string_view topic, bool wildcard) override {
    ask("subscribe", "<qos/>",
        wildcard ? concat("<key queryType='XPATH'>//key[starts-with(@oid,'", topic, "/')]</key>")
                 : concat("<key oid='", topic, "'/>"));
  }

 private:
  static constexpr std::size_t kLengthBytes = 10;
  static constexpr std::size_t kFlagBytes = 6;
  static constexpr std::string_view kEnd = "\0"sv;

  std::string call(std::string_view method, std::string_view qos, std::string_view key,
                   std::string_view content) const {
    const auto body = concat("\0\0I\0\0"sv, "10\0"sv, method, kEnd, secret_, "\0\0"sv, qos, kEnd,
                             key, kEnd, std::to_string(content.size()), kEnd, content);
    const auto length = std::to_string(kLengthBytes + body.size());
    return concat(std::string(kLengthBytes - length.size(), ' '), length, body);
  }

  std::string encode_publish(const Shape& shape) const override {
    return call("publishOneway", "<qos/>", concat("<key oid='", shape.topic, "'/>"), shape.payload);
  }

  void ask(std::string_view method, std::string_view qos, std::string_view key) {
    frame_ += call(method, qos, key, "");
    ++awaited_;
  }

  static std::string_view take_field(std::string_view& body) {
    const auto field = take_until(body, kEnd);
    if (!field) unexpected(body);
    return *field;
  }

  void parse(std::string_view& bytes) override {
    while (bytes.size() >= kLengthBytes) {
      const auto length = bytes.substr(0, kLengthBytes);
      const auto size = to_number(length.substr(length.find_first_not_of(' ')));
      if (bytes.size() < size) return;
      handle(bytes.substr(kLengthBytes, size - kLengthBytes));
      bytes.remove_prefix(size);
    }
  }

  void handle(std::string_view frame) {
    const auto type = frame[2];
    auto body = frame.substr(kFlagBytes);
    take_field(body);  // The request's id.
    const auto method = take_field(body);
    take_field(body);  // The session's secret.
    take_field(body);  // The length before compression.
    if (type == 'R') {
      --awaited_;
      if (method != "connect" || !take_until(body, "sessionId='")) return;
      secret_ = body.substr(0, body.find('\''));
      return;
    }
    if (type != 'I' || method != "updateOneway") unexpected(body);
    while (!body.empty()) {
      take_field(body);  // The QoS.
      auto key = take_field(body);
      if (!take_until(key, "oid='")) unexpected(key);
      const auto size = to_number(take_field(body));
      accept_message(key.substr(0, key.find('\'')), body.substr(0, size));
      body = body.substr(size);
    }
  }

  std::string secret_;
};

}  // namespace

std::unique_ptr<Client> connect_socket(const Options& options, const Traffic& traffic,
                                       std::size_t port) {
  return std::make_unique<SocketClient>(options, traffic, port);
}

}  // namespace blaster::bench
