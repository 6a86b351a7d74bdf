

#include <fmt/core.h>

#include <algorithm>

#include "broker/gateway/xmlblaster/subscriptions.hpp"

namespace blaster::xmlblaster {

void SubscriptionRecord::advance(std::string_view domain, std::string_view log, Seq seq) {
  const auto known = std::ranges::find(positions, log, &ReadPosition::log);
  if (known != positions.end()) {
    known->seq = std::max(known->seq, seq);
    known->doubted = false;
    return;
  }
  std::erase_if(positions,
                [&](const ReadPosition& old) { return old.doubted && old.domain == domain; });
  positions.push_back({std::string{domain}, std::string{log}, seq});
}

void SubscriptionRecord::forget(std::string_view log) {
  const auto known = std::ranges::find(positions, log, &ReadPosition::log);
  if (known != positions.end()) known->seq = 0;
}

void SubscriptionRecord::mark_gap(std::string_view domain) {
  for (auto& position : positions) {
    if (position.domain == domain) position.doubted = true;
  }
}

// Each message waits by itself from here on, so it must not hold a whole block.
void SocketSubscriptions::deliver(const Delivery& delivery) {
  for (auto rest = delivery.messages; !rest.empty();) {
    const auto message = rest.take(1).compacted();
    if (!must_defer(delivery.sub, message.front().payload.size())) {
      take(Delivery{delivery.sub, delivery.log, message, delivery.initial});
      continue;
    }
    const std::string sub{delivery.sub};
    defer({sub, message,
           [this, sub, log = std::string{delivery.log}, message, initial = delivery.initial] {
             take(Delivery{sub, log, message, initial});
           }});
  }
}

void SocketSubscriptions::notify(const Event& event) {
  const bool filtered = event.kind == Event::Kind::correct && !event.erased;
  if (filtered ? !must_defer(event.sub, event.data.size()) : deferred_.empty()) return take(event);
  defer({event.sub, filtered ? message_of(event) : Slice{}, [this, event] { take(event); }});
}

bool SocketSubscriptions::must_defer(std::string_view sub, std::size_t payload_bytes) {
  if (!deferred_.empty()) return true;
  const auto* subscription = context_.filters > 0 ? find(sub) : nullptr;
  if (subscription == nullptr || subscription->query.filters.empty()) return false;
  return context_.filter_time.used_up() || subscription->query.is_slow_on(payload_bytes);
}

void SocketSubscriptions::defer(Deferred deferred) {
  deferred_.push_back(std::move(deferred));
  if (deferred_.size() == 1) take_deferred();
}

void SocketSubscriptions::take_deferred() {
  for (; !deferred_.empty(); deferred_.pop_front()) {
    const auto& next = deferred_.front();
    const auto* subscription = next.message.empty() || verdict_ ? nullptr : find(next.sub);
    if (subscription != nullptr &&
        subscription->query.is_slow_on(next.message.front().payload.size())) {
      return context_.filter_thread.judge(subscription->query.filters, next.message,
                                          lifetime_.guard([this](const Result<bool>& passes) {
                                            verdict_ = passes;
                                            take_deferred();
                                          }));
    }
    if (!verdict_ && context_.filter_time.used_up()) {
      return context_.filter_time.wait(lifetime_.guard([this] { take_deferred(); }));
    }
    next.take();
    verdict_.reset();
  }
  core_.resume();
}

void SocketSubscriptions::take(const Delivery& delivery) {
  auto* subscription = find(delivery.sub);
  if (subscription == nullptr) return;
  const auto& message = delivery.messages;
  if (!delivery.initial) {
    advance_position(*subscription, message.front(), delivery.log);
    if (!wants(*subscription, message, delivery.log)) return;
  } else if (!passes_filters(*subscription, message)) {
    return;
  }
  push(*subscription, message, delivery.initial);
}

void SocketSubscriptions::take(const Event& event) {
  auto* subscription = find(event.sub);
  if (subscription == nullptr) return;
  auto* record = subscription->record.get();
  switch (event.kind) {
    case Event::Kind::correct: {
      if (event.erased) return take_erasure(*subscription, event);
      const auto message = message_of(event);
      if (passes_filters(*subscription, message)) push(*subscription, message, false);
      return;
    }
    case Event::Kind::erased:
      return take_erasure(*subscription, event);
    case Event::Kind::progress:
      if (record == nullptr) return;
      record->advance(event.domain, event.log, event.seq);
      unsaved_.insert(subscription->number);
      return checkpointer_.checkpoint_eventually();
    case Event::Kind::gap:
      subscription->after_gap = true;
      if (record != nullptr) record->mark_gap(event.domain);
      if (event.reset && event.seq == 0) {
        // The log is gone or has gone back, so its next numbers may be lower.
        std::erase_if(subscription->history_end,
                      [&](const auto& end) { return end.first.first == event.log; });
        if (record != nullptr) record->forget(event.log);
      }
      return report(*subscription, "may have missed messages that are no longer held");
    case Event::Kind::error:
      report(*subscription, "has ended: " + event.error.value_or(Error{}).message);
      return remove(subscription->number);
    default:
      return;
  }
}

bool SocketSubscriptions::passes_filters(SocketSubscription& subscription, const Slice& message) {
  if (subscription.query.filters.empty()) return true;
  auto passes = std::exchange(verdict_, std::nullopt);
  if (!passes) {
    context_.filter_time.spend(
        [&] { passes = judge_all(subscription.query.filters, message.front().data()); });
  }
  if (*passes) return **passes;
  subscription.after_gap = true;
  // Without its content, which is large and would be copied for each subscription.
  context_.dead_letters.dead_message(with_payload(message, {}), name_.text(),
                                     passes->error().message);
  return false;
}

void SocketSubscriptions::advance_position(SocketSubscription& subscription, const Message& message,
                                           std::string_view log) {
  if (!subscription.record || log.empty()) return;
  subscription.record->advance(message.envelope->domain, log, message.seq);
  unsaved_.insert(subscription.number);
  checkpointer_.checkpoint_soon();
}

bool SocketSubscriptions::wants(SocketSubscription& subscription, const Slice& one,
                                std::string_view log) {
  const auto message = one.front();
  if (auto& ends = subscription.history_end; !ends.empty()) {
    if (const auto end = ends.find({std::string{log}, std::string{message.topic}});
        end != ends.end()) {
      if (message.seq <= end->second) return false;
      ends.erase(end);
    }
  }
  const auto& query = subscription.query;
  if (!query.local && context_.qos_encoder.extension(message).sender == name_.text()) return false;
  if (options_.cluster_node) {
    const auto& route = context_.qos_encoder.extension(message).route;
    const auto had_it = [&](const auto& hop) { return hop.dirty_read && hop.node == name_.login; };
    if (std::ranges::any_of(route, had_it)) return false;
  }
  return passes_filters(subscription, one) &&
         (!options_.single_updates || duplicates_.add(log, message));
}

void SocketSubscriptions::push(SocketSubscription& subscription, const Slice& message,
                               bool initial) {
  deliveries_.push({.message = message,
                    .subscription = subscription.id,
                    .initial = initial,
                    .oneway = subscription.query.oneway,
                    .after_gap = std::exchange(subscription.after_gap, false)});
}

// Only an `erase` call has a sender. xmlBlaster says nothing when a value expires.
void SocketSubscriptions::take_erasure(SocketSubscription& subscription, const Event& event) {
  const bool by_call = event.kind == Event::Kind::erased && !event.sender.empty();
  const auto message = with_payload(message_of(event), context_.node + "/topic/" + event.topic);
  if (event.kind == Event::Kind::erased) advance_position(subscription, message.front(), event.log);
  if (!by_call && event.kind == Event::Kind::erased) return;

  if (subscription.query.notify &&
      (!options_.single_updates || duplicates_.add(event.log, message.front()))) {
    push(subscription, message, false);
  }
  if (by_call && subscription.query.kind == Query::Kind::exact) remove(subscription.number);
}

void SocketSubscriptions::report(const SocketSubscription& subscription,
                                 const std::string& problem) {
  context_.dead_letters.warn(fmt::format("the subscription {} of {} {}", cite(*subscription.id),
                                         cite(name_.text()), problem));
}

}  // namespace blaster::xmlblaster
