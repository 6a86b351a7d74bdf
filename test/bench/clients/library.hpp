#pragma once

// What the benchmark asks of a client library. Every failure throws.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace blaster::bench_clients {

constexpr std::size_t kConfirmedInFlight = 1000;  // As many as `blaster pub --lines` keeps.

class Publisher {
 public:
  virtual ~Publisher() = default;
  virtual void publish(const std::string& topic, const std::string& payload) = 0;
  virtual void finish() = 0;  // Waits until the server has taken all.
};

// Receives all below the topic "bench", on a thread of its own, until destroyed.
class Subscriber {
 public:
  using Receive = std::function<void(std::string_view topic, std::string_view payload)>;

  virtual ~Subscriber() = default;
};

// Confirmed messages are kept in the server's memory, and each is answered.
std::unique_ptr<Publisher> blaster_publisher(const std::string& url, bool confirmed);
std::unique_ptr<Subscriber> blaster_subscriber(const std::string& url, Subscriber::Receive receive);
std::unique_ptr<Publisher> nats_publisher(const std::string& url, bool confirmed);
std::unique_ptr<Subscriber> nats_subscriber(const std::string& url, Subscriber::Receive receive);

// Ends the program, from any thread.
[[noreturn]] void fail_run(const std::string& problem);

}  // namespace blaster::bench_clients
