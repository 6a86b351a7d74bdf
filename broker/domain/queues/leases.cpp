#include "broker/domain/queues/leases.hpp"

namespace blaster::work {

// Most leases join the newest group, and that needs no search.
template <class Key>
void Leases::Place<Key>::join(Groups<Key>& groups, const Key& key, JobId id) {
  job = id;
  group = groups.empty() ? groups.end() : std::prev(groups.end());
  if (group == groups.end() || group->first != key) group = groups.try_emplace(groups.end(), key);
  group->second.push_back(*this);
}

template <class Key>
void Leases::Place<Key>::leave(Groups<Key>& groups) {
  if (!is_linked()) return;
  unlink();
  if (group->second.empty()) groups.erase(group);
}

void Leases::set(JobId id, Lease&& lease) {
  auto& entry = by_job_[id];
  entry.by_expiry.leave(by_expiry_);
  entry.by_owner.leave(by_owner_);
  entry.by_expiry.join(by_expiry_, lease.expires, id);
  if (lease.owner.tied()) entry.by_owner.join(by_owner_, lease.owner, id);
  entry.lease = std::move(lease);
}

void Leases::erase(JobId id) {
  const auto found = by_job_.find(id);
  if (found == by_job_.end()) return;
  found->second.by_expiry.leave(by_expiry_);
  found->second.by_owner.leave(by_owner_);
  by_job_.erase(found);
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
  for (const auto& entry : by_owner_) incarnations.insert(entry.first.incarnation);
  return incarnations;
}

}  // namespace blaster::work
