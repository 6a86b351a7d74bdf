#include "broker/gateway/xmlblaster/foreign/subscriber.hpp"

#include "broker/gateway/xmlblaster/foreign/messages.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {

void ForeignSubscriber::subscribe(const std::string& key, Done done) {
  const auto* known = find_or_null(state_.subscriptions, key);
  if (known != nullptr && known->confirmed) {
    return state_.log.when_shown(lifetime_.guard([done = std::move(done)] { done({}, false); }));
  }
  call(key);
  waiting_[key].push_back(std::move(done));
}

void ForeignSubscriber::subscribe_again(const std::string& key) {
  auto* known = find_or_null(state_.subscriptions, key);
  if (known == nullptr) return;
  known->erased = true;
  known->confirmed = false;
  state_.save_subscription(key);
  call(key);
}

// Without `multiSubscribe`, the answer has the earlier id if there is such a subscription already.
// After an erase, the topic's whole history is news.
void ForeignSubscriber::call(const std::string& key) {
  if (!waiting_.try_emplace(key).second) return;
  auto& context = state_.context;
  const auto* known = find_or_null(state_.subscriptions, key);
  const auto wanted =
      fmt::format("{}{}-{}", kSubscriptionPrefix, context.node, context.next_nanos());
  const auto qos = fmt::format(
      "<qos><subscribe id='{}'/><multiSubscribe>false</multiSubscribe><persistent/>{}</qos>",
      xml::escape(wanted),
      known != nullptr && known->erased ? "<history numEntries='-1' newestFirst='false'/>"
                                        : "<initialUpdate>false</initialUpdate>");
  state_.caller->call(
      "subscribe", query_unit(qos, key),
      lifetime_.guard([this, key, wanted](const auto& body) { take_answer(key, wanted, body); }));
}

void ForeignSubscriber::take_answer(const std::string& key, const std::string& wanted,
                                    const Result<std::string_view>& body) {
  bool is_new = false;
  if (body) {
    auto id = attribute_in(*body, "subscribe", "id");
    if (id.empty()) id = wanted;
    auto& subscription = state_.subscriptions[key];
    is_new = subscription.id != id && !subscription.erased;
    subscription = {id, is_new ? state_.log.add_break() : subscription.from, false, true};
  } else {
    state_.subscriptions.erase(key);
  }
  state_.save_subscription(key);
  state_.log.when_shown(lifetime_.guard([waiting = std::move(waiting_.extract(key).mapped()),
                                         fault = body ? Fault{} : body.error(), is_new] {
    for (const auto& done : waiting) done(fault, is_new);
  }));
}

void ForeignSubscriber::keep_only(const std::set<std::string_view>& keys, bool all) {
  auto& subscriptions = state_.subscriptions;
  for (auto at = subscriptions.begin(); at != subscriptions.end();) {
    const auto here = at++;
    if (keys.contains(here->first) || waiting_.contains(here->first)) continue;
    if (!all && !here->second.confirmed) continue;
    const auto ended = subscriptions.extract(here);
    state_.save_subscription(ended.key());
    end_if_unknown(ended.mapped().id);
  }
}

// Keys that differ only in their domain are one subscription there, with one id.
void ForeignSubscriber::end_if_unknown(const std::string& id) {
  const auto has_id = [&id](const auto& subscription) { return subscription.second.id == id; };
  if (id.empty() || id == kPtpSubscription || std::ranges::any_of(state_.subscriptions, has_id)) {
    return;
  }
  // A `subscribe` that is under way may be answered with it. If not, its next update will tell.
  if (!waiting_.empty() || !ending_.insert(id).second) return;
  state_.caller->call("unSubscribe", query_unit("<qos/>", "<key oid='" + xml::escape(id) + "'/>"),
                      lifetime_.guard([this, id](const auto& /*body*/) { ending_.erase(id); }));
}

}  // namespace blaster::xmlblaster
