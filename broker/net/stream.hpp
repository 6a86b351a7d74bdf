#pragma once

// How the listener hands a connection to a protocol that does its own framing.

#include <functional>
#include <string>
#include <string_view>

#include "broker/net/shared_output.hpp"
#include "broker/session/common/ports.hpp"
#include "client/wire/error.hpp"

namespace blaster {

// An accepted connection, plain or TLS. Its calls only buffer: none calls the handler back.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void send(std::string_view bytes) = 0;
  virtual void send_shared(SharedBytes bytes) = 0;
  // All further output passes through this, in order and in pieces of any size, as the socket takes
  // it. It may be called after the handler has gone. Its result need last only until its next call.
  using Packer = std::function<std::string_view(std::string_view)>;
  virtual void pack_with(Packer packer) = 0;
  virtual std::size_t backlog() const = 0;
  virtual void pause(bool paused) = 0;  // Reading.
  // Sends what is buffered, then ends the connection and destroys its handler.
  virtual void close() = 0;

  // Says how much of an unfinished request the handler now keeps. A fault means that all
  // connections together would pass `limits/inputBytes`: refuse the request and let go of it.
  virtual Fault hold_input(std::size_t /*bytes*/) { return {}; }

  // Checks a login off the core's thread, and answers on a later turn unless the connection has
  // ended. Until one succeeds, the connection counts as pending and has a deadline.
  virtual void log_in(std::string user, std::string password, std::function<void(Fault)> done) = 0;
  virtual Login login() const = 0;  // The last that passed.
  // Counts as logged in from now on: the client has proved itself in the protocol's own way.
  virtual void admit() = 0;
};

// Destroyed when its connection ends.
class StreamHandler {
 public:
  virtual ~StreamHandler() = default;
  virtual void receive(std::string_view bytes) = 0;
  virtual void drained() = 0;  // The backlog has fallen.
};

}  // namespace blaster
