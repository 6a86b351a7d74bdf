#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace blaster::work {

// Numbers a domain's jobs, across its queues, in the order of their arrival. Never reused.
using JobId = std::uint64_t;

// The domain's own time in milliseconds. It follows the master's monotonic clock, and the wall
// clock only from the last record to the next start.
using Time = std::int64_t;
constexpr Time kNever = std::numeric_limits<Time>::max();

// The first byte of a queue's key and of its receipts. No op reaches a queue of another kind than
// its own.
enum class Kind : char { queue = 'q', inbox = 'i', election = 'e' };

// The numbers are stored.
enum class State : std::uint8_t {
  ready,
  delayed,
  leased,
  dead,
  expired,  // Dead because of its `ttl`.
  parked,   // A bucket beyond the present count.
  gone,     // Finished; its records have yet to be reclaimed.
};

constexpr std::size_t kLargePayloadBytes = 2048;  // Longer records are `large`.

// All that memory holds of a job.
struct JobSlot {
  JobId id = 0;
  std::int32_t priority = 0;
  State state = State::ready;
  Time time = 0;  // When it became ready, or will.
  Time deadline = kNever;
  std::uint32_t attempts = 0;
  bool large = false;      // Its payload is worth erasing by itself.
  bool annotated = false;  // It may have a FailureReason or further aliases.

  bool waiting() const { return state == State::ready || state == State::delayed; }
  bool dead() const { return state == State::dead || state == State::expired; }
};

}  // namespace blaster::work
