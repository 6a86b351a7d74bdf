// NATS over WebSocket, with JetStream for jobs and for persistent messages.

#include <deque>

#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class NatsClient final : public Client {
 public:
  NatsClient(const Options& options, std::size_t port) : Client{options, port, Framing::binary} {
    append_all(frame_, R"(CONNECT {"verbose":false,"pedantic":false})", "\r\n");
  }

  void ping() override {
    frame_ += "PING\r\n";
    ++awaited_;
  }

  void subscribe(std::string_view topic) override {
    append_all(frame_, "SUB ", topic == "#" ? ">" : topic, " ", std::to_string(++subscriptions_),
               "\r\n");
  }

  void publish(std::string_view topic, std::uint64_t number) override {
    if (options_.persistent) return enqueue(topic, number);
    append_all(frame_, "PUB ", topic);
    end_with_payload(number);
  }

  // The server handles these in no fixed order, so the second follows the answer to the first.
  void declare_storage() override {
    subscribe(kAnswers);
    needs_consumer_ = options_.work == "jobs";
    send("$JS.API.STREAM.CREATE.S", kAnswers,
         R"({"name":"S","storage":"file","subjects":[")" + std::string{kName} +
             R"("],"retention":")" + (needs_consumer_ ? "workqueue" : "limits") +
             R"(","num_replicas":)" + std::to_string(options_.replicas) + "}");
    ++awaited_;
  }

  void enqueue(std::string_view queue, std::uint64_t number) override {
    append_all(frame_, "PUB ", queue, " ", kAnswers);
    end_with_payload(number);
    ++awaited_;
  }

  // Asks for a window ahead, so that a job never waits for its request.
  void work(std::size_t jobs) override {
    if (subscriptions_ == 0) {
      subscribe(kJobs);
      subscribe(kDone);
    }
    expected_ += jobs;
    if (asked_ > expected_) return;
    const auto batch = expected_ + options_.window - asked_;
    send("$JS.API.CONSUMER.MSG.NEXT.S.W", kJobs, std::to_string(batch));
    asked_ += batch;
  }

 private:
  static constexpr std::string_view kAnswers = "a";
  static constexpr std::string_view kJobs = "j";
  static constexpr std::string_view kDone = "d";

  void send(std::string_view subject, std::string_view reply_to, std::string_view body) {
    append_all(frame_, "PUB ", subject, " ", reply_to, " ", std::to_string(body.size()), "\r\n",
               body, "\r\n");
  }

  void end_with_payload(std::uint64_t number) {
    frame_ += size_line_;
    payloads_.append(frame_, number);
    append_all(frame_, "\r\n");
  }

  void parse(std::string_view& bytes) override {
    std::string_view unacknowledged;
    while (const auto stanza = take_stanza(bytes, "MSG ")) {
      const auto line = stanza->line;
      if (!line.starts_with("MSG bench")) {
        handle(*stanza);
        continue;
      }
      accept(stanza->block);
      if (asked_ == 0) continue;
      if (!unacknowledged.empty()) send(unacknowledged, "", "");
      unacknowledged = line.substr(line.rfind(' ') + 1);
    }
    if (unacknowledged.empty()) return;
    // Like Blaster's `done`, a batch of acknowledgements is answered once.
    send(unacknowledged, kDone, "");
    finishing_.push_back(received_);
  }

  void handle(const Stanza& stanza) {
    if (stanza.line.starts_with("MSG a ")) {
      if (stanza.block.find(R"("error")") != std::string_view::npos) unexpected(stanza.block);
      if (needs_consumer_) return declare_consumer();
      --awaited_;
    } else if (stanza.line.starts_with("MSG d ")) {
      finished_ = finishing_.front();
      finishing_.pop_front();
    } else if (stanza.line == "PONG") {
      --awaited_;
    } else if (stanza.line == "PING") {
      frame_ += "PONG\r\n";
    } else if (!stanza.line.starts_with("INFO ")) {
      unexpected(stanza.line);
    }
  }

  void declare_consumer() {
    needs_consumer_ = false;
    send("$JS.API.CONSUMER.DURABLE.CREATE.S.W", kAnswers,
         R"({"stream_name":"S","config":{"durable_name":"W","ack_policy":"explicit"}})");
  }

  std::string size_line_ = " " + std::to_string(payloads_.bytes()) + "\r\n";
  std::size_t subscriptions_ = 0;
  bool needs_consumer_ = false;
  std::uint64_t expected_ = 0;
  std::uint64_t asked_ = 0;
  std::deque<std::uint64_t> finishing_;  // What `finished_` becomes with each answer.
};

}  // namespace

std::unique_ptr<Client> connect_nats(const Options& options, std::size_t port) {
  return std::make_unique<NatsClient>(options, port);
}

}  // namespace blaster::bench
