#include "broker/session/lasting/feeds.hpp"

#include "broker/session/lasting/sessions.hpp"

namespace blaster {
namespace {

constexpr Millis kReplayQuiet{2000};
// What it takes to start or stop a subscription, and to find that neither is needed.
constexpr std::size_t kFeedSteps = 100;
constexpr std::size_t kLookSteps = 1;
// So many are handled at once, however busy the turn is.
constexpr std::size_t kFewFeeds = 16;

bool selects_the_same(Request first, const Request& second) {
  first.initial = second.initial;
  first.max = second.max;
  first.persistent = second.persistent;
  return binary::encode(first) == binary::encode(second);
}

}  // namespace

const Feed* SessionFeeds::find(std::string_view name) const {
  return find_or_default(by_name_, name);
}

const Feed* SessionFeeds::first_from(std::string_view name) const {
  const auto found = by_name_.lower_bound(name);
  return found != by_name_.end() ? found->second : nullptr;
}

Feed* SessionFeeds::numbered_feed(std::uint64_t number) { return find_or_null(by_number_, number); }

Feed& SessionFeeds::add(Feed feed) {
  const auto request = binary::decode<Request>(feed.request);
  if (feed.number == 0) feed.number = last_number_ + 1;
  const auto number = feed.number;
  last_number_ = std::max(last_number_, number);
  feed.label = std::make_shared<const std::string>(feed.options.label);
  feed.grouped = !request.group.empty();
  feed.leased = feed.grouped && !request.durable.empty();
  auto& added = by_number_[number] = std::move(feed);
  by_name_[added.options.name] = &added;
  return added;
}

void SessionFeeds::subscribe(FeedOptions options, Request request, Done done) {
  request.op = Op::subscribe;
  request.id.clear();
  if (auto* earlier = find_or_default(by_name_, options.name)) {
    if (!earlier->suspended &&
        selects_the_same(binary::decode<Request>(earlier->request), request)) {
      return renew(*earlier, std::move(options), request, std::move(done));
    }
    remove(*earlier);
  }
  auto& feed = add({.options = std::move(options),
                    .request = binary::encode(request),
                    .created_millis = session_.table_.node_.loop.wall_millis()});
  feed.confirming = feed.options.confirm_first;
  note_unsaved(feed, true);
  if (feed.grouped) session_.table_.holds_.note(feed.request);
  if (feed.grouped && !session_.connected()) return confirm(feed.number, true, std::move(done));
  start(feed, std::move(request),
        [this, number = feed.number, done = std::move(done)](const Fault& fault) {
          if (!fault) return confirm(number, true, done);
          if (auto* refused = numbered_feed(number)) remove(*refused);
          done(fault);
        });
}

// Subscribing anew would lose what the feed has yet to read.
void SessionFeeds::renew(Feed& feed, FeedOptions options, const Request& request, Done done) {
  feed.confirming = options.confirm_first;
  if (feed.grouped) feed.request = binary::encode(request);  // For when it next joins.
  amend(std::move(options));
  if (request.persistent == true && !feed.grouped) end_dirty_reads(feed);
  confirm(feed.number, false, std::move(done));
  if (request.initial.value_or(true) && !feed.grouped) replay(feed, request);
}

void SessionFeeds::end_dirty_reads(Feed& feed) {
  auto request = binary::decode<Request>(feed.request);
  if (std::exchange(request.persistent, true) == true) return;
  feed.request = binary::encode(request);
  drop_arrivals(feed);
  stop(std::to_string(feed.number));
  restart(feed);
}

void SessionFeeds::amend(FeedOptions options) {
  auto* feed = find_or_default(by_name_, options.name);
  if (feed == nullptr) return;
  by_name_.erase(options.name);
  feed->options = std::move(options);
  feed->label = std::make_shared<const std::string>(feed->options.label);
  by_name_[feed->options.name] = feed;
  note_unsaved(*feed, true);
}

void SessionFeeds::adopt(Feed feed) {
  if (find(feed.options.name) != nullptr) return;
  auto& added = add(std::move(feed));
  note_unsaved(added, true);
  restart(added);
}

void SessionFeeds::start(Feed& feed, Request request, Done done) {
  feed.running = true;
  feed.interrupted = false;
  feed.membership = membership_;
  feed.behind_at_core = feed.behind;
  request.sub = std::to_string(feed.number);
  request.progress = !feed.grouped;
  session_.ask(request, [done = std::move(done)](Reply& reply) { done(reply.error); });
}

void SessionFeeds::confirm(std::uint64_t number, bool is_new, Done done) {
  session_.save([this, number, is_new, done = std::move(done)](Fault fault) {
    auto* feed = numbered_feed(number);
    if (feed != nullptr) feed->confirming = false;
    if (feed != nullptr && fault && is_new) remove(*feed);
    if (feed == nullptr && !fault) {
      fault = Error{Code::unavailable, "the subscription ended as it began; subscribe again"};
    }
    done(fault);
    take_arrivals();
  });
}

void SessionFeeds::connection_changed() {
  ++membership_;
  std::erase_if(arrivals_, [this](const Arrival& arrival) {
    const auto* feed = numbered_feed(arrival.feed);
    return feed != nullptr && feed->leased;
  });
  review();
}

// A feed that is suspended meanwhile gets a higher number, so it is not tried twice.
void SessionFeeds::review() { review_between(0, last_number_); }

void SessionFeeds::review_between(std::uint64_t after, std::uint64_t through) {
  auto& loop = session_.table_.node_.loop;
  review_timer_.reset();
  for (std::size_t seen = 0; !session_.ended(); ++seen) {
    const auto next = by_number_.upper_bound(after);
    if (next == by_number_.end() || next->first > through) return;
    if (seen >= kFewFeeds && !loop.has_time()) {
      review_timer_ = std::make_unique<Timer>(loop, [this, after, through] {
        const auto running = std::move(review_timer_);
        review_between(after, through);
      });
      return review_timer_->in_turn();
    }
    after = next->first;
    loop.spend(kLookSteps);
    review(next->second);
  }
}

void SessionFeeds::review(Feed& feed) {
  auto& table = session_.table_;
  const bool outdated = feed.interrupted || (feed.grouped && feed.membership != membership_);
  if (feed.running && !outdated) return;
  table.node_.loop.spend(kFeedSteps);
  if (feed.running) withdraw(feed);
  if (feed.grouped && !session_.connected()) return;
  if (std::exchange(feed.suspended, false)) {
    feed.retrying = true;
    feed.created_millis = table.node_.loop.wall_millis();
    note_unsaved(feed, true);
    if (feed.grouped) table.holds_.note(feed.request);
  }
  restart(feed);
}

// It keeps no place, and no hold on its group. A later hold has another name, since the release of
// this one may take long.
void SessionFeeds::suspend(Feed& feed) {
  auto request = binary::decode<Request>(feed.request);
  if (!request.session.empty()) request.session = short_name(session_.table_.node_.loop.random());
  Feed successor{.options = feed.options, .request = binary::encode(request), .suspended = true};
  remove(feed);
  note_unsaved(add(std::move(successor)), true);
  session_.checkpoint_with_next_commit();  // The one that removes the former's record.
}

void SessionFeeds::interrupt(Feed& feed, Millis pause) {
  auto& loop = session_.table_.node_.loop;
  if (!interruptions_) {
    interruptions_ = std::make_unique<Interruptions>(loop, [this] { finish_interruptions(); });
  }
  feed.interrupted = true;
  interruptions_->feeds.insert(feed.number);
  interruptions_->timer.by(loop.now() + pause);
}

void SessionFeeds::finish_interruptions() {
  auto due = std::exchange(interruptions_->feeds, {});
  while (!due.empty() && !session_.ended() && session_.table_.node_.loop.has_time()) {
    auto* feed = numbered_feed(due.extract(due.begin()).value());
    if (feed == nullptr || !feed->interrupted) continue;
    drop_arrivals(*feed);
    review(*feed);
  }
  if (session_.ended()) return;
  if (!due.empty()) interruptions_->timer.in_turn();
  interruptions_->feeds.merge(due);
  take_arrivals();
  session_.resume();
}

// They are ahead of its cursors, or still its group's, so they come again when it restarts.
void SessionFeeds::drop_arrivals(Feed& feed) {
  std::erase_if(arrivals_, [&](const Arrival& arrival) { return arrival.feed == feed.number; });
  feed.dirty_arrivals = 0;
}

void SessionFeeds::restart(Feed& feed) {
  auto& node = session_.table_.node_;
  auto request = binary::decode<Request>(feed.request);
  if (feed.options.tracking == Tracking::none) {
    request.initial = false;
    feed.cursors.clear();
    feed.created_millis = node.loop.wall_millis();
  } else if (!feed.grouped) {
    request.since = std::max<std::int64_t>(node.loop.wall_millis() - feed.created_millis, 0);
    for (const auto& cursor : feed.cursors) {
      request.after.push_back({cursor.log, cursor.seq, cursor.time});
    }
  }
  start(feed, std::move(request), [this, &node, number = feed.number](const Fault& fault) {
    if (fault && !node.draining) {
      return notify({.kind = Event::Kind::error, .sub = std::to_string(number), .error = fault});
    }
    if (auto* started = numbered_feed(number)) started->retrying = started->lacks_room = false;
  });
}

void SessionFeeds::stop(std::string sub) {
  Request request{.op = Op::unsubscribe, .sub = std::move(sub)};
  session_.ask(request, [](Reply& /*reply*/) {});  // The core may have ended it already.
}

bool SessionFeeds::remove(std::string_view name) {
  auto* feed = find_or_default(by_name_, name);
  if (feed != nullptr) remove(*feed);
  return feed != nullptr;
}

void SessionFeeds::remove(Feed& feed) {
  const auto number = feed.number;
  if (session_.records_) session_.records_->remove(feed);
  release_hold(feed);
  by_name_.erase(feed.options.name);
  by_number_.erase(number);
  session_.later([this, number] {
    stop(std::to_string(number));
    take_arrivals();
  });
}

void SessionFeeds::note_unsaved(Feed& feed, bool urgent) {
  if (!session_.records_) return;
  if (!std::exchange(feed.unsaved, true)) session_.records_->unsaved_feeds.push_back(feed.number);
  session_.changed(urgent);
}

void SessionFeeds::replay(const Feed& feed, Request request) {
  if (!replays_) {
    replays_ = std::make_unique<Replays>(session_.table_.node_.loop, [this] { finish_replays(); });
  }
  request.sub = Replays::kPrefix + std::to_string(feed.number);
  request.latest = true;
  if (!replays_->feeds.insert(feed.number).second) stop(request.sub);
  replays_->timer.after(kReplayQuiet);
  session_.ask(request, [](Reply& /*reply*/) {});
}

// Nothing says that the last value of the last log has come, so they end once they are quiet.
void SessionFeeds::finish_replays() {
  if (std::exchange(replays_->active, false) || session_.busy()) {
    return replays_->timer.after(kReplayQuiet);
  }
  auto& loop = session_.table_.node_.loop;
  for (auto& feeds = replays_->feeds; !feeds.empty(); loop.spend(kFeedSteps)) {
    if (!loop.has_time()) return replays_->timer.in_turn();
    stop(Replays::kPrefix + std::to_string(feeds.extract(feeds.begin()).value()));
  }
  replays_.reset();
}

// Without its allowance, this costs the user nothing.
bool SessionFeeds::dismantle() {
  auto& loop = session_.table_.node_.loop;
  if (!by_number_.empty()) session_.connection().renew(session_.login());
  for (; !by_number_.empty(); loop.spend(kFeedSteps)) {
    if (by_number_.size() > kFewFeeds && !loop.has_time()) return false;
    const auto gone = by_number_.extract(by_number_.begin());
    by_name_.erase(gone.mapped().options.name);
    release_hold(gone.mapped());
    if (gone.mapped().running) stop(std::to_string(gone.key()));
  }
  return true;
}

}  // namespace blaster
