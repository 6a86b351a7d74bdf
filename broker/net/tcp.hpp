#pragma once

// TCP on the reactor. Callbacks come on the core's thread, awake, and never once the object that
// was given them is gone.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "broker/net/reactor.hpp"
#include "config/config.hpp"

namespace blaster {

// A connected socket that never blocks. It holds no buffers: it says when to read or write.
class TcpSocket {
 public:
  using Watcher = Poller::Watcher;

  virtual ~TcpSocket() = default;
  // The bytes moved, perhaps none; empty once that direction has ended.
  virtual std::optional<std::size_t> read(std::span<char> into) = 0;
  virtual std::optional<std::size_t> write(std::string_view bytes) = 0;
  // The same on the reactor's sending thread. No other write may start until `done`, which must
  // itself keep the bytes alive.
  using Written = std::function<void(std::optional<std::size_t>)>;
  virtual void write_aside(std::string_view bytes, Written done) = 0;
  // Each calls the watcher once.
  virtual void await_readable(Watcher& watcher) = 0;
  virtual void await_writable(Watcher& watcher) = 0;
  virtual void finish_writing() = 0;
  // Keeps the kernel from taking much more than the network can carry now.
  virtual void limit_unsent() = 0;
  virtual void lift_unsent_limit() = 0;

  virtual std::size_t unacknowledged() = 0;  // Bytes written that the peer has not taken.

  virtual std::string peer() const = 0;  // Its address, without the port.
  virtual bool loopback() const = 0;
};

class TcpListener {
 public:
  using Accepted = std::function<void(std::unique_ptr<TcpSocket>)>;

  // `setting` is the keys' common part, such as "plugin/socket", for errors.
  static Result<std::unique_ptr<TcpListener>> open(Reactor& reactor, const Listener& where,
                                                   std::string_view setting, Accepted accepted);
  virtual ~TcpListener() = default;
};

// A call in progress. Names are resolved on another thread.
class TcpDial {
 public:
  using Answer = std::function<void(Result<std::unique_ptr<TcpSocket>>)>;

  // `answer` may destroy the dial.
  static std::unique_ptr<TcpDial> start(Reactor& reactor, const std::string& host,
                                        std::uint16_t port, Answer answer);
  virtual ~TcpDial() = default;
};

bool is_ip_address(const std::string& host);

// "host:port", as in a URL.
std::string authority_of(std::string_view host, std::uint16_t port);

}  // namespace blaster
