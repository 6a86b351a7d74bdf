// The part of SessionFeeds that takes what the core sends.

#include <charconv>

#include "broker/session/lasting/sessions.hpp"
#include "broker/session/work/proxy_context.hpp"

namespace blaster {
namespace {

constexpr Millis kRoomPause{2000};

// 0, which no feed has, for a name that is not a number.
std::uint64_t feed_number(std::string_view sub) {
  std::uint64_t number = 0;
  std::from_chars(sub.data(), sub.data() + sub.size(), number);
  return number;
}

}  // namespace

void SessionFeeds::deliver(const Delivery& delivery) {
  auto sub = delivery.sub;
  const bool replayed = sub.starts_with(Replays::kPrefix);
  if (replayed) {
    if (!delivery.initial || !replays_) return;
    replays_->active = true;
    sub.remove_prefix(1);
  }
  auto* feed = numbered_feed(feed_number(sub));
  if (feed == nullptr || session_.ended()) return;
  if (delivery.messages.envelope->op == Op::request) {
    if (session_.client_ != nullptr) session_.client_->forward(*feed, delivery);
    return;
  }
  if (replayed) return route(*feed, delivery, true);
  if (delivery.initial && feed->skips_values) return;
  // It is about to leave.
  if (feed->grouped && (feed->interrupted || feed->membership != membership_)) return;
  if (feed->last_values.empty()) return route(*feed, delivery, false);

  // After a crash its start is found by the time, so a value may also come again as a message.
  auto news = delivery.messages;
  if (news.seq != 0) news.drop_through(feed->last_value_in(delivery.log));
  if (!news.empty()) route(*feed, {sub, delivery.log, news, delivery.initial}, false);
}

void SessionFeeds::route(Feed& feed, const Delivery& delivery, bool replayed) {
  if (arrivals_.empty() && !feed.confirming && !feed.options.screened) {
    return take_unscreened(feed, delivery, replayed);
  }
  const auto number = feed.number;
  add_arrival({number, std::string{delivery.log}, delivery.messages, delivery.initial, replayed});
  auto* waiter = arrivals_.empty() ? nullptr : numbered_feed(number);
  if (waiter == nullptr || delivery.initial || !may_be_overtaken(delivery.log, delivery.messages)) {
    return;
  }
  if (arrivals_.back().feed != number || std::exchange(arrivals_.back().dirty, true)) return;
  ++waiter->dirty_arrivals;
  update_behind(*waiter);
}

void SessionFeeds::notify(const Event& event) {
  if (event.sub.starts_with(Replays::kPrefix) || session_.ended()) return;
  const auto number = feed_number(event.sub);
  auto* feed = numbered_feed(number);
  if (feed == nullptr) {
    if (number == 0 && session_.client_ != nullptr) session_.client_->notify(event);
    return;
  }
  // With a cursor, it has had all of the first ones.
  feed->skips_values |= event.reset && feed->options.values_once && !feed->cursors.empty();
  // The first cursor is then stored with the feed.
  if (event.kind == Event::Kind::progress && arrivals_.empty()) {
    auto progress = event;
    return take_event(*feed, progress);
  }
  Arrival arrival{number};
  const bool erasure = event.kind == Event::Kind::erased || event.erased;
  if (event.kind == Event::Kind::erased) arrival.log = event.log;
  if (erasure ? feed->options.screened : event.kind == Event::Kind::correct) {
    arrival.messages = message_in(event);
  }
  if (event.kind != Event::Kind::correct || erasure) arrival.event = std::make_unique<Event>(event);
  add_arrival(std::move(arrival));
}

void SessionFeeds::add_arrival(Arrival arrival) {
  arrivals_.push_back(std::move(arrival));
  if (arrivals_.size() == 1) take_arrivals();
}

void SessionFeeds::take_arrivals() {
  if (arrivals_.empty() || session_.ended() || std::exchange(taking_, true)) return;
  while (!arrivals_.empty() && take(arrivals_.front())) arrivals_.pop_front();
  taking_ = false;
  session_.resume();
}

// False if some of it has to wait.
bool SessionFeeds::take(Arrival& arrival) {
  auto* feed = numbered_feed(arrival.feed);
  if (feed == nullptr) return true;
  if (feed->confirming) return false;
  if (feed->options.screened) {
    if (session_.client_ == nullptr || !take_screened(*feed, arrival)) return false;
  } else if (!arrival.messages.empty()) {
    take_unscreened(*feed, {{}, arrival.log, arrival.messages, arrival.initial}, arrival.replayed);
  }
  feed = numbered_feed(arrival.feed);  // The client may have ended it.
  if (feed == nullptr) return true;
  if (arrival.dirty && --feed->dirty_arrivals == 0) update_behind(*feed);
  if (arrival.event) take_event(*feed, *arrival.event);
  return true;
}

void SessionFeeds::take_unscreened(Feed& feed, const Delivery& delivery, bool replayed) {
  const auto tracking = feed.options.tracking;
  auto* client = session_.connected() ? session_.client_ : nullptr;
  const bool tracked = tracking == Tracking::all ||
                       (tracking == Tracking::persistent && delivery.messages.envelope->persistent);
  if (!delivery.initial) {
    advance(feed, delivery.log, delivery.messages, tracked);
  } else if (tracked && feed.options.values_once && !replayed && !delivery.log.empty()) {
    feed.note_values(delivery.log, delivery.messages.last_seq());
    note_unsaved(feed, true);
  }
  if (!tracked && client == nullptr) return;
  if (!tracked && !feed.leased && (tracking == Tracking::none || session_.queue_.waiting() == 0)) {
    return client->forward(feed, delivery);
  }
  for (auto rest = delivery.messages.compacted(); !rest.empty();) {
    enqueue(feed, delivery.log, {.message = rest.take(1), .initial = delivery.initial});
  }
  if (session_.client_ != nullptr) session_.client_->queued();
}

bool SessionFeeds::take_screened(Feed& feed, Arrival& arrival) {
  using Screening = SessionClient::Screening;
  auto& client = *session_.client_;
  auto& rest = arrival.messages;
  const auto before = session_.queue_.last_number();
  while (!rest.empty()) {
    const auto one = rest.sub(0, 1);
    Pending pending{.message = one, .initial = arrival.initial};
    const auto verdict = client.screen(feed, arrival.log, pending);
    if (verdict == Screening::later) break;
    rest.drop(1);
    if (!arrival.initial) advance(feed, arrival.log, one, true);
    if (verdict == Screening::skip) continue;
    // Its neighbours may have been skipped, so it must not hold their block.
    pending.message = pending.message.compacted();
    enqueue(feed, arrival.log, std::move(pending));
  }
  if (session_.queue_.last_number() > before) client.queued();
  return rest.empty();
}

void SessionFeeds::take_event(Feed& feed, Event& event) {
  if (event.kind == Event::Kind::progress || event.kind == Event::Kind::erased) {
    const bool is_new =
        !feed.grouped && feed.advance(event.domain, event.log, event.seq, event.time);
    if (feed.options.tracking != Tracking::none) note_unsaved(feed, is_new);
    if (event.kind == Event::Kind::progress) return;
  }
  if (event.kind == Event::Kind::gap) feed.note_gap(event);
  event.sub = feed.options.name;
  if (event.kind == Event::Kind::error) return take_error(feed, event);
  if (session_.client_ != nullptr) session_.client_->notify(event);
}

// A `conflict` lies in a group's other members, or in a route that circles. Both can pass.
void SessionFeeds::take_error(Feed& feed, const Event& error) {
  if (error.error && (work::is_transient(*error.error) || error.error->code == Code::conflict)) {
    return wait_for_room(feed, *error.error);
  }
  const bool is_news = !feed.retrying;
  feed.options.suspends ? suspend(feed) : remove(feed);
  if (!is_news) return;
  if (!session_.connected() && error.error) {
    session_.table_.node_.loop.log(Severity::warning,
                                   "a subscription of a session of '" + session_.user() +
                                       "' cannot go on: " + error.error->message);
  }
  if (session_.client_ != nullptr) session_.client_->notify(error);
}

void SessionFeeds::wait_for_room(Feed& feed, const Error& refusal) {
  interrupt(feed, kRoomPause);
  // It misses the dirty reads of the meantime.
  if (const auto sub = std::to_string(feed.number); was_behind(sub).has_value())
    note_behind(sub, true);
  if (std::exchange(feed.lacks_room, true)) return;
  session_.table_.node_.loop.log(
      Severity::warning,
      "a subscription of a session of '" + session_.user() + "' has to wait: " + refusal.message);
}

void SessionFeeds::enqueue(Feed& feed, std::string_view log, Pending&& pending) {
  pending.label = feed.label;
  if (feed.leased && !log.empty()) return enqueue_leased(feed, log, std::move(pending));
  session_.enqueue(std::move(pending));
}

void SessionFeeds::advance(Feed& feed, std::string_view log, const Slice& taken, bool urgent) {
  if (feed.grouped) return;
  if (urgent && may_be_overtaken(log, taken)) session_.checkpoint_with_next_commit();
  if (log.empty()) return;
  feed.advance(taken.envelope->domain, log, taken.last_seq(), taken.time);
  if (feed.options.tracking != Tracking::none) note_unsaved(feed, urgent);
}

// After a crash, a dirty read that the session has not stored would come again only from its
// master, behind newer ones. So it is stored no later than the outbox stores or forgets its write.
bool SessionFeeds::may_be_overtaken(std::string_view log, const Slice& messages) const {
  const auto& envelope = *messages.envelope;
  return envelope.persistent &&
         (log.empty() || holds(envelope.dirty_at, session_.table_.node_.self()));
}

std::optional<bool> SessionFeeds::was_behind(std::string_view sub) const {
  const auto* feed = find_or_null(by_number_, feed_number(sub));
  const bool resumes =
      feed != nullptr && !feed->grouped && feed->options.tracking != Tracking::none;
  return resumes ? std::optional{feed->behind} : std::nullopt;
}

void SessionFeeds::note_behind(std::string_view sub, bool behind) {
  auto* feed = numbered_feed(feed_number(sub));
  if (feed == nullptr) return;
  feed->behind_at_core = behind;
  update_behind(*feed);
}

void SessionFeeds::update_behind(Feed& feed) {
  const bool behind = feed.behind_at_core || feed.dirty_arrivals > 0;
  if (std::exchange(feed.behind, behind) == behind) return;
  note_unsaved(feed, true);
  if (behind) session_.checkpoint_with_next_commit();
}

}  // namespace blaster
