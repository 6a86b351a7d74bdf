#pragma once

#include <functional>

#include "broker/domain/queues/names.hpp"
#include "broker/domain/queues/payloads.hpp"
#include "broker/domain/queues/results.hpp"

namespace blaster::work {

struct Found {
  Queue* queue = nullptr;
  JobSlot slot;
};

// A job as an `enqueue`, a `send` or a schedule gives it.
struct NewJob {
  Kind kind = Kind::queue;
  std::string_view queue;
  std::int32_t priority = 0;
  std::int64_t delay = 0;           // These two count from now.
  std::optional<std::int64_t> ttl;  // It may be over already.
  PayloadView payload;
};

// Who waits for what Jobs does. No call may call back.
class JobWatcher {
 public:
  virtual ~JobWatcher() = default;
  // The queue may have work for those who wait.
  virtual void offered(const Queue& queue) = 0;
  virtual bool awaits(JobId id) const = 0;
  // The job is done, dead or removed.
  virtual void ended(JobId id) = 0;
  // A queue has gone, with all its jobs.
  virtual void many_ended() = 0;
};

constexpr std::string_view kExpiredReason = "its ttl ran out";

// The job's state as clients see it.
std::string state_name(const JobSlot& slot);
// A stored `progress` as clients see it.
std::optional<Scalar> progress_of(std::string_view encoded);
// What a job adds to a page.
std::size_t bytes_of(const Job& job);

// The life of a job, from its arrival over its leases to its end, and the clock that drives it.
class Jobs {
 public:
  // It does not call the watcher, which may still be under construction.
  Jobs(const DomainContext& context, JobWatcher& watcher);
  // Due once, before any other call: puts right what damage has left wrong.
  void repair();

  // The queue, made if need be.
  Result<Queue*> open(Kind kind, std::string_view name);
  Fault check_capacity(std::size_t jobs) const;
  WriteResult add(const Slice& write);
  WriteResult add(const NewJob& job);
  void add_alias(const Message& repeat, const std::string& job);
  void add_undelivered(const Message& write, const Error& reason);

  Result<Found> find(std::string_view queue, std::string_view job) const;
  // The answer to `result` as things stand, and the job's id if it is unfinished. For a large
  // result the reply has a `body` instead, unless the entry node asks with `force`.
  std::pair<Reply, std::optional<JobId>> outcome(const Request& request) const;
  // Sees to it that the unfinished job's `done` is kept, even without a result.
  void mark_asked(std::string_view queue, JobId id);
  // The job as `pull` and `peek` show it. `payload` is null if there is none to show.
  void describe(const Queue& queue, const JobSlot& slot, Payload* payload, Job& job) const;
  // These two decide between `ready` and `blocked`. A leased slot needs its lease, which is moved
  // from.
  void store(Queue& queue, JobSlot slot, Lease* lease = nullptr);
  void append(Queue& queue, JobSlot slot);
  // `named`: the job may have an alias, for which its payload has to be read.
  void remove(Queue& queue, JobSlot slot, bool named = true);
  void remove(Queue& queue);
  void save_settings(Queue& queue);

  // Leases a ready job, and adds it to `jobs`. Not if its ttl has run out or its payload is
  // damaged; it is then dead. `escaped` is as Request::takes_escaped.
  bool lease(Queue& queue, JobSlot slot, const Lease& terms, bool escaped, std::vector<Job>& jobs);
  std::string receipt_for(const Queue& queue, JobId id, std::uint64_t fence) const;
  // An election's job and its lease, which is null while there is no leader.
  std::pair<JobSlot, const Lease*> leadership(const Queue& election) const;
  Fault done(Command& command);                       // All of its receipts, or none.
  static bool has_large_result(const Request& done);  // Only such a `done` is refused for room.
  // With `force`, which only nodes send, the job never reached its worker.
  Fault fail(const Command& command);
  // Returns the job's queue if the lease was not made longer, because the queue may be over its
  // share of a `concurrency`. The entry node then sees to that, and asks again with `force`.
  Result<const Queue*> extend(const Command& command);
  // Ends the connection's leases in its inbox that were granted after `fence`: it never got them.
  void recall(const Caller& caller, std::uint64_t fence);
  // Gives a lease to whoever took it over, if it is still running and owned by `incarnation`.
  void transfer_lease(std::uint64_t incarnation, const LeaseTakeover& takeover);
  // Ends the leases of connections that are gone.
  void release(const LeaseOwnerRange& owners);

  QueueState& queue_state() { return queue_state_; }
  Payloads& payloads() { return payloads_; }
  bool unused() const {
    return queue_state_.queues().empty() && queue_state_.idle() && payloads_.idle() &&
           results_.empty();
  }

 private:
  // What a receipt is still good for.
  struct Claim : Found {
    enum class Status { held, lapsed, failed, finished };
    Status status = Status::finished;
    std::uint64_t fence = 0;
  };

  Result<Claim> claim(std::string_view text, const Command& command) const;
  Result<Claim> claim_of(const Receipt& receipt) const;
  Fault check_result(const Request& done) const;
  void finish(Queue& queue, JobSlot slot, Request& done);
  // Ends a lease other than by `done`. `fail` is set if the worker said so itself.
  void lose(JobId id, std::string_view reason, const Request* fail = nullptr);
  void take_back(Queue& queue, JobSlot slot);
  Result<Lease> lease_again(const Claim& lapsed, const Command& command);
  void exhaust(const Queue& queue, JobSlot& slot, FailureReason& failure) const;
  void delay_bucket(const Queue& queue, JobSlot& slot) const;
  void wake(Queue& queue, JobSlot slot);
  void drop_expired(Queue& inbox, const JobSlot& slot);
  void report_dropped();
  WriteId write_id_of(const Queue& queue, JobId id);
  void add_alias(Queue& queue, JobSlot slot, const WriteId& write_id);
  void store_flags(Queue& queue, const JobSlot& slot);
  std::optional<Lease> copy_of_lease(JobId id) const;
  void watch_rate(const Queue& queue);

  std::uint64_t tag_of(std::string_view text) const;
  std::optional<std::string> find_twin(Queue& queue, const PayloadView& payload);
  static bool file_by_tags(Queue& queue, JobSlot& slot);
  void pass_turn(Queue& queue, std::uint64_t key);

  void repair_turns(Queue& queue);
  void explain_salvaged(Queue& queue);

  void reprieve_leases();
  void watch_wall_clock();
  void run_clock();
  void set_clock();
  Time next_tick() const;

  const DomainContext& context_;
  JobWatcher& watcher_;
  QueueState queue_state_;
  Payloads payloads_{context_, queue_state_};
  Results results_{context_, queue_state_};
  std::uint64_t tag_seed_ = stable_hash(queue_state_.secret());
  // When the `rate` of a queue allows another lease.
  absl::btree_set<std::pair<Time, std::uint64_t>> reopenings_;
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
