// Blaster's JSON protocol. It relies on the compact form that a node writes.

#include <deque>

#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class JsonClient final : public Client {
 public:
  JsonClient(const Options& options, std::size_t port)
      : Client{options, port, Framing::text},
        domain_{options.domain.empty() ? "" : R"(,"domain":")" + options.domain + '"'} {
    ask(R"("hello","batch":)", options.per_frame > 1 ? "true" : "false", "}\n");
  }

  void ping() override { ask(R"("ping"})", "\n"); }

  void subscribe(std::string_view topic) override {
    ask(R"("subscribe","initial":false,"domain":")", options_.domain, R"(","sub":")",
        std::to_string(++subscriptions_), R"(","topic":")", topic, "\"}\n");
  }

  void publish(std::string_view topic, std::uint64_t number) override {
    if (options_.persistent) {
      ask(R"("publish")");
    } else {
      append_all(frame_, R"({"op":"publish")");
    }
    if (options_.unlike) append_all(frame_, R"(,"priority":)", number % 2 == 0 ? "4" : "5");
    append_all(frame_, domain_, R"(,"topic":")", topic);
    end_with_payload(number);
  }

  void enqueue(std::string_view queue, std::uint64_t number) override {
    ask(R"("enqueue")", domain_, R"(,"queue":")", queue);
    end_with_payload(number);
  }

  void work(std::size_t /*jobs*/) override {
    if (!pulling_) pull();
  }

 private:
  static constexpr std::string_view kData = R"("data":")";

  void ask(const auto&... op_and_members) {
    append_all(frame_, R"({"id":0,"op":)", op_and_members...);
    ++awaited_;
  }

  void end_with_payload(std::uint64_t number) {
    append_all(frame_, R"(","data":")");
    payloads_.append(frame_, number);
    append_all(frame_, "\"}\n");
  }

  void pull() {
    append_all(frame_, R"({"id":1,"op":"pull","wait":30000)", domain_, R"(,"queue":")", kName,
               R"(","max":)", std::to_string(options_.window), "}\n");
    pulling_ = true;
  }

  void parse(std::string_view& bytes) override {
    while (!bytes.empty()) {
      const auto object = bytes.substr(0, bytes.find('\n'));
      bytes.remove_prefix(std::min(bytes.size(), object.size() + 1));
      if (object.starts_with(R"({"op":"message")")) {
        accept(payload_of(object));
      } else if (object.starts_with(R"({"op":"ok","id":0)")) {
        --awaited_;
      } else if (object.starts_with(R"({"op":"ok","id":1)")) {
        finish(object);
      } else if (object.starts_with(R"({"op":"ok","id":2)")) {
        finished_ += finishing_.front();
        finishing_.pop_front();
      } else {
        unexpected(object);
      }
    }
  }

  // The payload mostly starts where the last one did, which saves the search.
  std::string_view payload_of(std::string_view object) {
    if (data_at_ > object.size() || !object.substr(data_at_).starts_with(kData)) {
      data_at_ = object.find(kData);
      if (data_at_ == std::string_view::npos) unexpected(object);
    }
    const auto rest = object.substr(data_at_ + kData.size());
    return rest.substr(0, rest.find('"'));
  }

  void finish(std::string_view jobs) {
    const auto member = [&](std::string_view lead) {
      return take_until(jobs, lead) ? take_until(jobs, "\"") : std::nullopt;
    };
    const auto before = received_;
    append_all(frame_, R"({"id":2,"op":"done","receipts":[)");
    while (const auto payload = member(kData)) {
      accept(*payload);
      append_all(frame_, "\"", member(R"("receipt":")").value_or(""), "\",");
    }
    if (received_ == before) unexpected(jobs);
    frame_.back() = ']';
    append_all(frame_, "}\n");
    finishing_.push_back(received_ - before);
    pull();
  }

  std::string domain_;
  std::size_t subscriptions_ = 0;
  std::size_t data_at_ = 0;
  bool pulling_ = false;
  std::deque<std::size_t> finishing_;  // How many jobs each unanswered `done` names.
};

}  // namespace

std::unique_ptr<Client> connect_json(const Options& options, std::size_t port) {
  return std::make_unique<JsonClient>(options, port);
}

}  // namespace blaster::bench
