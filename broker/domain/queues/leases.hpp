#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "broker/domain/message.hpp"
#include "broker/domain/queues/holder.hpp"
#include "broker/domain/queues/slot.hpp"

namespace blaster::work {

struct Lease {
  std::uint64_t fence = 0;
  Time expires = 0;
  Holder holder;
  std::int64_t max_attempts = 0;  // The job's own, if it has one.
  Origin origin;
  std::string candidate;
  std::uint64_t queue = 0;  // Not stored: the lease lies in that queue's records.

  static void fields(auto& self, auto&& visit) {
    visit(1, "fence", self.fence);
    visit(2, "expires", self.expires);
    visit(3, "entry", self.holder.entry);
    visit(4, "connection", self.holder.connection);
    visit(5, "maxAttempts", self.max_attempts);
    visit(6, "originStream", self.origin.stream);
    visit(7, "originNumber", self.origin.number);
    visit(8, "candidate", self.candidate);
  }
};

// A domain's running leases, on jobs, buckets, leaderships and inbox messages alike.
class Leases {
 public:
  const Lease* find(JobId id) const;
  void set(JobId id, Lease lease);
  void erase(JobId id);

  bool empty() const { return by_job_.empty(); }
  Time next_expiry() const { return empty() ? kNever : by_expiry_.begin()->first; }
  JobId next_to_expire() const { return by_expiry_.begin()->second; }

  // Up to `limit` jobs that are leased to the holders in `range`.
  std::vector<JobId> held_by(const HolderRange& range, std::size_t limit) const;
  // The entry nodes whose connections hold any.
  std::vector<std::uint64_t> entries() const;

 private:
  absl::flat_hash_map<JobId, Lease> by_job_;
  absl::btree_set<std::pair<Time, JobId>> by_expiry_;
  absl::btree_set<std::pair<Holder, JobId>> by_holder_;
};

}  // namespace blaster::work
