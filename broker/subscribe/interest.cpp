#include "broker/subscribe/interest.hpp"

#include "broker/subscribe/interest_client.hpp"
#include "broker/subscribe/interests.hpp"
#include "broker/subscribe/log_fetch.hpp"

namespace blaster {
namespace {

constexpr Millis kPlacingTimeout{3'000};
constexpr Millis kRefusedRetry{10'000};
constexpr Millis kSyncRetry{1'000};
// Long enough for the node where an orphaned write entered to send it again.
constexpr Millis kOrphanTimeout{3'000};

}  // namespace

Interest::Interest(SubscribeContext& node, InterestKey key, Selector selector, Names route,
                   Fill fill)
    : node_{node},
      key_{std::move(key)},
      selector_{std::move(selector)},
      route_{std::move(route)},
      made_{node.loop.now()},
      dirty_{node.interests->dirty_logs()} {
  route_.push_back(node.self());
  reachable_ = current_ = key_.upstream == nullptr;
  dirty_.set_current(current_);
  if (key_.upstream != nullptr) {
    fill(*this);
    use_.emplace(*key_.upstream, static_cast<User&>(*this));
    place_again();
  }
}

Interest::~Interest() {
  withdraw();
  for (const auto& [log, mirror] : mirrors_) node_.interests->forget_mirror(*mirror);
}

void Interest::withdraw() {
  if (auto* link = std::exchange(link_, nullptr)) link->service<InterestClient>().withdraw(id_);
}

// Any number may share the upstream. Those that the turn has no time for stay cut off for a while.
void Interest::upstream_changed() {
  if (node_.loop.has_time()) return place_again();
  if (link_ != nullptr) {
    lose_place();
    changed();
  }
  if (key_.upstream->link() != nullptr) answer_timer_.in_turn();
}

void Interest::lose_place() {
  withdraw();
  dirty_.orphan_those_from_above();
  answer_timer_.cancel();
  orphan_timer_.cancel();
  placing_ = reachable_ = current_ = false;
  dirty_.set_current(false);
  error_.reset();
}

void Interest::place_again() {
  constexpr std::size_t kStepsToPlace = 32;
  if (!fresh_) node_.loop.spend(kStepsToPlace);
  lose_place();
  const auto& upstream = *key_.upstream;
  if (auto loop = upstream.check_loop(route_)) {
    if (loop->code != Code::unavailable) error_ = std::move(loop);
  } else if (upstream.link() != nullptr) {
    place(*upstream.link());
  }
  fresh_ = false;
  changed();
}

void Interest::place(Link& link) {
  InterestFrame frame{.domain = scope().domain,
                      .except = scope().except,
                      .selector = key_.selector,
                      .values = key_.values,
                      .since = link.peer_clock(made_),
                      .fresh = fresh_,
                      .route = route_,
                      .only = scope().only,
                      .latest = key_.latest,
                      .stored = key_.stored};
  for (const auto& [log, mirror] : mirrors_) frame.after.push_back(mirror->resume_from());
  link_ = &link;
  id_ = link.service<InterestClient>().place(*this, std::move(frame));
  placing_ = true;
  answer_timer_.after(kPlacingTimeout);
}

void Interest::overdue() {
  if (error_ || link_ == nullptr) return place_again();
  placing_ = false;
  changed();
}

void Interest::hear(const InterestState& state) {
  answer_timer_.cancel();
  placing_ = false;
  error_ = state.error;
  const bool was_reachable = std::exchange(reachable_, state.reachable && !error_);
  current_ = state.current && reachable_;
  if (error_) answer_timer_.after(kRefusedRetry);
  if (reachable_ && !std::exchange(proven_, true)) route_ = {node_.self()};
  if (current_) overtaken_ = false;
  if (reachable_ && !was_reachable) reached_master();
  dirty_.set_current(current_ && unsynced_ == 0);
  watch_orphans();
  changed();
}

void Interest::reached_master() {
  sync();
  for (const auto& [log, mirror] : mirrors_) mirror->recheck_readers();
}

// A node above is current as far as it has heard, which may be less than a master has confirmed by
// another path. An answer of the master comes behind all that it had committed.
void Interest::sync() {
  const auto round = ++sync_round_;
  unsynced_ = reachable_ && dirty_.has_unmirrored() ? mirrors_.size() : 0;
  if (unsynced_ == 0) return dirty_.set_current(current_);
  for (const auto& [log, mirror] : mirrors_) {
    fetch(*mirror, selector_, {LogQuery::Kind::verify}, [this, round](const Result<LogPage>& page) {
      if (round != sync_round_) return;
      if (!page) return sync_timer_.after(kSyncRetry);
      if (--unsynced_ > 0) return;
      dirty_.set_current(current_);
      changed();
    });
  }
}

Mirror& Interest::open_mirror(const std::string& domain, const std::string& log) {
  auto& mirror = mirrors_[log];
  if (mirror) return *mirror;
  mirror = std::make_unique<Mirror>(node_.loop, node_.memory, *this, domain, log);
  node_.interests->note_mirror(*mirror);
  for (auto* watcher : watchers_) watcher->log_opened(*mirror);
  return *mirror;
}

void Interest::close_mirror(const std::string& log) {
  const auto taken = mirrors_.extract(log);
  if (!taken) return;
  if (taken.mapped()->head() != 0) doubt_dirty();
  node_.interests->forget_mirror(*taken.mapped());
  for (auto* watcher : watchers_) watcher->log_closing(*taken.mapped());
}

void Interest::receive_dirty(const Slice& writes, bool inherited) {
  if (!in_scope(scope(), writes.envelope->domain)) return;
  add_dirty({.writes = writes, .inherited = inherited, .from_above = true});
}

void Interest::offer_dirty(DirtyLog::Entry entry) {
  if (!in_scope(scope(), entry.writes.envelope->domain)) return;
  for (auto rest = entry.writes; !rest.empty();) {
    const bool selected = selector_.matches(rest.front());
    entry.writes =
        rest.take_while([&](const Message& next) { return selector_.matches(next) == selected; });
    if (selected) add_dirty(entry);
  }
}

void Interest::add_dirty(DirtyLog::Entry entry) {
  if (!dirty_.add(std::move(entry))) return;
  for (auto* watcher : watchers_) watcher->dirty_added();
}

void Interest::confirm_dirty(const WriteId& through) {
  dirty_.confirm(through);
  for (auto* watcher : watchers_) watcher->dirty_confirmed();
}

void Interest::orphan_dirty(const WriteId& write_id) {
  dirty_.orphan(write_id);
  orphan_timer_.cancel();
  watch_orphans();
}

void Interest::watch_orphans() {
  if (current_ && !orphan_timer_.armed() && dirty_.has_orphans()) {
    orphan_timer_.after(kOrphanTimeout);
  }
}

void Interest::fetch(const Mirror& mirror, const Selector& selector, const LogQuery& query,
                     const TopicLog::Answer& answer) {
  // A query's values are in no mirror of its own.
  const auto* stored = node_.interests->stored_mirror_of(mirror.log());
  if (stored != nullptr && stored != &mirror && query.kind == LogQuery::Kind::values) {
    if (auto page = stored->read_here(selector, query)) return answer(std::move(*page));
  }
  fetch_log(node_, *key_.upstream, mirror, selector, query, {},
            {lifetime_.watch(), [answer](Reply&& reply) { answer(page_of(reply)); }});
}

}  // namespace blaster
