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
  struct Finished {
    std::uint64_t queue = 0;
    JobId id = 0;
    WriteId write_id;
    Time time = 0;
  };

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
