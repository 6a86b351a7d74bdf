#include "broker/domain/queues/leases.hpp"

namespace blaster::work {

const Lease* Leases::find(JobId id) const {
  const auto found = by_job_.find(id);
  return found == by_job_.end() ? nullptr : &found->second;
}

void Leases::set(JobId id, Lease lease) {
  erase(id);
  by_expiry_.emplace(lease.expires, id);
  if (lease.holder.tied()) by_holder_.emplace(lease.holder, id);
  by_job_.emplace(id, std::move(lease));
}

void Leases::erase(JobId id) {
  const auto found = by_job_.find(id);
  if (found == by_job_.end()) return;
  by_expiry_.erase({found->second.expires, id});
  by_holder_.erase({found->second.holder, id});
  by_job_.erase(found);
}

std::vector<JobId> Leases::held_by(const HolderRange& range, std::size_t limit) const {
  std::vector<JobId> ids;
  for (auto at = by_holder_.lower_bound({range.first, 0});
       at != by_holder_.end() && range.contains(at->first) && ids.size() < limit; ++at) {
    ids.push_back(at->second);
  }
  return ids;
}

std::vector<std::uint64_t> Leases::entries() const {
  std::vector<std::uint64_t> entries;
  for (const auto& held : by_holder_) {
    const auto entry = held.first.entry;
    if (entries.empty() || entries.back() != entry) entries.push_back(entry);
  }
  return entries;
}

}  // namespace blaster::work
