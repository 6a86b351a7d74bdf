#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <set>
#include <string>
#include <vector>

#include "broker/base/lookup.hpp"
#include "broker/domain/leasing/lease_owner.hpp"
#include "broker/domain/queues/job_slot.hpp"
#include "broker/log/message.hpp"

namespace blaster::work {

struct Lease {
  std::uint64_t fence = 0;
  Time expires = 0;
  LeaseOwner owner;
  std::int64_t max_attempts = 0;  // The job's own, if it has one.
  WriteId write_id;
  std::string candidate;
  std::uint64_t queue = 0;  // Not stored: the lease lies in that queue's records.

  static void fields(auto& self, auto&& visit) {
    visit(1, "fence", self.fence);
    visit(2, "expires", self.expires);
    visit(3, "incarnation", self.owner.incarnation);
    visit(4, "connection", self.owner.connection);
    visit(5, "maxAttempts", self.max_attempts);
    visit(6, "originStream", self.write_id.stream);
    visit(7, "originNumber", self.write_id.number);
    visit(8, "candidate", self.candidate);
  }
};

// A domain's running leases, on jobs, buckets, leaderships and inbox messages alike.
class Leases {
 public:
  const Lease* find(JobId id) const { return find_or_null(by_job_, id); }

  void set(JobId id, Lease lease) {
    erase(id);
    by_expiry_.emplace(lease.expires, id);
    if (lease.owner.tied()) by_owner_.emplace(lease.owner, id);
    by_job_.emplace(id, std::move(lease));
  }

  void erase(JobId id) {
    const auto found = by_job_.find(id);
    if (found == by_job_.end()) return;
    by_expiry_.erase({found->second.expires, id});
    by_owner_.erase({found->second.owner, id});
    by_job_.erase(found);
  }

  bool empty() const { return by_job_.empty(); }
  Time next_expiry() const { return empty() ? kNever : by_expiry_.begin()->first; }
  JobId next_to_expire() const { return by_expiry_.begin()->second; }

  // Up to `limit` jobs that are leased to the owners in `range`.
  std::vector<JobId> held_by(const LeaseOwnerRange& range, std::size_t limit) const {
    std::vector<JobId> ids;
    for (auto at = by_owner_.lower_bound({range.first, 0});
         at != by_owner_.end() && range.contains(at->first) && ids.size() < limit; ++at) {
      ids.push_back(at->second);
    }
    return ids;
  }

  // The incarnations whose connections hold any.
  std::set<std::uint64_t> incarnations() const {
    std::set<std::uint64_t> incarnations;
    for (const auto& [owner, job] : by_owner_) incarnations.insert(owner.incarnation);
    return incarnations;
  }

 private:
  absl::flat_hash_map<JobId, Lease> by_job_;
  absl::btree_set<std::pair<Time, JobId>> by_expiry_;
  absl::btree_set<std::pair<LeaseOwner, JobId>> by_owner_;
};

}  // namespace blaster::work
