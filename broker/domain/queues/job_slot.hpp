#pragma once

#include <compare>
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
  blocked,  // Ready but for an earlier job of its key.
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
  bool has_turn = false;   // Of its key's unfinished jobs, it is the one that may run.
  std::uint64_t key = 0;   // Hashes, of 63 bits; 0 for none.
  std::uint64_t unique = 0;

  bool operator==(const JobSlot&) const = default;
  bool due() const { return state == State::ready || state == State::blocked; }
  bool waiting() const { return due() || state == State::delayed; }
  bool unfinished() const { return waiting() || state == State::leased; }
  bool dead() const { return state == State::dead || state == State::expired; }
};

// A job's rank in its queue. The least runs first.
struct JobRank {
  std::int64_t score = 0;
  JobId id = 0;

  auto operator<=>(const JobRank&) const = default;
};

// How a queue ranks its ready jobs. All of them age at one rate, so time changes no rank.
struct Ranking {
  std::int64_t aging = 0;
  bool by_time = false;

  bool operator==(const Ranking&) const = default;
  JobRank rank_of(JobId id, std::int64_t priority, Time time) const {
    if (by_time) return {time, id};
    return {aging == 0 ? -priority : time - priority * aging, id};
  }
};

}  // namespace blaster::work
