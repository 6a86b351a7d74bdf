#pragma once

#include "broker/session/work/inbox_reader.hpp"
#include "broker/session/work/large_results.hpp"
#include "broker/session/work/scatter_pull.hpp"
#include "broker/session/work/worker.hpp"

namespace blaster::work {

class QueueSession;

// The session in whose name a connection takes and claims leases. `seq` counts the session's
// connections, so that a late claim of an earlier one takes nothing.
struct Claimant {
  std::string_view session;
  Seq seq = 0;
};

// The entry node's half of queues: it finds a receipt's master, scatters commands over partitions,
// waits for work on behalf of workers, and tells masters which connections still exist.
class QueueProxy {
 public:
  explicit QueueProxy(const RoutingContext& node)
      : context{node.loop, *node.calls, node.config, node.policy, node.draining, node.incarnation} {
  }

  // `client` has the calls of ClientEvents, and outlives the result.
  std::unique_ptr<QueueSession> open(auto& client, Caller caller) {
    ClientEvents events{
        [&client](const Event& event) { client.notify(event); },
        [&client] { return client.congested(); }, [&client] { return client.probe(); },
        [&client](std::uint32_t probe, Duration span) { return client.is_held_up(probe, span); }};
    return std::make_unique<QueueSession>(*this, std::move(events), std::move(caller));
  }

  QueueProxyContext context;
  KeepAlives keep_alives{context};
  Wakeups wakeups{context};
  ActiveJobs active_jobs{context.loop};
  ScatterPull::SlowPartitions slow_partitions = std::make_shared<std::set<DomainId>>();
};

// One client's dealings with queues, elections, registries and its inbox, at the node where it is
// connected. Destroying it gives up what was tied to the connection, unless a session has kept its
// attachments.
//
// Commands go out in the order in which they came. One that takes two steps holds back those that
// could overtake it, until its second step is on its way.
class QueueSession {
 public:
  QueueSession(QueueProxy& proxy, ClientEvents client, Caller caller)
      : proxy_{proxy},
        context_{proxy.context},
        client_{std::move(client)},
        caller_{std::move(caller)},
        attached_{std::make_shared<Attachments>(proxy.keep_alives, caller_.connection)} {}
  ~QueueSession();

  // The ops of QueueEngine::handle, `worker` and `inbox`. Checks values, `domain` and rights. Of
  // the command, only `request` need be set.
  void handle(Command&& command, const Claimant& claimant, Responder respond);
  // Null if it can hold nothing.
  std::shared_ptr<Attachments> attachments() const {
    return attached_->rights.empty() ? nullptr : attached_;
  }
  // While true, earlier requests have yet to reach their queue, and an `enqueue` must wait.
  bool holding() const { return blocker_ || !held_.empty(); }
  void drained();
  void policy_changed();  // Ends whatever the user no longer has the right to.
  void renew(ClaimsPtr claims) {
    caller_.claims = std::move(claims);
    policy_changed();
  }

 private:
  // A `pull`, `elect` or `result` that has no answer yet.
  struct Waiting {
    std::string domain;
    Names names;
    Right right{};
    bool takes_long = false;      // So a reload may have to end it. Any other is as good as done.
    std::optional<Millis> lease;  // Of a `pull` whose jobs count as this connection's.
    Responder respond;
    std::unique_ptr<ScatterPull> pull;
    Lifetime lifetime;
  };

  void carry_out(Command&& command, Responder respond);
  void unblock(std::uint64_t blocker);
  void resume();
  bool connected() const { return caller_.connection != 0; }

  Worker& worker();
  std::shared_ptr<ActiveJobs::Share> new_share();
  void hold(std::string_view receipt, Millis lease, Kind kind);
  void extend_for_client(const std::string& receipt, Millis lease);
  const std::string& worker_name();
  Fault attach(const std::string& domain, Right right);

  void ask(Command&& command, Right right, Responder respond);
  void count_jobs(const Waiting& pull, const Reply& reply);
  void answer_waiting(std::uint64_t number, Reply&& reply);
  void settle(Command&& command, Responder respond);
  Responder tracking_jobs(const Request& request, Responder respond);
  void change_registry(Command&& command, Responder respond);
  void scatter_if_empty(const Command& command, const Responder& respond);
  void open_inbox(Command&& command, const Responder& respond);

  QueueProxy& proxy_;
  const QueueProxyContext& context_;
  ClientEvents client_;
  Caller caller_;

  std::shared_ptr<Attachments> attached_;
  std::string worker_name_;  // As `peek` shows it. Empty until it is needed.
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<LargeResults> large_results_;
  std::map<std::string, InboxReader> inboxes_;
  std::shared_ptr<ActiveJobs::Share> inbox_share_;  // Apart, since these do not make a worker busy.
  std::map<std::uint64_t, Waiting> waiting_;
  std::uint64_t waits_ = 0;
  std::list<std::function<void()>> held_;
  std::optional<std::uint64_t> blocker_;  // A number drawn from `waits_`.
  Timer resume_{context_.loop, [this] { resume(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
