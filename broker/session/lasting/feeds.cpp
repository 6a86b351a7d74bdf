#include "broker/session/lasting/feeds.hpp"

#include "broker/session/lasting/sessions.hpp"

namespace blaster {
namespace {

constexpr Millis kReplayQuiet{2000};
constexpr std::size_t kStopSteps = 100;

bool selects_the_same(Request first, const Request& second) {
  first.initial = second.initial;
  first.max = second.max;
  return binary::encode(first) == binary::encode(second);
}

}  // namespace

const Feed* SessionFeeds::find(std::string_view name) const {
  return find_or_default(by_name_, name);
}

Feed* SessionFeeds::numbered_feed(std::uint64_t number) { return find_or_null(by_number_, number); }

Feed& SessionFeeds::add(Feed feed) {
  const auto request = binary::decode<Request>(feed.request);
  if (feed.number == 0) feed.number = last_number_ + 1;
  last_number_ = feed.number;
  feed.label = std::make_shared<const std::string>(feed.options.label);
  feed.grouped = !request.group.empty();
  feed.leased = feed.grouped && !request.durable.empty();
  auto& added = by_number_[last_number_] = std::move(feed);
  by_name_[added.options.name] = &added;
  return added;
}

void SessionFeeds::subscribe(FeedOptions options, Request request, Done done) {
  request.op = Op::subscribe;
  request.id.clear();
  if (auto* earlier = find_or_default(by_name_, options.name)) {
    if (selects_the_same(binary::decode<Request>(earlier->request), request)) {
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
  confirm(feed.number, false, std::move(done));
  if (request.initial.value_or(true) && !feed.grouped) replay(feed, request);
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

void SessionFeeds::start(const Feed& feed, Request request, Done done) {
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

void SessionFeeds::restart_all() {
  for (auto& [number, feed] : by_number_) {
    if (!feed.grouped) restart(feed);
  }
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
    for (const auto& cursor : feed.cursors) request.after.push_back({cursor.log, cursor.seq});
  }
  start(feed, std::move(request), [this, &node, number = feed.number](const Fault& fault) {
    if (!fault || node.draining) return;
    node.loop.log(Severity::warning, "a subscription of a session of '" + session_.user() +
                                         "' cannot go on: " + fault->message);
    notify({.kind = Event::Kind::error, .sub = std::to_string(number), .error = fault});
  });
}

void SessionFeeds::set_membership(bool member) {
  for (auto& [number, feed] : by_number_) {
    if (!feed.grouped) continue;
    if (const auto loans = std::exchange(feed.loans, nullptr)) repay(number, *loans);
    member ? restart(feed) : stop(std::to_string(number));
  }
  if (member) return;
  std::erase_if(arrivals_, [this](const Arrival& arrival) {
    const auto* feed = numbered_feed(arrival.feed);
    return feed != nullptr && feed->leased;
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
  if (feed.grouped) session_.table_.holds_.release(feed.request);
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
  for (auto& feeds = replays_->feeds; !feeds.empty(); loop.spend(kStopSteps)) {
    if (!loop.has_time()) return replays_->timer.in_turn();
    stop(Replays::kPrefix + std::to_string(feeds.extract(feeds.begin()).value()));
  }
  replays_.reset();
}

}  // namespace blaster
