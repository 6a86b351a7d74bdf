#pragma once

// The seam between the core and whatever carries its bytes: the gateways, or the simulator.
//
// Everything runs on the core's thread. The core calls a ClientSink or LinkTransport from inside
// its own work, so those calls must not call back into the core or destroy a RequestSink or
// LinkReceiver: they buffer, and act on a later turn.

#include <string>
#include <string_view>

#include "broker/log/message.hpp"
#include "client/wire/reply.hpp"
#include "client/wire/request.hpp"

namespace blaster {

// A `message` event, by reference. All receivers of a live message get it one after another, so a
// gateway need only keep its last encoding to encode each message once.
struct Delivery {
  std::string_view sub;
  std::string_view log;  // Empty for a dirty read.
  const MessagePtr& message;
  bool initial = false;
  Run run;  // Further events, for a client that takes them so.
};

// A client's connection, as the core sees it.
class ClientSink {
 public:
  virtual ~ClientSink() = default;
  virtual void reply(const Reply& reply) = 0;  // Every error; an `ok` if the request had an id.
  virtual void deliver(const Delivery& delivery) = 0;
  virtual bool takes_runs() const { return false; }
  virtual void notify(const Event& event) = 0;  // All other events, and the inbox's messages.
  // While true, the core sends no messages. Call RequestSink::drained when it ends.
  virtual bool congested() const = 0;
  // Stop, or go on, reading from the client. Requests that were already read may still be handed
  // in. A paused client's silence is not its fault.
  virtual void pause(bool paused) = 0;
  // End the connection after telling the client why: its login has been removed.
  virtual void dismiss(const Error& reason) = 0;
};

// The core's side of a client's connection. Destroy it when the connection ends.
class RequestSink {
 public:
  virtual ~RequestSink() = default;
  // May move from the request's members; the object itself can be reused. `hello` is only
  // answered here: logging in is the gateway's work.
  virtual void request(Request& request) = 0;
  // The same as a request for `first`, a publish without an id, and then one like it for each item.
  virtual void publish(Request& first, const Burst& burst) = 0;
  virtual void drained() = 0;
};

struct Login {
  std::string user;     // Checked already, or taken on trust where there is no users' file.
  bool lasting = true;  // False for HTTP: no subscriptions, and leases outlive the session.
};

// An ordered byte stream to another node. It may be cut into pieces anywhere.
class LinkTransport {
 public:
  virtual ~LinkTransport() = default;
  virtual void send(std::string_view bytes) = 0;
  // Bytes that the network has not taken yet. Call LinkReceiver::drained whenever it falls.
  virtual std::size_t backlog() const = 0;
  virtual void close(std::string_view reason) = 0;
};

// The core's side of a LinkTransport. Destroy it when the connection ends. The core sends the
// heartbeats and notices silence, so hand it bytes as they arrive.
class LinkReceiver {
 public:
  virtual ~LinkReceiver() = default;
  virtual void receive(std::string_view bytes) = 0;
  virtual void drained() = 0;
};

}  // namespace blaster
