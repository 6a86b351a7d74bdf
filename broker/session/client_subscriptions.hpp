#pragma once

#include <map>

#include "broker/session/client_subscription.hpp"

namespace blaster {

// One connection's subscriptions, by the names that it gave them.
class ClientSubscriptions {
 public:
  ClientSubscriptions(SubscribeContext& node, ClientSink& client, const Caller& caller);

  // `subscribe`, `unsubscribe` and `ack`.
  void handle(const Request& request, Responder respond);
  void drained() { scheduler_.drained(); }

 private:
  void subscribe(const Request& request, Responder respond);
  void unsubscribe(const Request& request, const Responder& respond);
  void drop_by_name(const Request& request, const Responder& respond);
  void remove_ended();

  SubscribeContext& node_;
  SendScheduler scheduler_;
  ClientSubscription::Owner owner_;
  std::map<std::string, std::unique_ptr<ClientSubscription>> by_name_;
  Names ended_;
  Timer removal_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
