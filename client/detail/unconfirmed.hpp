#pragma once

#include <deque>
#include <set>

#include "client/detail/call_table.hpp"

namespace blaster::client::detail {

// Publishes that get no answer of their own. A node reads in order, so the answer to a `ping` shows
// that it has read all those before it; until then they count against the client's bounds.
//
// One that cannot be sent at once, in its place, becomes a memory-only call with an id. The call
// table thus keeps the order of both kinds.
class Unconfirmed {
 public:
  using Flushed = std::function<void(const Fault&)>;
  using Notice = std::function<void(const std::string&)>;

  Unconfirmed(CallTable& calls, SubmitQueue& queue, Notice notice)
      : calls_{calls}, queue_{queue}, notice_{std::move(notice)} {}

  void add(Submission& submission, std::string_view frame);
  // To be called after a run of `add`s.
  void ping_if_due();

  // For an error that has no id. False if it cannot be about one of these publishes.
  bool refused(const Error& error);

  // Calls back once all so far are settled, with the first failure since the last flush.
  void flush(Flushed flushed);

 private:
  // Publishes that were sent, and that one ping stands for.
  struct Run {
    std::uint64_t first = 0;
    std::size_t count = 0;
    std::size_t payload_bytes = 0;
  };

  void on_pong(const Run& run, const Fault& fault);
  void settle(std::uint64_t number);
  void fail(const Error& error);

  CallTable& calls_;
  SubmitQueue& queue_;
  const Notice notice_;
  std::uint64_t last_ = 0;             // Publishes are numbered from 1.
  std::set<std::uint64_t> unsettled_;  // The first of each run, and those that became calls.
  Run unpinged_;
  std::size_t pings_ = 0;                                  // Unanswered.
  std::deque<std::pair<std::uint64_t, Flushed>> flushes_;  // With the last that each waits for.
  Fault failure_;
  bool noticed_ = false;  // A failure, since the last pong.
};

}  // namespace blaster::client::detail
