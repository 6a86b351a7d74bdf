#include "broker/session/work/active_jobs.hpp"

namespace blaster::work {
namespace {

constexpr Millis kSweepInterval{250};

}  // namespace

void ActiveJobs::hold(std::string_view receipt, const std::shared_ptr<Share>& share, Millis lease) {
  auto& held = held_[key(receipt)];
  if (!held.share || !held.share->cleared) {
    held.share = share;
    ++share->jobs;
  }
  held.receipt = receipt;
  held.lease = lease;
  held.until = loop_.now() + lease;
  held.probe = 0;
  if (!sweep_.armed()) sweep_.after(kSweepInterval);
}

void ActiveJobs::drop(std::size_t receipt) {
  if (const auto found = held_.find(receipt); found != held_.end()) erase(found);
}

void ActiveJobs::erase(Table::iterator held_job) {
  auto& share = *held_job->second.share;
  if (--share.jobs == 0 && share.cleared) share.cleared();
  held_.erase(held_job);
}

// A large table is swept less often, so that sweeping stays a small part of the node's work.
void ActiveJobs::sweep() {
  const auto now = loop_.now();
  std::vector<Held> held_up;  // An answer may come at once, and change the table.
  for (auto next = held_.begin(); next != held_.end();) {
    const auto job = next++;
    if (job->second.until <= now || !job->second.share->cleared) {
      erase(job);
    } else if (needs_extending(job->second, now)) {
      held_up.push_back(job->second);
    }
  }
  for (const auto& job : held_up) {
    if (job.share->cleared) job.share->extend(job.receipt, job.lease);
  }
  if (held_.empty()) held_.rehash(0);
  if (!held_.empty()) sweep_.after(kSweepInterval + Duration{10 * held_.size()});
}

// When that is so, it starts the next term without waiting for the master's answer.
bool ActiveJobs::needs_extending(Held& held, Instant now) {
  auto& share = *held.share;
  const auto left = held.until - now;
  if (left > held.lease / 2) return false;
  if (held.probe == 0) {
    if (std::exchange(share.probed, now) != now) share.probe = share.client->probe();
    held.probe = share.probe;
    return false;
  }
  if (left > held.lease / 4 || !share.client->is_held_up(held.probe, held.lease / 2)) return false;
  held.until = now + held.lease;
  held.probe = 0;
  return true;
}

}  // namespace blaster::work
