#pragma once

// The seam between the core and its clients: the gateways, or the simulator.
//
// Everything runs on the core's thread. The core calls a ClientSink from inside its own work, so
// those calls must not call back into the core or destroy a RequestSink: they buffer, and act on a
// later turn.

#include <string>
#include <string_view>

#include "broker/access/allowance.hpp"
#include "broker/base/claims.hpp"
#include "broker/base/command.hpp"
#include "broker/log/slice.hpp"
#include "client/wire/reply.hpp"

namespace blaster {

// `message` events, by reference. All receivers of live messages get them one after another, so a
// gateway need only keep its last encoding to encode each message once.
struct Delivery {
  std::string_view sub;
  std::string_view log;  // Empty for dirty reads.
  const Slice& messages;
  bool initial = false;
  bool stale = false;  // Initial values from a copy whose master is out of reach.
};

inline Reply to_reply(const Body& answer) {
  Reply reply;
  reply.id = answer.id;
  reply.data = answer.data();
  const auto extras = unpack_extras(answer.extras);
  if (!extras.content_type.empty()) reply.content_type = extras.content_type;
  if (!extras.headers.empty()) reply.headers = unpack_headers(extras.headers);
  return reply;
}

// A client's connection, as the core sees it.
class ClientSink {
 public:
  virtual ~ClientSink() = default;
  virtual void reply(const Reply& reply) = 0;  // Every error; an `ok` if the request had an id.
  // The same for each of the writes, under its own id. `seq` counts on from the first.
  virtual void reply_to_each(const Slice& writes, const Reply& first) {
    auto next = first;
    for (std::uint32_t index = 0; index < writes.count; ++index) {
      next.id = writes[index].id;
      reply(next);
      if (next.seq) ++*next.seq;
    }
  }
  // The `ok` to a `request`, with the id, payload, content type and headers of `answer`.
  virtual void reply_with(const Body& answer) { reply(to_reply(answer)); }
  virtual void deliver(const Delivery& delivery) = 0;

  virtual void notify(const Event& event) = 0;  // All other events, and the inbox's messages.
  // Whether it can answer a `request`. Those come as deliveries without a log.
  virtual bool takes_requests() const { return false; }
  // While true, the core sends no messages. Call RequestSink::drained when it ends.
  virtual bool congested() const = 0;
  // Starts a round trip behind all that is on its way in either direction, and returns its number.
  virtual std::uint32_t probe() { return 0; }
  // Whether that round trip is still held up, although bytes have moved within `span`.
  virtual bool is_held_up(std::uint32_t /*probe*/, Duration /*span*/) { return false; }
  // Stop, or go on, reading from the client. Requests that were already read may still be handed
  // in. A paused client's silence is not its fault.
  virtual void pause(bool paused) = 0;
  // End the connection after telling the client why: its login has been removed, or its session
  // has ended or been taken over.
  virtual void dismiss(const Error& reason) = 0;

  // For a client that stores its subscriptions, and resumes them after this node's restart; see
  // Subscription::Options::behind.
  virtual std::optional<bool> was_behind(std::string_view /*sub*/) const { return std::nullopt; }
  virtual void note_behind(std::string_view /*sub*/, bool /*behind*/) {}
};

struct Login {
  std::string user;     // Checked already, or taken on trust where nobody logs in.
  bool lasting = true;  // False for HTTP: no subscriptions, and leases outlive the session.
  ClaimsPtr claims;     // The gateway ends the connection when they expire.
  AllowancePtr allowance;
};

// The core's side of a client's connection. Destroy it when the connection ends.
class RequestSink {
 public:
  virtual ~RequestSink() = default;
  // May move from the request's members; the object itself can be reused. `hello` is only
  // answered here: logging in is the gateway's work.
  virtual void request(Request& request) = 0;
  // The same for the command's request, which then need not be moved into one. The core fills in
  // the other members.
  virtual void request(Command& command) = 0;
  // The same for a write, but it is only gathered into a block. Call flush() once all that has
  // arrived is handed in, and before any other connection is served.
  virtual void write(const Write& write) = 0;
  virtual void flush() = 0;
  virtual void drained() = 0;
  // The same user has logged in again, perhaps with other rights. What needs more than those ends.
  virtual void renew(const Login& login) = 0;
};

// For an admin: the connections of all gateways.
class ConnectionTable {
 public:
  virtual ~ConnectionTable() = default;
  virtual Reply list(std::string_view page, std::size_t limit) = 0;
  virtual bool end(std::string_view name, const Error& reason) = 0;  // False if there is none.
};

}  // namespace blaster
