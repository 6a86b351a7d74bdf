#pragma once

#include <algorithm>

#include "client/calls.hpp"

namespace blaster::client::detail {

using Answered = std::function<void(Reply&)>;  // Called exactly once; failures are in the Reply.

// How long a node may hold back its answer, cut to what a clock can add.
constexpr Millis kLongestWait{std::int64_t{1} << 40};
inline Millis wait_of(const Request& request) {
  return std::clamp(Millis{request.wait.value_or(0)}, Millis{}, kLongestWait);
}

// The length of the lease that a `pull`, `elect` or `extend` asks for.
inline Millis term_of(const Request& request) {
  const bool leads = request.op == Op::elect || request.receipt.starts_with('e');
  return std::clamp(Millis{request.lease.value_or(leads ? 10'000 : 30'000)}, Millis{},
                    kLongestWait);
}

// Ops with no dedupe key, whose repeat could undo what came after or give a wrong count.
bool is_unrepeatable(Op op);

// What the engine still needs to know of a request once its fields are encoded.
struct Submission {
  Op op{};
  bool needs_dedupe = false;
  bool unconfirmed = false;
  // Equal for writes to one topic, inbox, queue or registry. 0 for a call that need not keep its
  // place.
  std::size_t ordering_key = 0;
  std::size_t domain_hash = 0;  // Each domain's writes are numbered apart.
  std::size_t payload_bytes = 0;
  Millis wait{};
  Answered answered;
};

Submission submission_of(const Request& request, Answered answered);
Submission submission_of(const UnconfirmedPublish& publish);

}  // namespace blaster::client::detail
