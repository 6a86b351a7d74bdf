#pragma once

#include <deque>

#include "broker/session/client_subscription.hpp"

namespace blaster {

// A connection's subscriptions, with all that they refer to.
struct SubscriptionSet {
  SubscriptionSet(Loop& loop, ClientSink& client, const Caller& caller, Requests& requests)
      : scheduler{loop, [this] { return owner.client->congested(); }},
        owner{&client, scheduler, &caller, requests} {}

  SendScheduler scheduler;
  ClientSubscription::Owner owner;
  std::map<std::string, std::unique_ptr<ClientSubscription>> by_name;
};

// Destroys the subscriptions of connections that have closed. One connection may have had a million
// readers, so what a turn has no time for waits here, cut off from its client.
class ClosedSubscriptions final : ClientSink {
 public:
  explicit ClosedSubscriptions(Loop& loop) : loop_{loop} {}

  void add(std::unique_ptr<SubscriptionSet> set);

 private:
  bool destroy_some(SubscriptionSet& set);
  void destroy_in_turn();

  // It stands in for their clients, and takes nothing.
  void reply(const Reply& /*reply*/) override {}
  void deliver(const Delivery& /*delivery*/) override {}
  void notify(const Event& /*event*/) override {}
  bool congested() const override { return true; }
  void pause(bool /*paused*/) override {}
  void dismiss(const Error& /*reason*/) override {}

  Loop& loop_;
  const Caller nobody_;
  std::deque<std::unique_ptr<SubscriptionSet>> sets_;
  Timer timer_{loop_, [this] { destroy_in_turn(); }};
};

}  // namespace blaster
