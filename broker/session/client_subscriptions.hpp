#pragma once

#include "broker/session/closed_subscriptions.hpp"
#include "broker/session/common/session_context.hpp"

namespace blaster {

// One connection's subscriptions, by the names that it gave them.
class ClientSubscriptions {
 public:
  ClientSubscriptions(SessionContext& node, ClientSink& client, const Caller& caller,
                      const AllowancePtr& allowance);
  ~ClientSubscriptions() { node_.closed_subscriptions->add(std::move(set_)); }
  ClientSubscriptions(const ClientSubscriptions&) = delete;
  ClientSubscriptions& operator=(const ClientSubscriptions&) = delete;

  // `subscribe`, `unsubscribe` and `ack`.
  void handle(const Request& request, Responder respond);
  void drained() { set_->scheduler.drained(); }
  void rights_changed() {
    for (const auto& [name, subscription] : set_->by_name) subscription->renew(caller_.claims);
  }

 private:
  void subscribe(const Request& request, Responder respond);
  void unsubscribe(const Request& request, const Responder& respond);
  void drop_by_name(const Request& request, const Responder& respond);
  void drop_groups(const Request& request, const Responder& respond);
  void remove_ended();

  SessionContext& node_;
  const Caller& caller_;
  const AllowancePtr& allowance_;
  std::unique_ptr<SubscriptionSet> set_;
  Names ended_;
  Timer removal_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
