#pragma once

#include <functional>

#include "broker/domain/queues/names.hpp"
#include "broker/domain/queues/payloads.hpp"

namespace blaster::work {

struct Found {
  Queue* queue = nullptr;
  JobSlot slot;
};

// What a job adds to a page.
std::size_t bytes_of(const Job& job);

// The life of a job, from its arrival over its leases to its end, and the clock that drives it.
class Jobs {
 public:
  // `offered` is told of a queue that may have work for those who wait. It must not call back.
  Jobs(const DomainContext& context, std::function<void(const Queue&)> offered);

  // The queue, made if need be.
  Result<Queue*> open(Kind kind, std::string_view name);
  Fault check_capacity(std::size_t jobs) const;
  WriteResult add(const Slice& write);
  void add_alias(const Message& repeat, const std::string& job);
  void add_undelivered(const Message& write, const Error& reason);

  Result<Found> find(std::string_view queue, std::string_view job) const;
  // The job as `pull` and `peek` show it. `payload` is null if there is none to show.
  Job describe(const Queue& queue, const JobSlot& slot, Payload* payload) const;
  void store(Queue& queue, const JobSlot& slot, std::optional<Lease> lease = std::nullopt);
  void append(Queue& queue, const JobSlot& slot);
  void remove(Queue& queue, JobSlot slot);
  void remove(Queue& queue);

  // Leases a ready job. Nothing if its ttl has run out or its payload is damaged; it is then dead.
  std::optional<Job> lease(Queue& queue, JobSlot slot, Lease grant);
  std::string receipt_for(const Queue& queue, JobId id, std::uint64_t fence) const;
  // An election's job and its lease, which is null while there is no leader.
  std::pair<JobSlot, const Lease*> leadership(const Queue& election) const;
  Fault done(const Command& command);  // All of its receipts, or none.
  Fault fail(const Command& command);
  Fault extend(const Command& command);
  // Ends the connection's leases in its inbox that were granted after `fence`: it never got them.
  void recall(const Caller& caller, std::uint64_t fence);
  // Gives a lease to whoever took it over, if it is still running and owned by `incarnation`.
  void transfer_lease(std::uint64_t incarnation, const LeaseTakeover& takeover);
  // Ends the leases of connections that are gone.
  void release(const LeaseOwnerRange& owners);

  QueueState& queue_state() { return queue_state_; }
  Payloads& payloads() { return payloads_; }

 private:
  // What a receipt is still good for.
  struct Claim : Found {
    enum class Status { held, lapsed, failed, finished };
    Status status = Status::finished;
    std::uint64_t fence = 0;
  };

  Result<Claim> claim(std::string_view text, const Caller& caller) const;
  Result<Claim> claim_of(const Receipt& receipt) const;
  void finish(Queue& queue, JobSlot slot);
  void lose(JobId id, std::string_view reason, std::optional<std::int64_t> fail_delay = {});
  void exhaust(const Queue& queue, JobSlot& slot, FailureReason& failure) const;
  void delay_bucket(const Queue& queue, JobSlot& slot) const;
  void wake(Queue& queue, JobSlot slot);
  void drop_expired(Queue& inbox, const JobSlot& slot);
  void report_dropped();
  WriteId write_id_of(const Queue& queue, JobId id);

  void reprieve_leases();
  void watch_wall_clock();
  void run_clock();
  void set_clock();
  Time next_tick() const;

  const DomainContext& context_;
  std::function<void(const Queue&)> offered_;
  QueueState queue_state_;
  Payloads payloads_{context_, queue_state_};
  ReceiptSigner signer_{queue_state_.secret()};
  std::deque<LeaseOwnerRange> releasing_;
  Timer clock_{context_.loop, [this] { run_clock(); }};
  Timer wall_watch_{context_.loop, [this] { watch_wall_clock(); }};
  Time reprieved_until_ = 0;
  std::size_t dropped_messages_ = 0;  // Since the last report.
  std::string last_addressee_;
  Timer report_timer_{context_.loop, [this] { report_dropped(); }};
};

}  // namespace blaster::work
