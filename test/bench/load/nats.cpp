// NATS over WebSocket, with JetStream for jobs and for persistent messages.

#include <algorithm>
#include <deque>

#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class NatsClient final : public Client {
 public:
  NatsClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::binary} {
    append_all(frame_, R"(CONNECT {"pedantic":false,"headers":true,"verbose":)",
               verbose() ? "true" : "false", "}\r\n");
    if (verbose()) ++awaited_;
  }

  void ping() override {
    frame_ += "PING\r\n";
    ++awaited_;
  }

  void subscribe(std::string_view topic, bool wildcard) override {
    const auto id =
        listen(concat(subject(topic), wildcard ? ".>" : "", options_.members > 0 ? " g" : ""));
    if (!wildcard) return;
    deliveries_ =
        traffic_.stencils([&](const Shape& shape) { return stanza("MSG", shape, " " + id); });
  }

  // The server handles these in no fixed order, so the second follows the answer to the first.
  void declare_storage() override {
    listen(kAnswers);
    needs_consumer_ = options_.work == "jobs";
    send("$JS.API.STREAM.CREATE.S", kAnswers,
         R"({"name":"S","storage":"file","subjects":[")" +
             concat(kName, needs_consumer_ ? "" : ".>") + R"("],"retention":")" +
             (needs_consumer_ ? "workqueue" : "limits") + R"(","num_replicas":)" +
             std::to_string(options_.replicas) + "}");
    ++awaited_;
  }

  void enqueue(std::string_view queue, std::uint64_t number) override {
    append_all(frame_, "PUB ", queue, " ", kAnswers, size_line_);
    append_payload(number);
    frame_ += "\r\n";
    ++awaited_;
  }

  // Asks for a window ahead, so that a job never waits for its request.
  void work(std::size_t jobs) override {
    if (subscriptions_ == 0) {
      listen(jobs_);
      listen(done_);
      if (options_.workers > 1) ask_for(1);
    }
    if (options_.workers > 1) return;
    expected_ += jobs;
    if (asked_ > expected_) return;
    ask_for(expected_ + options_.window - asked_);
  }

 private:
  static constexpr std::string_view kAnswers = "a";

  // Each connection has subjects of its own for its jobs and their confirmations.
  static std::string own_subject(std::string_view kind) {
    static std::size_t made = 0;
    return concat(kind, std::to_string(++made));
  }

  void ask_for(std::uint64_t jobs) {
    send("$JS.API.CONSUMER.MSG.NEXT.S.W", jobs_, std::to_string(jobs));
    asked_ += jobs;
  }

  void send(std::string_view subject, std::string_view reply_to, std::string_view body) {
    append_all(frame_, "PUB ", subject, " ", reply_to, " ", std::to_string(body.size()), "\r\n",
               body, "\r\n");
  }

  // JetStream confirms what is persistent, and verbose mode the rest.
  bool verbose() const { return options_.confirmed != 0 && options_.persistent == 0; }

  static std::string subject(std::string_view topic) {
    std::string name{topic};
    std::ranges::replace(name, '/', '.');
    return name;
  }

  // Returns the subscription's id.
  std::string listen(std::string_view subject) {
    auto id = std::to_string(++subscriptions_);
    append_all(frame_, "SUB ", subject, " ", id, "\r\n");
    if (verbose()) ++awaited_;
    return id;
  }

  // A PUB or MSG, or with headers an HPUB or HMSG. NATS has no priority and no ttl.
  std::string stanza(std::string_view verb, const Shape& shape, std::string_view id) const {
    std::string headers;
    for (const auto& [name, value] : shape.headers) append_all(headers, name, ": ", value, "\r\n");
    if (!shape.meta.empty()) append_all(headers, "meta: ", shape.meta, "\r\n");
    auto line = concat(verb, " ", subject(shape.topic), id, " ");
    if (options_.persistent) append_all(line, kAnswers, " ");
    if (!headers.empty()) {
      headers = concat("NATS/1.0\r\n", headers, "\r\n");
      line = concat("H", line, std::to_string(headers.size()), " ");
    }
    return concat(line, std::to_string(headers.size() + shape.payload.size()), "\r\n", headers,
                  shape.payload, "\r\n");
  }

  std::string encode_publish(const Shape& shape) const override { return stanza("PUB", shape, ""); }

  void parse(std::string_view& bytes) override {
    if (asked_ > 0) return parse_jobs(bytes);
    while (!bytes.empty()) {
      if (constexpr std::string_view kOk = "+OK\r\n"; bytes.starts_with(kOk)) {
        bytes.remove_prefix(kOk.size());
        --awaited_;
      } else if (!deliveries_.empty() && (bytes[0] == 'M' || bytes[0] == 'H')) {
        if (!take_delivery(bytes)) return;
      } else if (const auto stanza = take_stanza(bytes, "MSG ")) {
        handle(*stanza);
      } else {
        return;
      }
    }
  }

  // False if it has not all come.
  bool take_delivery(std::string_view& bytes) {
    if (bytes.size() < deliveries_[due_shape()].size()) return false;
    const auto stamp = next_delivery(bytes);
    auto& stencil = deliveries_[stamp.shape];
    if (!stencil.begins(bytes, stamp)) wrong_delivery(bytes);
    bytes.remove_prefix(stencil.size());
    return true;
  }

  // With several senders this is a guess, but then all shapes are of one size.
  std::size_t due_shape() const { return traffic_.stamp(received_).shape; }

  void parse_jobs(std::string_view& bytes) {
    std::string_view unacknowledged;
    while (const auto stanza = take_stanza(bytes, "MSG ")) {
      const auto line = stanza->line;
      if (!line.starts_with("MSG bench")) {
        handle(*stanza);
        continue;
      }
      accept_job(stanza->block);
      if (!unacknowledged.empty()) send(unacknowledged, "", "");
      unacknowledged = line.substr(line.rfind(' ') + 1);
    }
    if (unacknowledged.empty()) return;
    // Like Blaster's `done`, a batch of acknowledgements is answered once.
    send(unacknowledged, done_, "");
    if (options_.workers > 1) ask_for(1);
    finishing_.push_back(received_);
  }

  void handle(const Stanza& stanza) {
    if (stanza.line.starts_with("MSG a ")) {
      if (stanza.block.find(R"("error")") != std::string_view::npos) unexpected(stanza.block);
      if (needs_consumer_) return declare_consumer();
      --awaited_;
    } else if (stanza.line.starts_with("MSG d")) {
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

  std::string size_line_ = " " + std::to_string(options_.bytes) + "\r\n";
  std::string jobs_ = own_subject("j");
  std::string done_ = own_subject("d");
  std::size_t subscriptions_ = 0;
  std::vector<Stencil> deliveries_;  // By shape.
  bool needs_consumer_ = false;
  std::uint64_t expected_ = 0;
  std::uint64_t asked_ = 0;
  std::deque<std::uint64_t> finishing_;  // What `finished_` becomes with each answer.
};

}  // namespace

std::unique_ptr<Client> connect_nats(const Options& options, const Traffic& traffic,
                                     std::size_t port) {
  return std::make_unique<NatsClient>(options, traffic, port);
}

}  // namespace blaster::bench
