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
  std::size_t payload_bytes = 0;
  Millis wait{};
  Answered answered;
};

Submission submission_of(const Request& request, Answered answered);
Submission submission_of(const UnconfirmedPublish& publish);

}  // namespace blaster::client::detail
