// xmlBlaster's SOCKET protocol, oneway in both directions.

#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

using namespace std::string_view_literals;

class SocketClient final : public Client {
 public:
  SocketClient(const Options& options, std::size_t port) : Client{options, port, Framing::none} {
    const auto name = "bench" + std::to_string(descriptor());
    ask("connect",
        "<qos><securityService><![CDATA[<user>" + name +
            "</user><passwd>none</passwd>]]></securityService><session name='client/" + name +
            "'/><queue relating='callback'><callback type='SOCKET' oneway='true' "
            "pingInterval='0'/></queue></qos>",
        "");
  }

  void ping() override { ask("ping", "<qos/>", ""); }

  void subscribe(std::string_view topic) override {
    ask("subscribe", "<qos/>", "<key oid='" + std::string{topic} + "'/>");
  }

  void publish(std::string_view topic, std::uint64_t number) override {
    const auto start = begin("publishOneway");
    append_all(frame_, "<qos/>\0<key oid='"sv, topic, "'/>\0"sv, size_, kEnd);
    payloads_.append(frame_, number);
    end(start);
  }

 private:
  static constexpr std::size_t kLengthBytes = 10;
  static constexpr std::size_t kFlagBytes = 6;
  static constexpr std::string_view kEnd = "\0"sv;

  std::size_t begin(std::string_view method) {
    const auto start = frame_.size();
    frame_.append(kLengthBytes, ' ');
    append_all(frame_, "\0\0I\0\0"sv, "10\0"sv, method, kEnd, secret_, "\0\0"sv);
    return start;
  }

  void end(std::size_t start) {
    const auto length = std::to_string(frame_.size() - start);
    frame_.replace(start + kLengthBytes - length.size(), length.size(), length);
  }

  void ask(std::string_view method, std::string_view qos, std::string_view key) {
    const auto start = begin(method);
    append_all(frame_, qos, kEnd, key, kEnd, "0", kEnd);
    end(start);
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
      take_field(body);  // The key.
      const auto size = to_number(take_field(body));
      accept(body.substr(0, size));
      body = body.substr(size);
    }
  }

  std::string size_ = std::to_string(payloads_.bytes());
  std::string secret_;
};

}  // namespace

std::unique_ptr<Client> connect_socket(const Options& options, std::size_t port) {
  return std::make_unique<SocketClient>(options, port);
}

}  // namespace blaster::bench
