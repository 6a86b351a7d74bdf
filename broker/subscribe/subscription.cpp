#include "broker/subscribe/subscription.hpp"

namespace blaster {

// The logs of one MasterDomains that lie in a scope.
class Subscription::Local final : LogWatcher {
 public:
  Local(Subscription& owner, const Upstream& upstream, DomainScope scope)
      : owner_{owner},
        upstream_{upstream},
        master_domains_{*upstream.master_domains()},
        scope_{std::move(scope)},
        opens_{scope_.domain && (owner.options_.route.empty() ||
                                 !master_domains_.check_room_for_reader(*scope_.domain))},
        watch_{master_domains_, opens_ ? scope_.domain : std::nullopt, *this} {}

  bool is_former() const { return upstream_.master_domains() != &master_domains_; }

  Fault add_topic_logs(std::vector<TopicLog*>& topic_logs) {
    if (opens_) {
      const auto domain = master_domains_.open(*scope_.domain);
      if (!domain) return domain.error();
      topic_logs.push_back(&(*domain)->log());
      return std::nullopt;
    }
    for (auto* log : scope_.domain ? std::vector{master_domains_.log_from(*scope_.domain)}
                                   : master_domains_.logs()) {
      if (log != nullptr && in_scope(scope_, log->domain())) topic_logs.push_back(log);
    }
    return std::nullopt;
  }

 private:
  void log_opened(TopicLog& topic_log) override {
    if (!in_scope(scope_, topic_log.domain())) return;
    owner_.open(topic_log);
    owner_.settle();
  }
  void log_closing(TopicLog& topic_log) override {
    owner_.park(topic_log);
    owner_.settle();
  }

  Subscription& owner_;
  const Upstream& upstream_;
  MasterDomains& master_domains_;
  DomainScope scope_;
  // It makes the domain that it names. Other nodes' readers wait for a writer if room is short.
  bool opens_;
  MasterDomains::Watch watch_;
};

// A share in one interest.
class Subscription::Remote final : Interest::Watcher {
 public:
  Remote(Subscription& owner, std::shared_ptr<Interest> shared, bool is_optional)
      : interest{std::move(shared)},
        optional{is_optional},
        owner_{owner},
        place_{interest->watch(*this)},
        fresh_at_{owner.options_.fresh && !owner.placed_ ? owner.node_.interests->dirty_logs().now()
                                                         : 0} {
    if (!interest->dirty().streams().empty()) open_view();
    // A node below is sent every committed entry, so for it nothing can be passed over.
    if (view && fresh_at_ != 0 && owner.options_.route.empty()) view->pass_over_backlog();
  }
  ~Remote() override {
    interest->unwatch(place_);
    owner_.node_.interests->linger(interest);
  }

  const std::shared_ptr<Interest> interest;
  const bool optional;  // Its refusal leaves the rest of the subscription standing.
  std::unique_ptr<DirtyView> view;

 private:
  void open_view() {
    const auto& options = owner_.options_;
    if (!options.dirty_reads) return;
    const bool lasting = options.behind || !options.route.empty();
    view = std::make_unique<DirtyView>(owner_.node_.loop, *interest, owner_.scheduler_,
                                       static_cast<DirtyView::Sink&>(owner_),
                                       DirtyView::Options{fresh_at_, lasting, was_behind_});
  }
  void log_opened(TopicLog& topic_log) override {
    owner_.open(topic_log);
    owner_.settle();
  }
  void log_closing(TopicLog& topic_log) override {
    owner_.park(topic_log);
    owner_.settle();
  }
  void interest_changed() override { owner_.settle(); }
  void dirty_added() override {
    if (!view) open_view();
    if (view && !owner_.ended_) view->advance();
  }
  void dirty_confirmed() override {
    if (!owner_.options_.behind) return;
    if (!view) open_view();
    owner_.report_behind();
  }

  Subscription& owner_;
  Interest::Watchers::iterator place_;
  const Moment fresh_at_;
  const bool was_behind_ = owner_.awaits_master_;
};

Subscription::Subscription(SubscribeContext& node, SendScheduler& scheduler, Options options)
    : node_{node},
      scheduler_{scheduler},
      options_{std::move(options)},
      id_{node.subscriptions->add(*this)} {}

Subscription::~Subscription() {
  release();
  node_.subscriptions->remove(id_);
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

Fault Subscription::check_rights() const {
  const auto& domain = options_.scope.domain;
  if (!domain || may_read_all(*domain)) return std::nullopt;
  if (auto fault = node_.check(actor(), Right::read, *domain)) return fault;
  if (!options_.selector.within(readable(*domain)).matches_nothing()) return std::nullopt;
  return node_.policy.refusal(actor(), Right::read, *domain, options_.selector.text().topic);
}

void Subscription::renew(ClaimsPtr claims) {
  options_.claims = std::move(claims);
  place_anew(node_.loop.now());
}

// A domain that new rights open to a subscription starts with them, not when it did.
void Subscription::place_anew(Instant rights_changed) {
  if (!options_.scope.domain && reported_ == State{true, true}) {
    options_.since = std::max(options_.since, rights_changed);
  }
  place();
  for (const auto& [log, reader] : readers_) reader->resume();
}

bool Subscription::is_entitled(const LogReader& reader) const {
  return !node_.subscriptions->awaits_placing(id_) || is_narrowed_rightly(reader);
}

void Subscription::leave_former_masters() {
  if (std::ranges::none_of(locals_, &Local::is_former)) return;
  placing_ = true;
  park_all_but({});
  locals_.clear();
  report_state();
}

void Subscription::place() {
  if (auto fault = ended_ ? Fault{} : check_rights()) end(*fault);
  if (ended_) return release();

  // What it had stays until it has what it needs now, so that nothing shared is lost in between.
  placing_ = true;
  const auto former_locals = std::exchange(locals_, {});
  auto former = std::exchange(remotes_, {});
  follow_branches(former);
  const auto topic_logs = find_logs();
  park_all_but(topic_logs);
  for (auto* topic_log : topic_logs) open(*topic_log);
  placing_ = false;
  settle();
}

void Subscription::follow_branches(std::list<Remote>& former) {
  for (const auto& branch :
       node_.upstreams->branches(options_.scope, options_.selector.exact(), options_.plain)) {
    if (branch.scope.domain && !may_read(*branch.scope.domain)) continue;
    if (branch.upstream->master_domains() != nullptr) {
      locals_.emplace_back(*this, *branch.upstream, branch.scope);
    } else {
      add_remote(branch.upstream, branch.scope, branch.by_content, former);
    }
  }
  if (options_.plain) add_dirty_only(former);
}

std::vector<TopicLog*> Subscription::find_logs() {
  std::vector<TopicLog*> topic_logs;
  for (auto& local : locals_) {
    const auto fault = local.add_topic_logs(topic_logs);
    if (fault && options_.scope.domain) end(*fault);
  }
  for (const auto& remote : remotes_) {
    for (const auto& [log, mirror] : remote.interest->mirrors()) topic_logs.push_back(mirror.get());
  }
  return topic_logs;
}

void Subscription::add_remote(Upstream* upstream, const DomainScope& scope, bool by_content,
                              std::list<Remote>& former) {
  const auto kept = std::ranges::find_if(former, [&](const Remote& remote) {
    return remote.interest->upstream() == upstream && remote.interest->scope() == scope;
  });
  if (kept != former.end()) return remotes_.splice(remotes_.end(), former, kept);
  remotes_.emplace_back(
      *this,
      node_.interests->acquire({upstream, scope, {}, options_.values, options_.latest},
                               options_.selector, options_.route),
      by_content || !options_.scope.domain);
}

void Subscription::add_dirty_only(std::list<Remote>& former) {
  for (const auto& domain : node_.router->domains()) {
    const auto& upstream = node_.upstreams->to(domain);
    if (domain.empty() || domain == "*" || upstream.fixed() || upstream.member()) continue;
    const auto scope = DomainScope{}.narrowed_to(domain);
    if (upstream.hop().dirty_read && (!scope.domain || may_read(domain))) {
      add_remote(nullptr, scope, false, former);
    }
  }
}

void Subscription::open(TopicLog& topic_log) {
  if (ended_ || readers_.contains(topic_log.log()) || !may_read(topic_log.domain())) return;
  auto& readers = node_.subscriptions->readers_;
  if (readers >= node_.config.limits.subscriptions) {
    return end({Code::full, node_.self() + "'s subscriptions read " + std::to_string(readers) +
                                " logs; give them a `domain`, or raise limits/subscriptions"});
  }
  ++readers;
  const auto cursor = take_cursor(topic_log.log());
  auto& reader = readers_[topic_log.log()] = std::make_unique<LogReader>(
      topic_log, options_.selector, scheduler_, static_cast<LogReader::Sink&>(*this), cursor,
      LogReader::Options{options_.latest, options_.values}, readable(topic_log.domain()));
  ++behind_;
  on_opened(*reader);
}

LogCursor Subscription::take_cursor(const std::string& log) {
  if (const auto parked = parked_.extract(log)) return parked.mapped().cursor;
  // A log that was still empty may have been begun again, under a name of the same stem.
  const std::string stem{stem_of(log)};
  for (auto at = parked_.lower_bound(stem); at != parked_.end() && at->first.starts_with(stem);
       ++at) {
    if (at->second.cursor.position == 0) return at->second.cursor;
  }
  for (auto at = readers_.lower_bound(stem); at != readers_.end() && at->first.starts_with(stem);
       ++at) {
    if (at->second->cursor().position == 0) return at->second->cursor();
  }
  LogCursor cursor{.since = options_.since};
  if (options_.values) cursor.values_after = 0;
  return cursor;
}

void Subscription::park(TopicLog& topic_log) {
  const auto found = readers_.find(topic_log.log());
  if (found == readers_.end() || &found->second->topic_log() != &topic_log) return;
  parked_[topic_log.log()] = {found->second->cursor(), topic_log.domain()};
  if (!found->second->live()) --behind_;
  readers_.erase(found);
  --node_.subscriptions->readers_;
}

void Subscription::restart_at(const std::string& log, LogCursor cursor) {
  if (auto* reader = reader_of(log)) park(reader->topic_log());
  start_at(log, cursor);
}

void Subscription::park_all_but(const std::vector<TopicLog*>& topic_logs) {
  const absl::flat_hash_set<const TopicLog*> kept{topic_logs.begin(), topic_logs.end()};
  for (auto at = readers_.begin(); at != readers_.end();) {
    const auto& reader = *(at++)->second;
    if (!kept.contains(&reader.topic_log()) || !is_narrowed_rightly(reader)) {
      park(reader.topic_log());
    }
  }
}

bool Subscription::is_narrowed_rightly(const LogReader& reader) const {
  const auto names = readable(reader.topic_log().domain());
  return !names.none() && reader.selector().text() == options_.selector.within(names).text();
}

void Subscription::settle() {
  if (ended_ || placing_) return;
  bool waiting = false;
  bool reachable = true;
  // The domain's own master may have come here by a rule on content. The way back to it is then a
  // loop, which must not keep the other logs from it.
  const bool shares = !options_.route.empty() && locals_.size() + remotes_.size() > 1;
  for (const auto& remote : remotes_) {
    const auto& interest = *remote.interest;
    const auto& error = interest.error();
    if (error && !remote.optional && !(shares && error->code == Code::conflict)) return end(*error);
    waiting = waiting || interest.placing();
    reachable = reachable && (interest.reachable() || interest.error());
  }
  if (waiting) return report_state();
  if (!std::exchange(placed_, true)) on_placed();
  if (parked_may_live(reachable)) return report_state();
  if (reachable) drop_parked();
  report_state();
  for (const auto& [log, reader] : readers_) {
    if (reader->started() || awaits_twin(*reader) || may_be_lost_history(*reader)) continue;
    if (may_start(*reader)) reader->start();
  }
}

// A log that was gone comes back when the path changes to a slave that has not heard of that yet.
// Reading it would repeat its messages.
bool Subscription::may_be_lost_history(LogReader& reader) {
  return doubt_ && doubt_->gone.contains(reader.topic_log().log()) && !verify(reader.topic_log());
}

Subscription::Doubt& Subscription::doubt() {
  if (!doubt_) doubt_ = std::make_unique<Doubt>(node_.loop, [this] { settle(); });
  return *doubt_;
}

// While a mirror is being replaced, the subscriber stays with the log in which it has a position.
bool Subscription::awaits_twin(const LogReader& reader) const {
  if (reader.position() != 0) return false;
  const std::string stem{stem_of(reader.topic_log().log())};
  for (auto at = readers_.lower_bound(stem); at != readers_.end() && at->first.starts_with(stem);
       ++at) {
    const auto& other = *at->second;
    if (other.position() != 0 && other.topic_log().domain() == reader.topic_log().domain()) {
      return true;
    }
  }
  return false;
}

// Of two logs with one stem, the one at hand may be the false one: a replaced leader's, or a lost
// history in the mirror of a slave that is cut off. Only a true master answers `verify`. The gap
// must come before the new log's messages, so this can wait only while their reader has not
// started.
bool Subscription::parked_may_live(bool reachable) {
  for (const auto& [parked_log, parked] : parked_) {
    const std::string stem{stem_of(parked_log)};
    const auto found = readers_.lower_bound(stem);
    if (parked.cursor.position.value_or(0) == 0 || found == readers_.end()) continue;
    if (!found->first.starts_with(stem) || found->second->started()) continue;
    if (!verify(found->second->topic_log()) || !reachable) return true;
  }
  return false;
}

// Asks again now and then, since a log that closes gives no answer.
bool Subscription::verify(TopicLog& topic_log) {
  const auto log = topic_log.log();
  if (!doubt().verified.contains(log) && !doubt_->timer.armed()) {
    doubt_->timer.after(Millis{1000});
    topic_log.read(options_.selector, {LogQuery::Kind::verify},
                   doubt_->lifetime.guard([this, log](const Result<LogPage>& page) {
                     if (!page || !doubt_->verified.insert(log).second) return;
                     doubt_->gone.erase(log);
                     doubt_->timer.soon();
                   }));
  }
  return doubt_->verified.contains(log);
}

void Subscription::drop_parked() {
  constexpr std::size_t kMaxGoneLogs = 64;
  if (doubt_) doubt_->verified.clear();
  for (const auto& [log, parked] : std::exchange(parked_, {})) {
    if (parked.cursor.position.value_or(0) != 0) {
      if (doubt().gone.size() >= kMaxGoneLogs) doubt_->gone.erase(doubt_->gone.begin());
      doubt_->gone.insert(log);
    }
    on_log_gone(log, parked.domain, parked.cursor.position.value_or(0));
  }
}

void Subscription::on_pace(LogReader& reader) {
  behind_ = reader.live() ? behind_ - 1 : behind_ + 1;
  report_state();
}

void Subscription::report_state() {
  if (!placed_ || ended_) return;
  State state{!placing_, !placing_ && behind_ == 0};
  for (const auto& remote : remotes_) {
    if (remote.interest->error()) continue;
    state.reachable = state.reachable && remote.interest->reachable();
    state.current = state.current && remote.interest->current();
  }
  if (state.current) awaits_master_ = false;
  if (std::exchange(reported_, state) != state) {
    // A node below that is current shows the dirty reads that it still takes for undecided.
    for (const auto& remote : remotes_) {
      if (state.current && remote.view && remote.interest->current()) remote.view->report_decided();
    }
    on_state(state);
  }
  for (const auto& remote : remotes_) {
    if (remote.view) remote.view->advance();
  }
  if (options_.behind == true) report_behind();
}

void Subscription::report_behind() {
  if (!options_.behind || ended_) return;
  const bool behind = awaits_master_ || std::ranges::any_of(remotes_, [](const Remote& remote) {
                        return remote.view && remote.view->is_behind();
                      });
  if (std::exchange(*options_.behind, behind) != behind) on_behind(behind);
}

int Subscription::report_progress() {
  if (ended_ || scheduler_.congested()) return 0;
  if (options_.behind == true) report_behind();
  int reports = 0;
  for (const auto& [log, reader] : readers_) reports += reader->report_if_far() ? 1 : 0;
  return reports;
}

void Subscription::resume() {
  for (const auto& [log, reader] : readers_) reader->resume();
  report_state();
}

void Subscription::forget_dirty_values(std::string_view domain) {
  for (const auto& remote : remotes_) {
    if (remote.view) remote.view->forget_values(domain);
  }
}

void Subscription::judge(const Slice& entries, bool initial,
                         absl::FunctionRef<void(const Slice&, DirtyView::Verdict)> act) {
  auto verdict = DirtyView::Verdict::deliver;
  absl::InlinedVector<DirtyView*, 2> views;
  for (const auto& remote : remotes_) {
    if (!in_scope(remote.interest->scope(), entries.envelope->domain)) continue;
    // They may have been fetched from before the mirror's start, and yet be sent through here
    // again.
    if (!initial && entries.write_id.stream != 0 && entries.envelope->has_mid) {
      remote.interest->decide_dirty(entries.last_write());
    }
    if (remote.view) views.push_back(remote.view.get());
  }
  if (views.empty()) return act(entries, verdict);

  const auto verdict_on = [&](const Message& entry) {
    for (auto* view : views) {
      const auto found = view->on_committed(entry, initial);
      if (found != DirtyView::Verdict::deliver) return found;
    }
    return DirtyView::Verdict::deliver;
  };
  auto next = verdict_on(entries.front());
  for (auto rest = entries; !rest.empty();) {
    verdict = next;
    act(rest.take_while(
            [&](const Message& entry) { return (next = verdict_on(entry)) == verdict; }),
        verdict);
  }
}

LogReader* Subscription::reader_of(const std::string& log) const {
  const auto found = readers_.find(log);
  return found == readers_.end() ? nullptr : found->second.get();
}

}  // namespace blaster
