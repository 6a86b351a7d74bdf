#pragma once

#include <deque>

#include "broker/domain/queues/names.hpp"
#include "broker/domain/queues/queue_state.hpp"

namespace blaster::work {

// What is known of a job that is done.
struct JobResult {
  Time finished = 0;
  std::string progress;  // As in Lease.
  std::optional<std::string> data;
  std::string content_type;
  Headers headers;
  bool large = false;  // All the rest is in a record of its own.

  static void fields(auto& self, auto&& visit) {
    visit(1, "finished", self.finished);
    visit(2, "progress", self.progress);
    visit(3, "data", self.data);
    visit(4, "contentType", self.content_type);
    visit(5, "headers", self.headers);
    visit(6, "large", self.large);
  }
};

// Finished jobs, for as long as their queue's `keepResults` now says. Results lie on disk alone,
// beside an index by age from which they are swept. Memory holds the latest jobs that had none.
class Results {
 public:
  Results(const DomainContext& context, const QueueState& queue_state);

  // `aliases` are the keys of the records by which the job is named. They go with the result.
  void keep(const Queue& queue, JobId id, const JobResult& result, Names aliases);
  // For a job that has nothing to keep.
  void note(const Queue& queue, JobId id, const WriteId& write_id);
  // `name` has the job's id too, if an alias gave one. A large payload is read only if `whole`.
  // Throws Damaged.
  std::optional<JobResult> find(const Queue& queue, const JobName& name, bool whole) const;
  // The queue's `keepResults` has changed, or it has been deleted.
  void reconsider(std::uint64_t queue);
  bool empty() const { return due_.empty(); }

 private:
  // Jobs of one queue that were done in the same millisecond, and whose numbers are close. Those
  // that entered at other nodes are noted by their write ids as well.
  struct Finished {
    static constexpr std::uint64_t kSpan = 64;

    std::uint64_t queue = 0;
    std::uint64_t stream = 0;  // 0 if the numbers are job ids.
    std::uint64_t span = 0;    // Which kSpan numbers it is about.
    std::uint64_t jobs = 0;    // A bit for each.
    Time time = 0;

    static Finished of(const Queue& queue, const WriteId& name, Time time) {
      return {queue.number, name.stream, name.number / kSpan,
              std::uint64_t{1} << name.number % kSpan, time};
    }
    bool has_span_of(const Finished& other) const {
      return span == other.span && queue == other.queue && stream == other.stream;
    }
  };

  void note(const Finished& job);
  std::optional<std::uint64_t> first_queue_in(KeyRange range) const;
  Time expiry_of(const Queue* queue, Time finished) const;
  void sweep_at(std::uint64_t queue, Time time);
  void sweep();
  Time sweep_some(std::uint64_t number);

  const DomainContext& context_;
  const QueueState& queue_state_;
  const Keys& keys_;
  std::deque<Finished> latest_;
  absl::flat_hash_map<std::uint64_t, Time>
      due_;  // For each queue that has results, its next sweep.
  absl::btree_set<std::pair<Time, std::uint64_t>> by_due_;
  Timer sweeper_{context_.loop, [this] { sweep(); }};
};

}  // namespace blaster::work
