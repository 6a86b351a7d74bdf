#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <unordered_set>

#include "client/detail/reactor.hpp"
#include "client/wire/reply.hpp"
#include "client/wire/request.hpp"

namespace blaster::client::detail {

using Answered = std::function<void(Reply&)>;  // Called exactly once; failures are in the Reply.

// How long a node may hold back its answer, cut to what a clock can add.
inline Millis wait_of(const Request& request) {
  return Millis{std::clamp<std::int64_t>(request.wait.value_or(0), 0, std::int64_t{1} << 40)};
}

// The calls that have no answer yet, and when to send them again.
//
// Invariant: writes to one topic, queue or registry (an ordering key) never take effect out of
// order. When one is refused for now, its ordering key is held until all that was in flight there
// is answered. If a later write got through meanwhile, the refused one fails instead of being sent
// again.
class CallTable {
 public:
  enum class Tries { once, until_deadline };

  CallTable(Reactor& reactor, Millis timeout);

  // With `once`, a call fails unless it can be sent now and is answered on this connection.
  void add(Request request, Tries tries, Answered answered);

  // Calls go to `socket` until `disconnect`. Those that were waiting stay so until `send_waiting`.
  void connect(Socket& socket) { socket_ = &socket; }
  void limit_payloads(std::size_t bytes) { payload_limit_ = bytes; }
  std::size_t payload_limit() const { return payload_limit_; }  // From any thread.
  void send_waiting();
  // `problem` says why there is no connection, for the messages of calls that fail.
  void disconnect(const std::string& problem);

  void answer(Reply& reply);
  void fail_all(const Error& error);

 private:
  struct Call {
    std::string frame;
    Answered answered;
    Op op{};
    Tries tries{};
    std::size_t ordering_key = 0;  // 0 for a call that need not keep its place.
    std::size_t payload_bytes = 0;
    Instant deadline;
    bool in_flight = false;
    bool perhaps_done = false;
    bool overtaken = false;
    std::string refusal;  // The last that the node gave.
  };
  using Calls = std::map<std::uint64_t, Call>;

  void transmit(Call& call);
  void finish(Calls::iterator call, Reply& reply);
  // Fails each call for which `verdict` has an error.
  void fail_where(const std::function<Fault(const Call&)>& verdict);
  Error giving_up(const Call& call) const;
  void sweep_soon();

  Reactor& reactor_;
  const Millis timeout_;
  const std::string dedupe_prefix_;
  Socket* socket_ = nullptr;
  std::string problem_ = "no node has answered yet";
  std::atomic<std::size_t> payload_limit_ = 0;  // 0 until a node has named one.
  std::uint64_t last_id_ = 0;
  Calls calls_;
  std::unordered_set<std::size_t> held_ordering_keys_;
  std::unique_ptr<Timer> sweep_;
};

}  // namespace blaster::client::detail
