#pragma once

#include <future>

#include "client/detail/reactor.hpp"

namespace blaster::client::detail {

class Engine;

// The token of the options, or a new one from their source. Throws Failure.
std::string token_of(const Options& options);

// Gets a fresh token for each connection, and for a connection whose token is about to expire. The
// source may block, so it runs on a thread of its own.
class Tokens {
 public:
  using Fetched = std::function<void(const Result<std::string>&)>;

  explicit Tokens(Engine& engine) : engine_{engine} {}

  // Calls back at once if there is no source.
  void fetch(const Fetched& fetched);
  // Renews when two thirds of the time have passed, and after a failure those of what is left.
  void keep_fresh(Millis expires_in);
  void stop() { timer_.reset(); }

 private:
  void await_source(Instant deadline, const Fetched& fetched);
  void renew(const std::string& token);
  void retry(const Error& error);
  bool source_is_running() const;

  Engine& engine_;
  std::future<std::string> supplied_;
  Instant expiry_;
  std::unique_ptr<Timer> timer_;
};

}  // namespace blaster::client::detail
