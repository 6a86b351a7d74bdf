#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "broker/base/command.hpp"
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
  std::string holder;         // A leader's `candidate`, or a worker's name.
  std::uint64_t session = 0;  // The owner's, if it has one.
  Seq session_seq = 0;        // Which of that session's connections the owner is.
  Time began = 0;
  std::string progress;     // An encoded Scalar, or nothing.
  std::uint64_t queue = 0;  // Not stored: the lease lies in that queue's records.

  static Lease granted_to(const Command& command, Time began, Time expires) {
    Lease lease{.expires = expires, .holder = command.request.name, .began = began};
    lease.move_to(command);
    return lease;
  }

  // As the leases of one `pull` mostly are.
  bool alike_but_for_numbers(const Lease& other) const {
    const auto terms = [](const Lease& l) {
      return std::tie(l.expires, l.owner, l.max_attempts, l.write_id.stream, l.holder, l.session,
                      l.session_seq, l.began, l.progress);
    };
    return terms(*this) == terms(other);
  }

  // Whether the command comes from the owner, or from a later connection of its session.
  bool belongs_to(const Command& command) const {
    if (!owner.tied()) return false;
    if (owner == LeaseOwner::of(command.caller)) return true;
    return session != 0 && session == session_of(command) && command.request.seq >= session_seq;
  }

  void move_to(const Command& command) {
    owner = LeaseOwner::of(command.caller);
    session = session_of(command);
    session_seq = command.request.seq;
  }

  static std::uint64_t session_of(const Command& command) {
    const auto& name = command.request.session;
    return name.empty() ? 0 : stable_hash(name, stable_hash(command.caller.user)) | 1;
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "fence", self.fence);
    visit(2, "expires", self.expires);
    visit(3, "incarnation", self.owner.incarnation);
    visit(4, "connection", self.owner.connection);
    visit(5, "maxAttempts", self.max_attempts);
    visit(6, "originStream", self.write_id.stream);
    visit(7, "originNumber", self.write_id.number);
    visit(8, "holder", self.holder);
    visit(9, "session", self.session);
    visit(10, "sessionSeq", self.session_seq);
    visit(11, "began", self.began);
    visit(12, "progress", self.progress);
  }
};

// A domain's running leases, on jobs, buckets, leaderships and inbox messages alike.
class Leases {
 public:
  const Lease* find(JobId id) const { return find_or_null(by_job_, id); }

  void set(JobId id, Lease&& lease) {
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

  // The jobs whose leases end before `time`.
  std::vector<JobId> expiring_before(Time time) const {
    std::vector<JobId> ids;
    for (auto at = by_expiry_.begin(); at != by_expiry_.end() && at->first < time; ++at) {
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
