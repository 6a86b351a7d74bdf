#pragma once

#include <string>
#include <string_view>

#include "broker/domain/queues/job_index.hpp"
#include "broker/domain/queues/rate_window.hpp"

namespace blaster::work {

constexpr std::int64_t kDefaultMaxAttempts = 20;
constexpr std::int64_t kDefaultPer = 1000;
constexpr std::int64_t kDefaultKeepResults = std::int64_t{24} * 60 * 60 * 1000;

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

// A queue's unfinished jobs by the hash of their `key`, or of their `unique`, and then in order.
class JobsByTag {
 public:
  void insert(std::uint64_t tag, JobId id) { jobs_.emplace(tag, id); }
  void erase(std::uint64_t tag, JobId id) { jobs_.erase({tag, id}); }
  std::optional<JobId> first(std::uint64_t tag, JobId from = 0) const {
    const auto found = jobs_.lower_bound({tag, from});
    if (found == jobs_.end() || found->first != tag) return std::nullopt;
    return found->second;
  }

 private:
  absl::btree_set<std::pair<std::uint64_t, JobId>> jobs_;
};

// A queue of jobs or buckets, a user's inbox, or an election, whose one job is the leadership.
// Inboxes and elections exist only while they hold something.
struct Queue {
  std::string key;
  std::optional<std::int64_t> max_attempts;
  std::int64_t aging = 0;
  std::optional<BucketSchedule> buckets;
  bool paused = false;
  std::int64_t rate = 0;  // For these four, 0 is none.
  std::int64_t concurrency = 0;
  std::int64_t backoff = 0;
  std::int64_t time_limit = 0;
  std::optional<std::int64_t> per;
  std::optional<std::int64_t> keep_results;
  RateWindow started;   // Only under a `rate`.
  Time lent_until = 0;  // Till then some partition may be using more than its share of the limits.

  std::uint64_t number = 0;  // In the keys of its records. Never reused.
  JobIndex jobs;
  JobsByTag by_key;  // Invariant: of each key's jobs here, exactly one has the turn.
  JobsByTag by_unique;
  Time pulled = 0;    // When it last handed out a job, in this run.
  Time due = kNever;  // When its next delay or `ttl` ends, as QueueState has it listed.

  Kind kind() const { return static_cast<Kind>(key.front()); }
  std::string_view name() const { return std::string_view{key}.substr(1); }
  Ranking ranking() const { return {aging, buckets.has_value()}; }
  std::int64_t window() const { return per.value_or(kDefaultPer); }
  bool limited() const { return rate != 0 || concurrency != 0; }

  // How many more leases its settings allow.
  std::size_t room(Time now) const {
    auto room = paused ? 0 : std::numeric_limits<std::int64_t>::max();
    const auto leased = static_cast<std::int64_t>(jobs.count(State::leased));
    if (concurrency != 0) room = std::min(room, concurrency - leased);
    if (rate != 0) room = std::min(room, rate - started.count(now, window()));
    return static_cast<std::size_t>(std::max<std::int64_t>(room, 0));
  }
  // When `rate` allows the next; `now`, if it does already.
  Time reopens(Time now) const {
    return rate == 0 ? now : started.falls_below(rate, now, window());
  }
  // When a lease that began then must end.
  Time cutoff(Time began) const { return time_limit == 0 ? kNever : began + time_limit; }

  static void fields(auto& self, auto&& visit) {
    visit(1, "key", self.key);
    visit(2, "maxAttempts", self.max_attempts);
    visit(3, "aging", self.aging);
    visit(4, "schedule", self.buckets);
    visit(5, "paused", self.paused);
    visit(6, "rate", self.rate);
    visit(7, "concurrency", self.concurrency);
    visit(8, "backoff", self.backoff);
    visit(9, "timeLimit", self.time_limit);
    visit(10, "per", self.per);
    visit(11, "keepResults", self.keep_results);
    visit(12, "started", self.started.batches);
    visit(13, "lentUntil", self.lent_until);
  }
};

}  // namespace blaster::work
