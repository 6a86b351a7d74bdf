// Both ends of work=requests. The service sends each payload back, and the asker checks it.

#include <algorithm>

#include "test/bench/load/client.hpp"
#include "test/bench/load/json_text.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

// It relies on the order in which a node writes a request's and an answer's members.
class JsonExchange final : public Client {
 public:
  JsonExchange(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::text} {
    ask(R"("hello","batch":)", options.per_frame > 1 ? "true" : "false");
  }

  void ping() override { ask(R"("ping")"); }
  void subscribe(std::string_view prefix, bool /*wildcard*/) override {
    ask(R"("subscribe","sub":"s","domain":")", options_.domain, R"(","topic":")", prefix, "/#\"");
  }

 private:
  static constexpr std::string_view kData = R"(,"data":)";
  static constexpr std::string_view kReplyTo = R"(,"replyTo":)";

  void ask(const auto&... op_and_members) {
    append_all(frame_, R"({"id":0,"op":)", op_and_members..., "}\n");
    ++awaited_;
  }

  std::string encode_publish(const Shape& shape) const override {
    return concat(R"({"op":"request","id":1)", Stencil::kSerial,
                  options_.domain.empty() ? "" : R"(,"domain":")" + options_.domain + '"',
                  publish_members(shape), "}\n");
  }
  std::string encode_payload(const Shape& shape) const override {
    return json_string(shape.payload);
  }

  void parse(std::string_view& bytes) override {
    while (!bytes.empty()) {
      const auto line = take_until(bytes, "\n");
      take(line ? *line : std::exchange(bytes, {}));
    }
  }

  void take(std::string_view object) {
    if (object.starts_with(R"({"op":"ok","id":0)")) return void(--awaited_);
    const auto data = object.find(kData);
    if (data == std::string_view::npos) unexpected(object);
    const auto rest = object.substr(data + kData.size());
    if (object.starts_with(R"({"op":"ok")")) return accept_job(rest.substr(0, rest.size() - 1));
    const auto payload = rest.substr(0, rest.rfind(R"(,"domain":)"));
    const auto to = object.rfind(kReplyTo);
    if (to == std::string_view::npos) unexpected(object);
    append_all(frame_, R"({"op":"reply")", kData, payload, R"(,"to":)",
               object.substr(to + kReplyTo.size()), "\n");
  }
};

// As its clients do, it takes answers under one wildcard, with a subject for each request.
class NatsExchange final : public Client {
 public:
  NatsExchange(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::binary} {
    frame_ += R"(CONNECT {"pedantic":false,"verbose":false})"
              "\r\n";
  }

  void ping() override {
    frame_ += "PING\r\n";
    ++awaited_;
  }
  void subscribe(std::string_view prefix, bool /*wildcard*/) override {
    append_all(frame_, "SUB ", prefix, ".> 1\r\n");
  }
  void await_answers() override { subscribe(kInbox, true); }

 private:
  static constexpr std::string_view kInbox = "_INBOX";

  std::string encode_publish(const Shape& shape) const override {
    auto subject = shape.topic;
    std::ranges::replace(subject, '/', '.');
    return concat("PUB ", subject, " ", kInbox, ".", Stencil::kSerial, size_line_, shape.payload,
                  "\r\n");
  }

  void parse(std::string_view& bytes) override {
    while (const auto stanza = take_stanza(bytes, "MSG ")) {
      const auto line = stanza->line;
      if (line.starts_with("MSG _INBOX")) {
        accept_job(stanza->block);
      } else if (line.starts_with("MSG ")) {
        append_all(frame_, "PUB", line.substr(line.rfind(' ')), size_line_, stanza->block, "\r\n");
      } else if (line == "PONG") {
        --awaited_;
      } else if (line == "PING") {
        frame_ += "PONG\r\n";
      } else if (!line.starts_with("INFO ")) {
        unexpected(line);
      }
    }
  }

  std::string size_line_ = " " + std::to_string(traffic_.shapes().front().payload.size()) + "\r\n";
};

}  // namespace

std::unique_ptr<Client> connect_exchange(const Options& options, const Traffic& traffic,
                                         std::size_t port) {
  if (options.protocol == "nats") return std::make_unique<NatsExchange>(options, traffic, port);
  return std::make_unique<JsonExchange>(options, traffic, port);
}

}  // namespace blaster::bench
