#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/session/work/keep_alives.hpp"
#include "broker/session/work/wakeups.hpp"

namespace blaster::work {

// The jobs that this node's connections are working on, as far as it has seen. A job that is
// finished through another node counts until its lease would have run out.
class ActiveJobs {
 public:
  // One connection's share. `cleared` is called when it falls to nothing, and is empty once the
  // connection is gone.
  struct Share {
    std::size_t jobs = 0;
    std::function<void()> cleared;
  };

  explicit ActiveJobs(Loop& loop) : loop_{loop} {}

  // A receipt that is known already stays in its share.
  void hold(std::size_t receipt, const std::shared_ptr<Share>& share, Millis lease);
  void drop(std::size_t receipt);
  static std::size_t key(std::string_view receipt) {
    return std::hash<std::string_view>{}(receipt);
  }

 private:
  struct Held {
    std::shared_ptr<Share> share;
    Instant until{};
  };
  using Table = absl::flat_hash_map<std::size_t, Held>;

  void erase(Table::iterator held_job);
  void sweep();

  Loop& loop_;
  Table held_;
  Timer sweep_{loop_, [this] { sweep(); }};
};

// A connection as a worker. It is idle while it holds no job and has no `pull` under way, and only
// then is it told `ready`. If it does not pull, it rests a while before it is told again.
class Worker {
 public:
  Worker(const QueueProxyContext& context, KeepAlives& keep_alives, Wakeups& wakeups,
         const ClientEvents& client);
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
  const std::shared_ptr<ActiveJobs::Share>& share() const { return share_; }
  // Starts or stops waiting for jobs, as its state now demands.
  void update();

 private:
  Names queues_in(const std::string& domain) const;
  void send_ready(const std::string& domain, const std::string& queue);

  KeepAlives& keep_alives_;
  Wakeups& wakeups_;
  const ClientEvents& client_;
  // By domain and name.
  std::map<std::pair<std::string, std::string>, Wakeups::IdleWaiter> queues_;
  std::shared_ptr<ActiveJobs::Share> share_;
  std::size_t pulls_ = 0;
  Timer ready_pause_;
};

}  // namespace blaster::work
