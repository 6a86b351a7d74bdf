#include "broker/session/work/worker.hpp"

#include <fmt/core.h>

namespace blaster::work {
namespace {

constexpr Millis kReadyPause{5000};

}  // namespace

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
