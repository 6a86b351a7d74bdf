#pragma once

#include <memory>

#include "broker/access/policy.hpp"
#include "broker/routing/dispatcher.hpp"
#include "broker/session/ports.hpp"

namespace blaster {

// One client's dealings with queues, elections, registries and its inbox, at the node where it is
// connected. Destroying it gives up what was tied to the connection.
class QueueSession {
 public:
  virtual ~QueueSession() = default;
  // The ops of QueueEngine::handle, `worker` and `inbox`. Checks values and rights, `domain`
  // included.
  virtual void handle(Request&& request, Responder respond) = 0;
  // While true, earlier requests have yet to reach their queue, and an `enqueue` must not overtake
  // them.
  virtual bool holding() const = 0;
  virtual void drained() = 0;
  // Ends whatever the user no longer has the right to.
  virtual void policy_changed() = 0;
};

// The entry node's half of queues: it finds a receipt's master, scatters commands over partitions,
// waits for work on behalf of workers, and tells masters which connections still exist.
class QueueProxy {
 public:
  // `config` and `policy` change in place with a reload. `incarnation` is the node's.
  QueueProxy(Loop& loop, Dispatcher& dispatcher, const Config& config, const Policy& policy,
             std::uint64_t incarnation);
  ~QueueProxy();

  std::unique_ptr<QueueSession> open(ClientSink& client, Caller caller);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster
