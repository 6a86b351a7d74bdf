#pragma once

#include <map>

#include "broker/session/client_subscription.hpp"
#include "broker/session/common/session_context.hpp"

namespace blaster {

// One connection's subscriptions, by the names that it gave them.
class ClientSubscriptions {
 public:
  ClientSubscriptions(SessionContext& node, ClientSink& client, const Caller& caller,
                      const AllowancePtr& allowance);

  // `subscribe`, `unsubscribe` and `ack`.
  void handle(const Request& request, Responder respond);
  void drained() { scheduler_.drained(); }
  void rights_changed() {
    for (const auto& [name, subscription] : by_name_) subscription->renew(owner_.caller.claims);
  }

 private:
  void subscribe(const Request& request, Responder respond);
  void unsubscribe(const Request& request, const Responder& respond);
  void drop_by_name(const Request& request, const Responder& respond);
  void drop_groups(const Request& request, const Responder& respond);
  void remove_ended();

  SubscribeContext& node_;
  const AllowancePtr& allowance_;
  SendScheduler scheduler_;
  ClientSubscription::Owner owner_;
  std::map<std::string, std::unique_ptr<ClientSubscription>> by_name_;
  Names ended_;
  Timer removal_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
