#pragma once

#include <memory>

#include "broker/access/policy.hpp"
#include "broker/cluster/dispatcher.hpp"
#include "broker/cluster/ports.hpp"

namespace blaster {

// One client's dealings with queues, elections, registries and its inbox, at the node where it is
// connected. Destroying it gives up what was tied to the connection.
class WorkSession {
 public:
  virtual ~WorkSession() = default;
  // The ops of Work::handle, `worker` and `inbox`. Checks values and rights, `domain` included.
  virtual void handle(Request&& request, Responder respond) = 0;
  // While true, earlier requests have yet to reach their queue, and an `enqueue` must not overtake
  // them.
  virtual bool holding() const = 0;
  virtual void drained() = 0;
  // Ends whatever the user no longer has the right to.
  virtual void policy_changed() = 0;
};

// The entry node's half of queues: it finds a receipt's master, spreads commands over partitions,
// waits for work on behalf of workers, and tells masters which connections still exist.
class WorkDesk {
 public:
  // `config` and `policy` change in place with a reload. `entry` is Caller::entry.
  WorkDesk(Loop& loop, Dispatcher& dispatcher, const Config& config, const Policy& policy,
           std::uint64_t entry);
  ~WorkDesk();

  std::unique_ptr<WorkSession> open(Client& client, Caller caller);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster
