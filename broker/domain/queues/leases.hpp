#pragma once

#include <absl/container/node_hash_map.h>

#include <boost/intrusive/list.hpp>
#include <map>
#include <set>
#include <string>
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
  Leases() = default;
  Leases(const Leases&) = delete;
  Leases& operator=(const Leases&) = delete;

  // Good until that lease is set or erased.
  const Lease* find(JobId id) const {
    const auto* entry = find_or_null(by_job_, id);
    return entry != nullptr ? &entry->lease : nullptr;
  }
  void set(JobId id, Lease&& lease);
  void erase(JobId id);

  Time next_expiry() const { return by_expiry_.empty() ? kNever : by_expiry_.begin()->first; }
  JobId next_to_expire() const { return by_expiry_.begin()->second.front().job; }

  // Up to `limit` jobs that are leased to the owners in `range`.
  std::vector<JobId> held_by(const LeaseOwnerRange& range, std::size_t limit) const;
  // The jobs whose leases end before `time`.
  std::vector<JobId> expiring_before(Time time) const;
  // The incarnations whose connections hold any.
  std::set<std::uint64_t> incarnations() const;

 private:
  // The leases of one `pull` share their expiry and owner, so only groups of them are sorted.
  struct Member : boost::intrusive::list_base_hook<
                      boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    JobId job = 0;
  };
  using Group = boost::intrusive::list<Member, boost::intrusive::constant_time_size<false>>;
  template <class Key>
  using Groups = std::map<Key, Group>;

  template <class Key>
  struct Place : Member {
    typename Groups<Key>::iterator group;

    void join(typename Groups<Key>::iterator new_group, JobId id);
    bool leave();  // True if that has emptied its group.
  };
  struct Entry {
    Lease lease;
    Place<Time> by_expiry;
    Place<LeaseOwner> by_owner;
  };

  void leave_groups(Entry& entry);
  void set_last_owner(Groups<LeaseOwner>::iterator owner);

  Groups<Time> by_expiry_;  // None is empty.
  Groups<LeaseOwner> by_owner_;
  // The one of those that may be empty. It stays, since a worker that is done pulls again at once.
  Groups<LeaseOwner>::iterator last_owner_ = by_owner_.end();
  absl::node_hash_map<JobId, Entry> by_job_;
};

}  // namespace blaster::work
