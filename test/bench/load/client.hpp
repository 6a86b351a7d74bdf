#pragma once

#include <memory>
#include <stdexcept>

#include "test/bench/load/line.hpp"
#include "test/bench/load/options.hpp"
#include "test/bench/load/payloads.hpp"

namespace blaster::bench {

constexpr std::string_view kName = "bench";  // Of the topic or queue that is measured.

// One connection that speaks some broker's protocol. Calls only append to the current frame.
// Payloads must arrive in order from number 0, and any refusal by the server throws.
class Client : public Line {
 public:
  Client(const Options& options, std::size_t port, Framing framing,
         std::string_view subprotocol = {})
      : Line{port, options.ca, framing, subprotocol}, options_{options}, payloads_{options.bytes} {}

  // Asks for an answer that shows that all before it was handled.
  virtual void ping() = 0;

  virtual void subscribe(std::string_view /*topic*/) { unsupported(); }
  virtual void publish(std::string_view /*topic*/, std::uint64_t /*number*/) { unsupported(); }

  // For brokers that must be told before they store what is sent to kName.
  virtual void declare_storage() {}
  virtual void enqueue(std::string_view /*queue*/, std::uint64_t /*number*/) { unsupported(); }
  // Takes this many more jobs from kName as they come, and reports each as done.
  virtual void work(std::size_t /*jobs*/) { unsupported(); }

  std::uint64_t awaited() const { return awaited_; }
  std::uint64_t received() const { return received_; }
  std::uint64_t finished() const { return finished_; }

 protected:
  void accept(std::string_view payload) { payloads_.check(payload, received_++); }

  [[noreturn]] static void unexpected(std::string_view answer) {
    throw std::runtime_error{"the server said: " + std::string{answer.substr(0, 500)}};
  }

  const Options& options_;
  Payloads payloads_;
  std::uint64_t awaited_ = 0;   // Answers that have yet to come.
  std::uint64_t received_ = 0;  // Messages or jobs.
  std::uint64_t finished_ = 0;  // Jobs that the server has confirmed as done.

 private:
  [[noreturn]] void unsupported() const {
    throw std::runtime_error{"protocol " + options_.protocol + " is not used for this work"};
  }
};

std::unique_ptr<Client> connect_json(const Options& options, std::size_t port);
std::unique_ptr<Client> connect_bin(const Options& options, std::size_t port);
std::unique_ptr<Client> connect_socket(const Options& options, std::size_t port);
std::unique_ptr<Client> connect_nats(const Options& options, std::size_t port);
std::unique_ptr<Client> connect_mqtt(const Options& options, std::size_t port);
std::unique_ptr<Client> connect_beanstalk(const Options& options, std::size_t port);

}  // namespace blaster::bench
