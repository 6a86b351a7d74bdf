#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"

namespace blaster::client {

using Millis = std::chrono::milliseconds;

// Where and how a client connects.
struct Options {
  Names urls{"ws://127.0.0.1:3412"};  // Tried in turn, at the start and after a loss.
  std::string user;
  std::string password;

  std::string ca_file;           // PEM. Empty means the system's authorities.
  std::string cert_file;         // PEM: a client certificate, which can stand in for the password.
  std::string key_file;          // PEM. Empty if the key is in `cert_file`.
  bool allow_cleartext = false;  // Lets a password or token go over ws:// to another machine.

  bool wait_for_node = false;    // Else calls fail at once if no node answers at the start.
  Millis connect_timeout{5000};  // For each URL, and again while its login gets on.
  Millis timeout{30'000};        // How long a call is tried, on top of its own `wait`.

  std::size_t max_calls = 10'000;          // Unanswered, or unconfirmed and unread, at one time.
  std::size_t max_call_bytes = 64U << 20;  // Their payloads together.
  std::size_t subscription_bytes = 16U << 20;  // Received and not yet taken, for each one.

  // Told, for a log, of connections lost and regained, and of unconfirmed publishes that failed.
  // Runs on the client's own thread or strand, so it must not make blocking calls.
  std::function<void(const std::string&)> on_notice;

  Millis linger{5000};  // How long leases and what is ephemeral outlive a broken connection.

  std::string token;  // A JWT, in place of `user` and `password`.
  // Or else asked for one at each connection, and before each expiry. It runs on a thread of its
  // own, and may block or throw.
  std::function<std::string()> token_source;
};

// What blocking calls throw.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const Error& error) : std::runtime_error{error.message}, code_{error.code} {}

  Code code() const { return code_; }

 private:
  Code code_;
};

// Whether the same call may well succeed later.
constexpr bool is_transient(Code code) {
  return code == Code::unavailable || code == Code::timeout;
}

}  // namespace blaster::client
