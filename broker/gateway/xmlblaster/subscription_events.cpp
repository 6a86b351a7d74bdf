// What a session's subscriptions do with the core's messages and events.

#include <fmt/core.h>

#include <algorithm>

#include "broker/gateway/xmlblaster/subscriptions.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxIdleConsumers = 256;  // Of one subscription.

}  // namespace

// Until it has a verdict, it changes nothing that would make the next try differ.
SocketSubscriptions::Screening SocketSubscriptions::screen(const Feed& feed, std::string_view log,
                                                           Pending& update) {
  auto* subscription = find(feed.options.name);
  if (subscription == nullptr || !wants(*subscription, update, log)) return Screening::skip;
  if (update.message.front().is_erasure()) {
    if (!wants_erasure(*subscription, update, log)) return Screening::skip;
  } else if (const auto verdict = apply_filters(*subscription, update.message);
             verdict != Screening::take) {
    return verdict;
  }
  const auto message = update.message.front();
  if (log.empty() && !update.initial) note_dirty_read(*subscription, message);
  if (options_.single_updates && !update.initial && !duplicates_.add(log, message)) {
    return Screening::skip;
  }
  if (subscription->query.newest_only && !message.is_erasure()) {
    replace_queued(*subscription, message, core_.queue().last_number() + 1);
  }
  update.after_gap = std::exchange(subscription->after_gap, false);
  return Screening::take;
}

bool SocketSubscriptions::wants(SocketSubscription& subscription, const Pending& update,
                                std::string_view log) {
  const auto message = update.message.front();
  if (const auto ended = subscription.record.ended_millis; ended != 0) {
    if (message.time >= ended || !message.envelope->persistent || is_consumable(message)) {
      return false;
    }
  }
  if (message.is_erasure()) return true;
  if (is_consumable(message)) {
    consume_from(subscription, message);
    return false;
  }
  if (is_kept_from_node(message)) return false;
  if (update.initial) return true;
  if (subscription.had_before_restart.covers(message)) return false;
  if (auto& ends = subscription.history_end; !ends.empty()) {
    if (const auto end = ends.find({std::string{log}, std::string{message.topic}});
        end != ends.end()) {
      if (message.seq <= end->second) return false;
      ends.erase(end);
    }
  }
  return subscription.query.local || context_.qos_encoder.extension(message).sender != name_.text();
}

// One checkpoint stores the mark and the queue, so a message is never marked and lost.
void SocketSubscriptions::note_dirty_read(SocketSubscription& subscription,
                                          const Message& message) {
  if (!core_.stored() || message.write_id.stream == 0) return;
  subscription.record.dirty_reads.add(message.write_id);
  amend(subscription);
}

// The session is an xmlBlaster node's, which has shown the message to its own clients already, or
// could take it for a command: clients of other protocols may give a topic such a name.
bool SocketSubscriptions::is_kept_from_node(const Message& message) {
  if (!options_.cluster_node) return false;
  if (text::trim(message.topic).starts_with(kCommandPrefix)) return true;
  return std::ranges::any_of(
      context_.qos_encoder.extension(message).route,
      [this](const RouteEntry& hop) { return hop.dirty_read && hop.node == name_.login; });
}

// Only an `erase` call has a sender. xmlBlaster says nothing when a value expires or is consumed.
bool SocketSubscriptions::wants_erasure(const SocketSubscription& subscription, Pending& update,
                                        std::string_view log) {
  const bool corrects_a_dirty_read = log.empty();
  if (!subscription.query.notify ||
      (update.message.envelope->sender.empty() && !corrects_a_dirty_read)) {
    return false;
  }
  update.message = with_payload(
      update.message, fmt::format("{}/topic/{}", context_.node, update.message.front().topic));
  return true;
}

SocketSubscriptions::Screening SocketSubscriptions::apply_filters(SocketSubscription& subscription,
                                                                  const Slice& message) {
  const auto& filters = subscription.query.filters;
  if (filters.empty()) return Screening::take;
  if (awaits_filters_) return Screening::later;
  const auto go_on = [this] {
    awaits_filters_ = false;
    core_.screen_again();
  };
  Result<bool> passes = true;
  if (auto verdict = std::exchange(verdict_, std::nullopt);
      verdict && verdict->first == subscription.number) {
    passes = verdict->second;
  } else if (filters.are_slow_on(message.front())) {
    awaits_filters_ = true;
    const auto take = [this, go_on, number = subscription.number](const Result<bool>& judged) {
      verdict_.emplace(number, judged);
      go_on();
    };
    context_.filter_thread.judge(filters, message, lifetime_.guard(take));
  } else if (context_.filter_time.used_up()) {
    awaits_filters_ = true;
    context_.filter_time.wait(lifetime_.guard(go_on));
  } else {
    context_.filter_time.spend([&] { passes = filters.judge(message.front()); });
  }
  if (awaits_filters_) return Screening::later;
  if (passes) return *passes ? Screening::take : Screening::skip;
  subscription.after_gap = true;
  // Without its content, which is large and would be copied for each subscription.
  context_.dead_letters.dead_message(with_payload(message, {}), name_.text(),
                                     passes.error().message);
  return Screening::skip;
}

// The update with that number takes the place of the one before it on its topic, if that waits.
void SocketSubscriptions::replace_queued(SocketSubscription& subscription, const Message& message,
                                         std::uint64_t number) {
  const auto& queue = core_.queue();
  auto& queued = subscription.last_queued;
  if (queued.size() > 2 * queue.size() + 64) {
    std::erase_if(queued, [&](const auto& entry) { return queue.find(entry.second) == nullptr; });
  }
  const auto* stale = queue.find(std::exchange(queued[topic_of(message)], number));
  if (stale != nullptr && stale->state != Pending::State::sent) core_.acknowledge(stale->number);
}

void SocketSubscriptions::notify(const Event& event) {
  auto* subscription = find(event.sub);
  if (subscription == nullptr) return;
  if (event.kind == Event::Kind::erased) {
    const bool by_call = !event.sender.empty();
    if (by_call && subscription->query.kind == Query::Kind::exact) remove(subscription->number);
  } else if (event.kind == Event::Kind::gap) {
    subscription->after_gap = true;
    if (event.reset && event.seq == 0) {
      // The log is gone or has gone back, so its next numbers may be lower.
      std::erase_if(subscription->history_end,
                    [&](const auto& end) { return end.first.first == event.log; });
    }
    report(*subscription, "may have missed messages that are no longer held");
  } else if (event.kind == Event::Kind::error) {
    report(*subscription, "has ended: " + event.error.value_or(Error{}).message);
    remove(subscription->number);
  }
}

void SocketSubscriptions::client_connected() {
  for (auto& [number, subscription] : by_number_) {
    for (auto& [topic, consumer] : subscription.consumers) consumer.wake();
    if (std::exchange(subscription.revived, false) && subscription.record.ended_millis == 0) {
      look_for_queues(subscription);
    }
  }
}

// For one that is sent no initial values, which would show it the messages that wait to be
// consumed.
void SocketSubscriptions::look_for_queues(const SocketSubscription& subscription) {
  const auto& query = subscription.query;
  const auto take = [this, number = subscription.number](const std::vector<FoundValue>& found) {
    auto* looker = find(number);
    for (const auto& value : found) {
      const auto message = value.message.front();
      if (looker != nullptr && is_consumable(message)) consume_from(*looker, message);
    }
  };
  fetch_topics(context_, core_, {query.kind, query.text, query.domain}, lifetime_.guard(take),
               [](const XmlBlasterError& /*refusal*/) {});  // The next message will tell.
}

void SocketSubscriptions::consume_from(SocketSubscription& subscription, const Message& message) {
  const auto topic = topic_of(message);
  auto& consumers = subscription.consumers;
  if (!consumers.contains(topic)) {
    if (consumers.size() % kMaxIdleConsumers == 0) {
      std::erase_if(consumers, [](const auto& entry) { return entry.second.idle(); });
    }
    const auto label = label_for(subscription.record.id, subscription.query.oneway);
    consumers.try_emplace(topic, context_, core_, name_, subscription.query,
                          std::make_shared<const std::string>(label), topic);
  }
  Consumer::wake_all(context_, topic);
}

void SocketSubscriptions::report(const SocketSubscription& subscription,
                                 const std::string& problem) {
  context_.dead_letters.warn(fmt::format(
      "the subscription {} of {} {}", cite(subscription.record.id), cite(name_.text()), problem));
}

}  // namespace blaster::xmlblaster
