#include "broker/domain/queues/leases.hpp"

namespace blaster::work {

const Lease* Leases::find(JobId id) const {
  const auto found = by_job_.find(id);
  return found == by_job_.end() ? nullptr : &found->second;
}

void Leases::set(JobId id, Lease lease) {
  erase(id);
  by_expiry_.emplace(lease.expires, id);
  if (lease.owner.tied()) by_owner_.emplace(lease.owner, id);
  by_job_.emplace(id, std::move(lease));
}

void Leases::erase(JobId id) {
  const auto found = by_job_.find(id);
  if (found == by_job_.end()) return;
  by_expiry_.erase({found->second.expires, id});
  by_owner_.erase({found->second.owner, id});
  by_job_.erase(found);
}

std::vector<JobId> Leases::held_by(const LeaseOwnerRange& range, std::size_t limit) const {
  std::vector<JobId> ids;
  for (auto at = by_owner_.lower_bound({range.first, 0});
       at != by_owner_.end() && range.contains(at->first) && ids.size() < limit; ++at) {
    ids.push_back(at->second);
  }
  return ids;
}

std::vector<std::uint64_t> Leases::incarnations() const {
  std::vector<std::uint64_t> incarnations;
  for (const auto& held : by_owner_) {
    const auto incarnation = held.first.incarnation;
    if (incarnations.empty() || incarnations.back() != incarnation)
      incarnations.push_back(incarnation);
  }
  return incarnations;
}

}  // namespace blaster::work
