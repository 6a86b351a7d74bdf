#include "broker/cluster/subscribe/subscription.hpp"

#include <algorithm>

namespace blaster {

// The logs of one mastery that lie in a scope.
class Subscription::Local final : FeedWatcher {
 public:
  Local(Subscription& owner, Mastery& mastery, DomainScope scope)
      : owner_{owner},
        mastery_{mastery},
        scope_{std::move(scope)},
        watch_{mastery, scope_.domain, *this} {}

  Fault add_feeds(std::vector<Feed*>& feeds) {
    if (scope_.domain) {
      const auto domain = mastery_.open(*scope_.domain);
      if (!domain) return domain.error();
      feeds.push_back(&(*domain)->log());
      return std::nullopt;
    }
    for (auto* log : mastery_.logs()) {
      if (in_scope(scope_, log->domain())) feeds.push_back(log);
    }
    return std::nullopt;
  }

 private:
  void feed_opened(Feed& feed) override {
    if (!in_scope(scope_, feed.domain())) return;
    owner_.open(feed);
    owner_.settle();
  }
  void feed_closing(Feed& feed) override {
    owner_.park(feed);
    owner_.settle();
  }

  Subscription& owner_;
  Mastery& mastery_;
  DomainScope scope_;
  Mastery::Watch watch_;
};

// A share in one want.
class Subscription::Remote final : Want::Watcher {
 public:
  Remote(Subscription& owner, std::shared_ptr<Want> shared, bool is_optional)
      : want{std::move(shared)},
        optional{is_optional},
        owner_{owner},
        place_{want->watch(*this)},
        fresh_{owner.terms_.fresh && !owner.placed_} {
    if (!want->dirty().streams().empty()) open_view();
  }
  ~Remote() override {
    want->unwatch(place_);
    owner_.node_.wants->linger(want);
    if (view) --owner_.views_;
  }
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;

  const std::shared_ptr<Want> want;
  const bool optional;  // Its refusal leaves the rest of the subscription standing.
  std::unique_ptr<DirtyView> view;

 private:
  void open_view() {
    if (!owner_.terms_.dirty_reads) return;
    view = std::make_unique<DirtyView>(owner_.node_.loop, *want, owner_.outlet_,
                                       static_cast<DirtyView::Sink&>(owner_), fresh_);
    // A node below is sent every committed entry, so for it nothing can be passed over.
    if (fresh_ && owner_.terms_.route.empty()) view->pass_over_backlog();
    ++owner_.views_;
  }
  void feed_opened(Feed& feed) override {
    owner_.open(feed);
    owner_.settle();
  }
  void feed_closing(Feed& feed) override {
    owner_.park(feed);
    owner_.settle();
  }
  void want_changed() override { owner_.settle(); }
  void dirty_added() override {
    if (!view) open_view();
    if (view && !owner_.ended_) view->advance();
  }

  Subscription& owner_;
  Want::Watchers::iterator place_;
  const bool fresh_;
};

Subscription::Subscription(NodeContext& node, Outlet& outlet, Terms terms)
    : node_{node},
      outlet_{outlet},
      terms_{std::move(terms)},
      id_{++node.subscriptions->last_id_},
      release_timer_{node.loop, [this] { release(); }} {
  auto& all = *node_.subscriptions;
  all.all_[id_] = this;
  all.with_xpath_ += terms_.selector.has_xpath() ? 1 : 0;
  all.progress_timer_.by(node.loop.now() + Millis{1000});
  ++node_.counters.subscriptions;
}

Subscription::~Subscription() {
  release();
  auto& all = *node_.subscriptions;
  all.all_.erase(id_);
  all.with_xpath_ -= terms_.selector.has_xpath() ? 1 : 0;
  --node_.counters.subscriptions;
}

void Subscription::release() {
  node_.subscriptions->readers_ -= readers_.size();
  readers_.clear();
  locals_.clear();
  remotes_.clear();
}

void Subscription::end(const Error& error) {
  if (std::exchange(ended_, true)) return;
  release_timer_.soon();
  on_ended(error);
}

void Subscription::start_at(const std::string& log, Bookmark bookmark) {
  parked_[log] = {bookmark, terms_.scope.domain};
}

bool Subscription::may_read(const std::string& domain) const {
  return node_.may(terms_.login, Right::read, domain);
}

void Subscription::place() {
  if (const auto& domain = terms_.scope.domain; domain && !ended_) {
    if (auto fault = node_.check(terms_.login, Right::read, *domain)) end(*fault);
  }
  if (ended_) return release();

  // What it had stays until it has what it needs now, so that nothing shared is lost in between.
  placing_ = true;
  const auto former_locals = std::exchange(locals_, {});
  auto former = std::exchange(remotes_, {});
  for (const auto& branch :
       node_.ways->branches(terms_.scope, terms_.selector.exact(), terms_.plain)) {
    if (branch.scope.domain && !may_read(*branch.scope.domain)) continue;
    if (auto* mastery = branch.way->mastery()) {
      locals_.emplace_back(*this, *mastery, branch.scope);
    } else {
      add_remote(branch.way, branch.scope, branch.by_content, former);
    }
  }
  if (terms_.plain) add_dirty_only(former);

  std::vector<Feed*> feeds;
  for (auto& local : locals_) {
    const auto fault = local.add_feeds(feeds);
    if (fault && terms_.scope.domain) end(*fault);
  }
  for (const auto& remote : remotes_) {
    for (const auto& [log, mirror] : remote.want->mirrors()) feeds.push_back(mirror.get());
  }
  park_all_but(feeds);
  for (auto* feed : feeds) open(*feed);
  placing_ = false;
  settle();
}

void Subscription::add_remote(Way* way, const DomainScope& scope, bool by_content,
                              std::list<Remote>& former) {
  const auto kept = std::find_if(former.begin(), former.end(), [&](const Remote& remote) {
    const auto& key = remote.want->key();
    return key.way == way && key.domain == scope.domain && key.except == scope.except;
  });
  if (kept != former.end()) return remotes_.splice(remotes_.end(), former, kept);
  remotes_.emplace_back(
      *this, node_.wants->acquire(way, scope, terms_.selector, terms_.values, terms_.route),
      by_content || !terms_.scope.domain);
}

void Subscription::add_dirty_only(std::list<Remote>& former) {
  for (const auto& domain : node_.router->domains()) {
    const auto& way = node_.ways->to(domain);
    if (domain.empty() || domain == "*" || way.fixed() || way.member()) continue;
    if (way.hop().dirty_read && may_read(domain)) add_remote(nullptr, {domain}, false, former);
  }
}

void Subscription::open(Feed& feed) {
  if (ended_ || readers_.contains(feed.log()) || !may_read(feed.domain())) return;
  auto& readers = node_.subscriptions->readers_;
  if (readers >= node_.config.limits.subscriptions) {
    return end({Code::full, node_.self() + "'s subscriptions read " + std::to_string(readers) +
                                " logs; give them a `domain`, or raise limits/subscriptions"});
  }
  ++readers;
  Bookmark bookmark{.since = terms_.since};
  if (terms_.values) bookmark.values_after = 0;
  if (const auto parked = parked_.extract(feed.log())) bookmark = parked.mapped().bookmark;
  auto& reader = readers_[feed.log()] =
      std::make_unique<Reader>(feed, terms_.selector, outlet_, static_cast<Reader::Sink&>(*this),
                               bookmark, Reader::Options{terms_.latest, terms_.values});
  ++behind_;
  on_opened(*reader);
}

void Subscription::park(Feed& feed) {
  const auto found = readers_.find(feed.log());
  if (found == readers_.end() || &found->second->feed() != &feed) return;
  parked_[feed.log()] = {found->second->bookmark(), feed.domain()};
  if (!found->second->live()) --behind_;
  readers_.erase(found);
  --node_.subscriptions->readers_;
}

void Subscription::park_all_but(const std::vector<Feed*>& feeds) {
  const absl::flat_hash_set<const Feed*> kept{feeds.begin(), feeds.end()};
  for (auto at = readers_.begin(); at != readers_.end();) {
    auto& feed = (at++)->second->feed();
    if (!kept.contains(&feed) || !may_read(feed.domain())) park(feed);
  }
}

void Subscription::settle() {
  if (ended_ || placing_) return;
  bool waiting = false;
  bool reachable = true;
  for (const auto& remote : remotes_) {
    const auto& want = *remote.want;
    if (want.error() && !remote.optional) return end(*want.error());
    waiting = waiting || want.placing();
    reachable = reachable && (want.reachable() || want.error());
  }
  if (waiting) return report_state();
  if (!std::exchange(placed_, true)) on_placed();
  if (reachable) drop_parked();
  report_state();
  for (const auto& [log, reader] : readers_) reader->start();
}

void Subscription::drop_parked() {
  for (const auto& [log, parked] : std::exchange(parked_, {})) {
    on_log_gone(log, parked.domain, parked.bookmark.position.value_or(0));
  }
}

void Subscription::on_pace(Reader& reader) {
  behind_ = reader.live() ? behind_ - 1 : behind_ + 1;
  report_state();
}

void Subscription::report_state() {
  if (!placed_ || ended_) return;
  State state{true, behind_ == 0};
  for (const auto& remote : remotes_) {
    if (remote.want->error()) continue;
    state.reachable = state.reachable && remote.want->reachable();
    state.current = state.current && remote.want->current();
  }
  if (std::exchange(reported_, state) != state) on_state(state);
  for (const auto& remote : remotes_) {
    if (remote.view) remote.view->advance();
  }
}

DirtyView::Verdict Subscription::judge(const Message& entry, bool initial) {
  const bool could_be_dirty = !initial && entry.origin.stream != 0 && entry.envelope->has_mid;
  if (views_ == 0 && !could_be_dirty) return DirtyView::Verdict::deliver;
  for (const auto& remote : remotes_) {
    if (!in_scope(remote.want->scope(), entry.envelope->domain)) continue;
    // It may have been fetched from before the mirror's start, and yet be sent through here again.
    if (could_be_dirty) remote.want->note_committed(entry.origin);
    if (!remote.view) continue;
    const auto verdict = remote.view->on_committed(entry, initial);
    if (verdict != DirtyView::Verdict::deliver) return verdict;
  }
  return DirtyView::Verdict::deliver;
}

Reader* Subscription::reader_of(const std::string& log) const {
  const auto found = readers_.find(log);
  return found == readers_.end() ? nullptr : found->second.get();
}

Subscriptions::Subscriptions(NodeContext& node)
    : node_{node}, progress_timer_{node.loop, [this] { report_progress(); }} {}

Fault Subscriptions::check_room(const Selector& selector) const {
  const auto& limits = node_.config.limits;
  if (all_.size() >= limits.subscriptions) {
    return Error{Code::full, node_.self() + " has " + std::to_string(all_.size()) +
                                 " subscriptions; end some, or raise limits/subscriptions"};
  }
  if (selector.has_xpath() && with_xpath_ >= limits.xpath_subscriptions) {
    return Error{Code::full, node_.self() + " has " + std::to_string(with_xpath_) +
                                 " XPath subscriptions; select by topic, or raise "
                                 "limits/xpathSubscriptions"};
  }
  return std::nullopt;
}

void Subscriptions::place_all() {
  for (const auto& [id, subscription] : all_) subscription->place();
}

// A domain that new settings open to a subscription starts now, not when the subscription did.
void Subscriptions::reloaded() {
  for (const auto& [id, subscription] : all_) {
    if (!subscription->terms_.scope.domain &&
        subscription->reported_ == Subscription::State{true, true}) {
      subscription->terms_.since = node_.loop.now();
    }
    subscription->place();
  }
}

// Quiet subscriptions are told now and then how far their logs have moved, a few each second.
void Subscriptions::report_progress() {
  int looks = 4096;
  int reports = 64;
  auto at = all_.upper_bound(last_reported_);
  for (; at != all_.end() && looks-- > 0 && reports > 0; ++at) {
    if (at->second->ended_ || at->second->outlet_.congested()) continue;
    for (const auto& [log, reader] : at->second->readers_)
      reports -= reader->report_if_far() ? 1 : 0;
  }
  last_reported_ = at == all_.end() ? 0 : at->first - 1;
  if (!all_.empty()) progress_timer_.after(Millis{1000});
}

}  // namespace blaster
