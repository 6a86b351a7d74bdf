#pragma once

#include "broker/cluster/work/desk.hpp"
#include "broker/cluster/work/inbox_reader.hpp"
#include "broker/cluster/work/spread_pull.hpp"
#include "broker/cluster/work/worker.hpp"

namespace blaster::work {

// What a node's sessions share.
struct Desk {
  explicit Desk(const Office& given) : office{given} {}

  Office office;
  Masters masters{office};
  Wakeups wakeups{office};
  Workload workload{office.loop};
  SpreadPull::Laggards laggards = std::make_shared<std::set<DomainId>>();
};

// Commands go out in the order in which they came. One that takes two steps holds back those that
// could overtake it, until its second step is on its way.
class DeskSession final : public WorkSession {
 public:
  DeskSession(Desk& desk, Client& client, Caller caller);
  ~DeskSession() override;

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
    std::unique_ptr<SpreadPull> pull;
    Lifetime lifetime;
  };

  void carry_out(Command&& command, Responder respond);
  void unblock(std::uint64_t blocker);
  void resume();
  bool lasting() const { return caller_.connection != 0; }
  Worker& worker();
  Fault attach(const std::string& domain, Right right);

  void ask(Command&& command, Right right, Responder respond);
  Responder counting_jobs(const Request& pull, Responder respond);
  void answer_waiting(std::uint64_t number, Reply&& reply);
  void settle(Command&& command, Responder respond);
  Responder noting_end(const Request& request, std::shared_ptr<const Responder> respond);
  void change_registry(Command&& command, Responder respond);
  void remove_if_empty(const Command& command, const Responder& respond);
  void open_inbox(Command&& command, const Responder& respond);

  Desk& desk_;
  const Office& office_;
  Client& client_;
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
