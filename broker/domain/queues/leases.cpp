#include "broker/domain/queues/leases.hpp"

namespace blaster::work {

template <class Key>
void Leases::Place<Key>::join(typename Groups<Key>::iterator new_group, JobId id) {
  job = id;
  group = new_group;
  group->second.push_back(*this);
}

template <class Key>
bool Leases::Place<Key>::leave() {
  if (!is_linked()) return false;
  unlink();
  return group->second.empty();
}

// Most leases join the groups of the one before, and that needs no search.
void Leases::set(JobId id, Lease&& lease) {
  auto& entry = by_job_[id];
  leave_groups(entry);
  const bool joins_latest = !by_expiry_.empty() && by_expiry_.rbegin()->first == lease.expires;
  entry.by_expiry.join(joins_latest ? std::prev(by_expiry_.end())
                                    : by_expiry_.try_emplace(by_expiry_.end(), lease.expires),
                       id);
  if (lease.owner.tied()) {
    if (last_owner_ == by_owner_.end() || last_owner_->first != lease.owner) {
      set_last_owner(by_owner_.try_emplace(lease.owner).first);
    }
    entry.by_owner.join(last_owner_, id);
  }
  entry.lease = std::move(lease);
}

void Leases::erase(JobId id) {
  const auto found = by_job_.find(id);
  if (found == by_job_.end()) return;
  leave_groups(found->second);
  by_job_.erase(found);
}

void Leases::leave_groups(Entry& entry) {
  if (entry.by_expiry.leave()) by_expiry_.erase(entry.by_expiry.group);
  if (entry.by_owner.leave()) set_last_owner(entry.by_owner.group);
}

void Leases::set_last_owner(Groups<LeaseOwner>::iterator owner) {
  const auto before = std::exchange(last_owner_, owner);
  if (before != owner && before != by_owner_.end() && before->second.empty()) {
    by_owner_.erase(before);
  }
}

std::vector<JobId> Leases::held_by(const LeaseOwnerRange& range, std::size_t limit) const {
  std::vector<JobId> ids;
  for (auto at = by_owner_.lower_bound(range.first);
       at != by_owner_.end() && range.contains(at->first); ++at) {
    for (const auto& member : at->second) {
      if (ids.size() == limit) return ids;
      ids.push_back(member.job);
    }
  }
  return ids;
}

std::vector<JobId> Leases::expiring_before(Time time) const {
  std::vector<JobId> ids;
  for (auto at = by_expiry_.begin(); at != by_expiry_.end() && at->first < time; ++at) {
    for (const auto& member : at->second) ids.push_back(member.job);
  }
  return ids;
}

std::set<std::uint64_t> Leases::incarnations() const {
  std::set<std::uint64_t> incarnations;
  for (const auto& [owner, group] : by_owner_) {
    if (!group.empty()) incarnations.insert(owner.incarnation);
  }
  return incarnations;
}

}  // namespace blaster::work
