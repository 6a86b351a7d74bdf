#pragma once

#include "broker/domain/leasing/node_liveness.hpp"
#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {

// The ops that inspect or rearrange a queue and never wait.
class QueueOps {
 public:
  QueueOps(const DomainContext& context, Jobs& jobs, const NodeLiveness& liveness)
      : context_{context}, jobs_{jobs}, queue_state_{jobs.queue_state()}, liveness_{liveness} {}

  Fault modify(Request& request);
  Fault cancel(const Request& request);
  Fault remove(const Request& request);
  Fault buckets(const Request& request);
  Reply configure(const Request& request);
  Reply stats(const Request& request) const;
  Reply peek(const Request& request);
  Reply list(const Command& command) const;

  // How far a `retry` or `purge` has come.
  struct Progress {
    JobId end = 0;                            // A `purge` leaves the jobs that came after it,
    std::optional<std::uint64_t> last_fence;  // and the leases that began after its first turn.
    JobId next = 0;
    std::int64_t jobs = 0;
    bool past_blocked = false;
  };
  // Does one turn's part of it; the reply comes with the last.
  std::optional<Reply> carry_on(const Request& request, Progress& progress) {
    return request.op == Op::retry ? retry(request, progress) : purge(request, progress);
  }

 private:
  Queue* queue_of(const Request& request) const {
    return queue_state_.find(key_of(Kind::queue, request.queue));
  }
  Result<Found> changeable(const Request& request) const;
  Fault replace_payload(Request& request, Queue& queue, JobSlot& slot);
  void fill_buckets(Queue& queue);
  void count(const Queue* queue, const std::string& name, QueueCounts& counts) const;
  Job show(const Queue& queue, const JobSlot& slot);
  bool revive(Queue& queue, JobSlot slot);
  std::optional<Reply> retry(const Request& request, Progress& progress);
  std::optional<Reply> purge(const Request& request, Progress& progress);
  bool purge_some(Queue& queue, State state, Progress& progress);

  const DomainContext& context_;
  Jobs& jobs_;
  QueueState& queue_state_;
  const NodeLiveness& liveness_;
};

}  // namespace blaster::work
