#pragma once

#include <atomic>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "client/detail/reactor.hpp"
#include "client/detail/submit_queue.hpp"

namespace blaster::client::detail {

// 16 characters that no other client will come up with.
std::string random_name();

// The calls that have no answer yet, and when to send them again.
//
// Invariant: writes with one ordering key never take effect out of order. When one is refused for
// now, the others wait until all of them that were in flight are answered. If a later write got
// through meanwhile, the refused one fails instead of being sent again.
class CallTable {
 public:
  // `bytes_received` is that of the present socket, from its dialling on, or else 0.
  CallTable(Reactor& reactor, SubmitQueue& queue, Millis timeout,
            std::function<std::uint64_t()> bytes_received);

  // For a request from the queue, to which it is released once answered.
  void add(Submission& submission, std::string_view frame);
  // For the client's own requests. One fails unless it can be sent now and is answered on this
  // connection.
  void add_once(const Request& request, Millis wait, Answered answered);
  // Sends a write and keeps no record of it. False if it would have to wait.
  bool send_unanswered(const Submission& submission, std::string_view frame);

  // Calls go to `socket` until `disconnect`. Those that were waiting stay so until `send_waiting`.
  void connect(Socket& socket) { socket_ = &socket; }
  void limit_payloads(std::size_t bytes) { payload_limit_ = bytes; }
  std::size_t payload_limit() const { return payload_limit_; }  // From any thread.
  void send_waiting();
  // `problem` says why there is no connection, for the messages of calls that fail.
  void disconnect(const std::string& problem);
  const std::string& problem() const { return problem_; }

  void answer(Reply& reply);
  void fail_all(const Error& error);

 private:
  enum class Tries { once, until_deadline };

  struct Call {
    std::string frame;
    Answered answered;
    Op op{};
    Tries tries{};
    bool unrepeatable = false;  // Once it is perhaps done.
    std::size_t ordering_key = 0;
    std::size_t payload_bytes = 0;
    Instant deadline;
    bool in_flight = false;
    bool perhaps_done = false;
    std::string refusal;  // The last that the node gave.
  };
  using Calls = std::map<std::uint64_t, Call>;

  // The calls that share an ordering key.
  struct Writes {
    std::size_t unanswered = 0;
    std::uint64_t newest_through = 0;  // Calls with lower ids have been overtaken.
  };

  struct Producer {
    std::string prefix;
    std::uint64_t last = 0;
  };

  std::string_view next_dedupe(std::size_t domain_hash);
  void insert(Submission& submission, std::string_view frame, Tries tries);
  std::string with_id(const Submission& submission, std::string_view frame);
  bool fits(std::size_t payload_bytes) const;
  bool is_overtaken(std::uint64_t id, const Call& call) const;
  Answered remove(Calls::iterator call);
  void transmit(Call& call);
  void finish(Calls::iterator call, Reply& reply);
  // Fails each call for which `verdict` has an error.
  void fail_where(const std::function<Fault(std::uint64_t id, const Call&)>& verdict);
  Error giving_up(const Call& call) const;
  bool is_line_moving(Instant now);
  void sweep_soon();

  Reactor& reactor_;
  SubmitQueue& queue_;
  const Millis timeout_;
  const std::function<std::uint64_t()> bytes_received_;
  std::uint64_t received_ = 0;
  Instant last_heard_;
  std::unordered_map<std::size_t, Producer> producers_;  // By the domain's hash.
  std::string dedupe_;  // This and the next are kept for their memory.
  std::string added_fields_;
  Socket* socket_ = nullptr;
  std::string problem_ = "no node has answered yet";
  std::atomic<std::size_t> payload_limit_ = 0;  // 0 until a node has named one.
  std::uint64_t last_id_ = 0;
  Calls calls_;
  std::unordered_map<std::size_t, Writes> writes_;  // By ordering key.
  std::unordered_set<std::size_t> held_keys_;
  std::unique_ptr<Timer> sweep_;
};

}  // namespace blaster::client::detail
