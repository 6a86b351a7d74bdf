#include <charconv>

#include "broker/session/lasting/sessions.hpp"

namespace blaster {
namespace {

// 0, which no feed has, for a name that is not a number.
std::uint64_t feed_number(std::string_view sub) {
  std::uint64_t number = 0;
  std::from_chars(sub.data(), sub.data() + sub.size(), number);
  return number;
}

}  // namespace

void SessionFeeds::deliver(const Delivery& delivery) {
  auto sub = delivery.sub;
  if (sub.starts_with(Replays::kPrefix)) {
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
  if (delivery.initial && feed->skips_values && sub == delivery.sub) return;
  if (arrivals_.empty() && !feed->confirming && !feed->options.screened) {
    return take_unscreened(*feed, delivery);
  }
  add_arrival({feed->number, std::string{delivery.log}, delivery.messages, delivery.initial});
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
    take_unscreened(*feed, {{}, arrival.log, arrival.messages, arrival.initial});
  }
  feed = numbered_feed(arrival.feed);  // The client may have ended it.
  if (feed != nullptr && arrival.event) take_event(*feed, *arrival.event);
  return true;
}

void SessionFeeds::take_unscreened(Feed& feed, const Delivery& delivery) {
  const auto tracking = feed.options.tracking;
  auto* client = session_.connected() ? session_.client_ : nullptr;
  const bool tracked = tracking == Tracking::all ||
                       (tracking == Tracking::persistent && delivery.messages.envelope->persistent);
  if (!delivery.initial) advance(feed, delivery.log, delivery.messages, tracked);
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
    const bool is_new = !feed.grouped && feed.advance(event.domain, event.log, event.seq);
    if (feed.options.tracking != Tracking::none) note_unsaved(feed, is_new);
    if (event.kind == Event::Kind::progress) return;
  }
  if (event.kind == Event::Kind::gap) feed.note_gap(event);
  event.sub = feed.options.name;
  if (event.kind == Event::Kind::error) remove(feed);
  if (session_.client_ != nullptr) session_.client_->notify(event);
}

void SessionFeeds::enqueue(Feed& feed, std::string_view log, Pending&& pending) {
  pending.label = feed.label;
  if (feed.leased && !log.empty()) {
    pending.from_group = true;
    pending.borrowed = !feed.options.keeps;
    pending.lease = borrow(feed, {std::string{log}, pending.message.seq});
    // A session that ends with its connection may be stored for its will, and need not wait for
    // that.
    if (feed.options.keeps && (!session_.stored() || session_.linger() == Millis{0})) {
      std::exchange(pending.lease, nullptr)->set_handled();
    }
  }
  session_.enqueue(std::move(pending));
}

std::shared_ptr<PendingLease> SessionFeeds::borrow(Feed& feed, Position position) {
  if (!feed.loans) feed.loans = std::make_shared<GroupLoans>();
  const auto loan = feed.loans->add(std::move(position));
  return std::make_shared<PendingLease>(
      [this, number = feed.number, loan, held = std::weak_ptr{feed.loans}](bool handled) {
        const auto loans = held.lock();
        if (!loans || !handled || !loans->settle(loan)) return;
        session_.later([this, number, loans] { repay(number, *loans); });
      });
}

void SessionFeeds::repay(std::uint64_t number, GroupLoans& loans) {
  const auto through = std::exchange(loans.due, std::nullopt);
  if (!through) return;
  Request ack{.op = Op::ack, .sub = std::to_string(number), .log = through->log};
  ack.seq = through->seq;
  session_.ask(ack, [](Reply& /*reply*/) {});
}

// A dirty read moves no cursor, and after a crash it would come again only once it is committed,
// behind newer ones. So it is stored no later than the outbox stores its write.
void SessionFeeds::advance(Feed& feed, std::string_view log, const Slice& taken, bool urgent) {
  if (log.empty() && urgent && taken.envelope->persistent && session_.stored()) {
    session_.table_.journal_.before_commit(session_.guard([&session = session_] {
      if (session.stored() && session.records_->due) session.checkpoint();
    }));
  }
  if (log.empty() || feed.grouped) return;
  feed.advance(taken.envelope->domain, log, taken.last_seq());
  if (feed.options.tracking != Tracking::none) note_unsaved(feed, urgent);
}

}  // namespace blaster
