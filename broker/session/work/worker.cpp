#include "broker/session/work/worker.hpp"

#include <fmt/core.h>

namespace blaster::work {
namespace {

constexpr Millis kSweepInterval{250};
constexpr Millis kReadyPause{5000};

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

Worker::Worker(const QueueProxyContext& context, KeepAlives& keep_alives, Wakeups& wakeups,
               std::shared_ptr<ActiveJobs::Share> share)
    : keep_alives_{keep_alives},
      wakeups_{wakeups},
      client_{*share->client},
      share_{std::move(share)},
      ready_pause_{context.loop, [this] { update(); }} {
  share_->cleared = [this] { update(); };
}

Worker::~Worker() {
  share_->cleared = nullptr;
  while (!queues_.empty()) stop(std::string{queues_.begin()->first.first}, {}, {});
}

void Worker::start(const std::string& domain, const Names& queues, Responder respond) {
  Names fresh;
  for (const auto& queue : queues) {
    if (!queues_.contains({domain, queue})) fresh.push_back(queue);
  }
  if (queues_.size() + fresh.size() > kMaxPageItems) {
    return respond(
        refusal({Code::too_large, fmt::format("a connection can be a worker of {} queues "
                                              "at most; open another for the rest",
                                              kMaxPageItems)}));
  }
  for (const auto& queue : fresh) {
    queues_.try_emplace({domain, queue}, wakeups_, domain, queue,
                        [this, domain, queue] { send_ready(domain, queue); });
  }
  ready_pause_.cancel();
  update();
  keep_alives_.count_workers(domain, fresh, 1, std::move(respond));
}

void Worker::stop(const std::string& domain, const Names& queues, Responder respond) {
  Names ended;
  for (const auto& queue : queues.empty() ? queues_in(domain) : queues) {
    if (queues_.erase({domain, queue}) != 0) ended.push_back(queue);
  }
  if (ended.empty()) return respond({});
  keep_alives_.count_workers(domain, ended, -1, std::move(respond));
}

void Worker::expel(const std::string& domain, const Policy& policy, const Caller& caller) {
  Names lost;
  for (const auto& queue : queues_in(domain)) {
    const auto fault = policy.check(caller, Right::write, domain, queue);
    if (!fault) continue;
    client_.notify({.kind = Event::Kind::error, .domain = domain, .queue = queue, .error = fault});
    lost.push_back(queue);
  }
  if (!lost.empty()) stop(domain, lost, {});
}

Names Worker::queues_in(const std::string& domain) const {
  Names names;
  for (auto at = queues_.lower_bound({domain, ""});
       at != queues_.end() && at->first.first == domain; ++at) {
    names.push_back(at->first.second);
  }
  return names;
}

void Worker::went_without(const std::string& domain, const Names& queues) {
  for (const auto& name : queues) {
    const auto found = queues_.find({domain, name});
    if (found != queues_.end()) found->second.asked_in_vain = deliveries_;
  }
}

void Worker::update() {
  const bool listens = pulls_ == 0 && !ready_pause_.armed() && !client_.congested();
  for (auto& [name, queue] : queues_) {
    const bool has_room = share_->jobs == 0 || queue.asked_in_vain == deliveries_;
    const bool waits = listens && has_room;
    waits ? queue.waiter.sleep() : queue.waiter.cancel();
  }
}

void Worker::send_ready(const std::string& domain, const std::string& queue) {
  ready_pause_.after(kReadyPause);
  update();
  client_.notify({.kind = Event::Kind::ready, .domain = domain, .queue = queue});
}

}  // namespace blaster::work
