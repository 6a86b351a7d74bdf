// POST /v1/publish on a keep-alive connection.

#include <algorithm>
#include <cctype>

#include "test/bench/load/client.hpp"
#include "test/bench/load/json_text.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class HttpClient final : public Client {
 public:
  HttpClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::none} {}

  void ping() override {
    frame_ += post("ping", "{}");
    ++awaited_;
  }

 private:
  static std::string post(std::string_view op, std::string_view body) {
    return concat("POST /v1/", op,
                  " HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
                  "Content-Length: ",
                  std::to_string(body.size()), "\r\n\r\n", body);
  }

  std::string encode_publish(const Shape& shape) const override {
    const auto domain =
        options_.domain.empty() ? "" : R"(,"domain":)" + json_string(options_.domain);
    return post("publish", concat(R"({"persistent":)", options_.persistent ? "true" : "false",
                                  domain, publish_members(shape), "}"));
  }

  static std::size_t content_length(std::string_view head) {
    constexpr std::string_view kField = "\ncontent-length: ";
    const auto found =
        std::search(head.begin(), head.end(), kField.begin(), kField.end(),
                    [](unsigned char have, char want) { return std::tolower(have) == want; });
    if (found == head.end()) unexpected(head);
    const std::string_view rest{found + kField.size(), head.end()};
    return to_number(rest.substr(0, rest.find('\r')));
  }

  void parse(std::string_view& bytes) override {
    for (auto rest = bytes; const auto head = take_until(rest, "\r\n\r\n"); bytes = rest) {
      const auto size = content_length(*head);
      if (rest.size() < size) return;
      if (!head->starts_with("HTTP/1.1 200")) unexpected(bytes);
      rest.remove_prefix(size);
      --awaited_;
    }
  }
};

}  // namespace

std::unique_ptr<Client> connect_http(const Options& options, const Traffic& traffic,
                                     std::size_t port) {
  return std::make_unique<HttpClient>(options, traffic, port);
}

}  // namespace blaster::bench
