#pragma once

#include "broker/session/work/inbox_reader.hpp"
#include "broker/session/work/queue_proxy.hpp"
#include "broker/session/work/scatter_pull.hpp"
#include "broker/session/work/worker.hpp"

namespace blaster::work {

// What a node's sessions share.
struct QueueProxyParts {
  explicit QueueProxyParts(const QueueProxyContext& given) : context{given} {}

  QueueProxyContext context;
  KeepAlives keep_alives{context};
  Wakeups wakeups{context};
  ActiveJobs active_jobs{context.loop};
  ScatterPull::SlowPartitions slow_partitions = std::make_shared<std::set<DomainId>>();
};

// Commands go out in the order in which they came. One that takes two steps holds back those that
// could overtake it, until its second step is on its way.
class ProxiedQueueSession final : public QueueSession {
 public:
  ProxiedQueueSession(QueueProxyParts& proxy, ClientSink& client, Caller caller);
  ~ProxiedQueueSession() override;

  void handle(Request&& request, Responder respond) override;
  bool holding() const override { return blocker_ || !held_.empty(); }
  void drained() override;
  void policy_changed() override;

 private:
  // A `pull` or `elect` that may take long, and that a reload may have to end.
  struct Waiting {
    std::string domain;
    Right right{};
    Responder respond;
    std::unique_ptr<ScatterPull> pull;
    Lifetime lifetime;
  };

  void carry_out(Command&& command, Responder respond);
  void unblock(std::uint64_t blocker);
  void resume();
  bool connected() const { return caller_.connection != 0; }
  Worker& worker();
  Fault attach(const std::string& domain, Right right);

  void ask(Command&& command, Right right, Responder respond);
  Responder counting_jobs(const Request& pull, Responder respond);
  void answer_waiting(std::uint64_t number, Reply&& reply);
  void settle(Command&& command, Responder respond);
  Responder tracking_jobs(const Request& request, std::shared_ptr<const Responder> respond);
  void change_registry(Command&& command, Responder respond);
  void remove_if_empty(const Command& command, const Responder& respond);
  void open_inbox(Command&& command, const Responder& respond);

  QueueProxyParts& proxy_;
  const QueueProxyContext& context_;
  ClientSink& client_;
  Caller caller_;

  std::map<std::string, Right> attached_;  // The domains in which it may hold things, and by what.
  std::unique_ptr<Worker> worker_;
  std::map<std::string, InboxReader> inboxes_;
  std::map<std::uint64_t, Waiting> waiting_;
  std::uint64_t waits_ = 0;
  std::list<std::function<void()>> held_;
  std::optional<std::uint64_t> blocker_;  // A number drawn from `waits_`.
  Timer resume_;
  Lifetime lifetime_;
};

}  // namespace blaster::work
