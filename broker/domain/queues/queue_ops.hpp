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
  Reply list(const Request& request) const;

  // How far a `retry` has come.
  struct Retry {
    JobId next = 0;
    std::int64_t retried = 0;
  };
  // Does one turn's part of it; the reply comes with the last.
  std::optional<Reply> retry(const Request& request, Retry& progress);

 private:
  Queue* queue_of(const Request& request) const {
    return queue_state_.find(key_of(Kind::queue, request.queue));
  }
  Result<Found> changeable(const Request& request) const;
  Fault replace_payload(Request& request, Queue& queue, JobSlot& slot);
  void fill_buckets(Queue& queue);
  void count(const Queue* queue, const std::string& name, QueueCounts& counts) const;
  Job show(const Queue& queue, const JobSlot& slot);
  void revive(Queue& queue, JobSlot slot);

  const DomainContext& context_;
  Jobs& jobs_;
  QueueState& queue_state_;
  const NodeLiveness& liveness_;
};

}  // namespace blaster::work
