#pragma once

// A lane is a class of urgency. Each has a stream of its own from an outbox to the master, so that
// its writes can pass those of the others at every link on the way.

#include <algorithm>

#include "broker/log/message.hpp"

namespace blaster {

using Lane = unsigned;  // A higher one is more urgent.
constexpr Lane kDefaultLane = kDefaultPriority;
constexpr Lane kHighestLane = 9;

// A message's priority is its lane. A job's has a wider range and starts from 0, and stays below
// the most urgent messages.
inline Lane lane_of(Op op, std::int32_t priority) {
  if (op != Op::enqueue) return static_cast<Lane>(std::clamp(priority, 0, int{kHighestLane}));
  if (priority <= 0) return priority == 0 ? kDefaultLane : kDefaultLane - 1;
  return kDefaultLane + 1 + static_cast<Lane>(std::min((priority - 1) / 4, 2));
}

}  // namespace blaster
