#pragma once

#include "broker/session/work/active_jobs.hpp"
#include "broker/session/work/keep_alives.hpp"
#include "broker/session/work/wakeups.hpp"

namespace blaster::work {

// A connection as a worker. It is told `ready` only while it has room for a job and no `pull` under
// way. It has room if it holds no job, or has asked the queue in vain since it last got one. If it
// does not pull, it rests a while before it is told again.
class Worker {
 public:
  Worker(const QueueProxyContext& context, KeepAlives& keep_alives, Wakeups& wakeups,
         std::shared_ptr<ActiveJobs::Share> share);
  ~Worker();

  // The connection must be attached to the domain.
  void start(const std::string& domain, const Names& queues, Responder respond);
  // No `queues`: all in the domain.
  void stop(const std::string& domain, const Names& queues, Responder respond);
  // Stops for the domain's queues that the caller may no longer pull from, and tells the client
  // why.
  void expel(const std::string& domain, const Policy& policy, const Caller& caller);

  void pull_began() {
    ready_pause_.cancel();
    if (++pulls_ == 1) update();
  }

  void pull_ended() {
    if (--pulls_ == 0) update();
  }
  // What a pull has come to. Call these before pull_ended().
  void went_without(const std::string& domain, const Names& queues);
  void got_jobs() { ++deliveries_; }

  const std::shared_ptr<ActiveJobs::Share>& share() const { return share_; }
  // Starts or stops waiting for jobs, as its state now demands.
  void update();

 private:
  struct Queue {
    Queue(Wakeups& wakeups, const std::string& domain, const std::string& name,
          std::function<void()> wake)
        : waiter{wakeups, domain, name, std::move(wake)} {}

    Wakeups::IdleWaiter waiter;
    std::optional<std::uint64_t> asked_in_vain;  // After so many `deliveries_`.
  };

  Names queues_in(const std::string& domain) const;
  void send_ready(const std::string& domain, const std::string& queue);

  KeepAlives& keep_alives_;
  Wakeups& wakeups_;
  const ClientEvents& client_;
  // By domain and name.
  std::map<std::pair<std::string, std::string>, Queue> queues_;
  std::shared_ptr<ActiveJobs::Share> share_;
  std::size_t pulls_ = 0;
  std::uint64_t deliveries_ = 0;
  Timer ready_pause_;
};

}  // namespace blaster::work
