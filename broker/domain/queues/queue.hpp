#pragma once

#include <string>
#include <string_view>

#include "broker/domain/queues/job_index.hpp"

namespace blaster::work {

constexpr std::int64_t kDefaultMaxAttempts = 20;

inline std::string key_of(Kind kind, std::string_view name) {
  return std::string(1, static_cast<char>(kind)).append(name);
}

// When a queue of buckets is filled. Bucket N is the job `first_id` + N, which is never removed:
// `done` delays it until the next iteration, so it cannot have two leases.
struct BucketSchedule {
  JobId first_id = 0;
  std::int64_t count = 0;
  std::int64_t period = 0;
  Time start = 0;
  std::int64_t first_iteration = 0;  // The one that began at `start`.

  bool includes(JobId id) const { return id - first_id < static_cast<JobId>(count); }
  std::int64_t iteration_at(Time time) const {
    return first_iteration + (time < start ? -1 : (time - start) / period);
  }
  Time start_of(std::int64_t iteration) const {
    return start + (iteration - first_iteration) * period;
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "firstId", self.first_id);
    visit(2, "count", self.count);
    visit(3, "period", self.period);
    visit(4, "start", self.start);
    visit(5, "firstIteration", self.first_iteration);
  }
};

// A queue of jobs or buckets, a user's inbox, or an election, whose one job is the leadership.
// Inboxes and elections exist only while they hold something.
struct Queue {
  std::string key;
  std::optional<std::int64_t> max_attempts;
  std::int64_t aging = 0;
  std::optional<BucketSchedule> schedule;

  std::uint64_t number = 0;  // In the keys of its records. Never reused.
  JobIndex jobs;
  Time due = kNever;  // When its next delay or `ttl` ends, as QueueState has it listed.

  Kind kind() const { return static_cast<Kind>(key.front()); }
  std::string_view name() const { return std::string_view{key}.substr(1); }
  Ranking ranking() const { return {aging, schedule.has_value()}; }

  static void fields(auto& self, auto&& visit) {
    visit(1, "key", self.key);
    visit(2, "maxAttempts", self.max_attempts);
    visit(3, "aging", self.aging);
    visit(4, "schedule", self.schedule);
  }
};

}  // namespace blaster::work
