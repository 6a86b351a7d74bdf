#pragma once

#include <deque>
#include <list>

#include "broker/session/client_subscriptions.hpp"
#include "broker/session/ports.hpp"
#include "broker/session/publisher.hpp"
#include "broker/session/work/queue_proxy.hpp"

namespace blaster {

// One client's connection: it takes the requests in order and hands each to its part of the core.
//
// A request waits here, with all behind it and the client paused, while it could overtake an
// earlier one or while answering it would pile up memory. The parts are made when first needed,
// since most connections use few.
class ClientConnection final : public RequestSink {
 public:
  using List = std::list<ClientConnection*>;

  ClientConnection(NodeContext& node, List& all, ClientSink& client, Login login,
                   std::uint64_t number);
  ~ClientConnection() override;

  void request(Request& request) override;
  void publish(Request& first, const Burst& burst) override;
  void drained() override;
  void policy_changed();

 private:
  class Answers;
  struct Held {
    Request request;
    Instant arrived;
    Burst burst;  // If it has any items, those from `next` on wait, and `request` is their form.
    std::size_t next = 0;
  };

  bool must_wait(const Request& request, Instant arrived) const;
  Publisher::Progress earlier_writes(const Request& request) const;
  void resume();
  bool release(Held& held);
  void dispatch_all(Held& held);
  void set_paused(bool paused);

  Publisher& publisher();
  void dispatch(Request& request);
  Fault admit(const Request& request) const;
  void call(Request request, Responder respond);
  Responder responder(const Request& request);
  void answer(Reply&& reply);

  NodeContext& node_;
  List& all_;
  List::iterator listed_;
  ClientSink& client_;
  Caller caller_;
  std::shared_ptr<ReplySink> answers_;
  std::unique_ptr<Publisher> publisher_;
  std::unique_ptr<ClientSubscriptions> subscriptions_;
  std::unique_ptr<QueueSession> work_;

  std::list<Held> held_;
  bool paused_ = false;
  Duration recheck_delay_{};
  std::size_t open_requests_ = 0;  // Unanswered, writes and long polls aside.
  std::size_t open_reads_ = 0;     // Those among them whose answers can be large.
  std::size_t open_erasures_ = 0;
  Timer recheck_timer_;
};

}  // namespace blaster
