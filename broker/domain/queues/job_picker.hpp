#pragma once

#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {

// Chooses and leases what a `pull`, an `inbox`, an `elect` or a `result` gets at this moment.
class JobPicker {
 public:
  explicit JobPicker(Jobs& jobs) : jobs_{jobs}, queue_state_{jobs.queue_state()} {}

  struct Offer {
    Reply reply;
    bool final = true;  // Otherwise waiting might bring a better one.
  };

  // The keys of the queues that the command asks about.
  static Names keys_of(const Command& command);
  // What a `result` waits under, in place of a queue's key.
  static constexpr char kJobKind = 'j';
  static std::string key_of_job(JobId id) { return numbered({&kJobKind, 1}, id); }
  // A `result` gets its key here, at its first attempt.
  Offer attempt(Command& command, Names& keys) {
    const auto op = command.request.op;
    if (op == Op::result) return result(command, keys);
    return op == Op::elect ? elect(command, keys.front()) : pull(command, keys);
  }
  // A large `pull` may need thousands of payloads from the disk. They are brought into the system's
  // cache first, in slices, so that it holds up no other client.
  struct ColdJobs {
    std::vector<std::pair<std::uint64_t, JobId>> left;  // With their queues; the best is last.
    std::size_t bytes = 0;                              // Read so far.
  };
  // None are left if one turn can read them.
  ColdJobs cold_jobs(const Command& pull) const;
  void warm_some(ColdJobs& cold) const;
  // Answers a NodeReport::Kind::preview.
  Reply preview(const Command& command) const;
  // Notes that a lease of that length has taken some partition over its share of these queues.
  void lend(const Names& queues, std::int64_t lease);
  // How many jobs the queue could hand out now.
  std::size_t available(const std::string& key) const;

 private:
  Offer pull(const Command& command, const Names& keys);
  Offer result(Command& command, Names& keys);
  Offer elect(const Command& command, const std::string& key);
  Fault appoint(const Command& command);
  std::optional<std::int64_t> retry_in(const Names& keys) const;

  Jobs& jobs_;
  QueueState& queue_state_;
};

}  // namespace blaster::work
