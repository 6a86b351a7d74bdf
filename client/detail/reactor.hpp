#pragma once

// All that the client needs of the outside world. Callbacks run one at a time, on "the reactor's
// thread", and never from inside the call that set them up.

#include <memory>

#include "client/detail/address.hpp"

namespace blaster::client::detail {

using Instant = std::chrono::steady_clock::time_point;

// Destroying one of these, on the reactor's thread, cancels its callbacks. A callback may do so.
class Timer {
 public:
  virtual ~Timer() = default;
};

class Socket {
 public:
  struct Events {
    std::function<void(std::string_view frames)> received;
    std::function<void(const std::string& problem)> closed;  // Also when it never opened.
  };

  virtual ~Socket() = default;
  // Frames that are sent in one turn leave together, after the handshake if need be.
  virtual void send(std::string_view frame) = 0;
  // 0 until the host has answered, then 1, and more with each byte that arrives.
  virtual std::uint64_t bytes_received() const = 0;
};

class Reactor {
 public:
  virtual ~Reactor() = default;
  virtual void post(std::function<void()> work) = 0;  // From any thread.
  virtual Instant now() const = 0;                    // From any thread.
  virtual std::unique_ptr<Timer> after(Millis delay, std::function<void()> work) = 0;
  virtual std::unique_ptr<Socket> dial(const Address& address, Socket::Events events) = 0;
};

}  // namespace blaster::client::detail
