#include "broker/session/closed_subscriptions.hpp"

namespace blaster {

// A member of a group goes at once, or it would still be dealt messages.
void ClosedSubscriptions::add(std::unique_ptr<SubscriptionSet> set) {
  if (destroy_some(*set)) return;
  std::erase_if(set->by_name, [](const auto& entry) { return entry.second->is_member(); });
  for (const auto& [name, subscription] : set->by_name) subscription->abandon();
  set->owner.client = this;
  set->owner.caller = &nobody_;
  set->owner.ended = [](const std::string& /*sub*/) {};
  sets_.push_back(std::move(set));
  timer_.in_turn();
}

// Returns whether none is left. Their readers add to the steps as they go.
bool ClosedSubscriptions::destroy_some(SubscriptionSet& set) {
  constexpr std::size_t kStepsToDestroy = 16;
  auto& left = set.by_name;
  for (; !left.empty() && loop_.has_time(); loop_.spend(kStepsToDestroy)) left.erase(left.begin());
  return left.empty();
}

void ClosedSubscriptions::destroy_in_turn() {
  while (!sets_.empty() && destroy_some(*sets_.front())) sets_.pop_front();
  if (!sets_.empty()) timer_.in_turn();
}

}  // namespace blaster
