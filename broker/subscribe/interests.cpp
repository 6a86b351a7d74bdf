#include "broker/subscribe/interests.hpp"

namespace blaster {
namespace {

bool covers_scope(const Interest& interest, const DomainScope& narrow) {
  const auto& wide = interest.scope();
  if (wide.domain) return wide.domain == narrow.domain;
  // Without a mirror of it, the domain may be empty or be withheld: only its master can tell.
  if (narrow.domain) {
    return std::ranges::any_of(interest.mirrors(),
                               [&](auto& one) { return one.second->domain() == narrow.domain; });
  }
  return std::ranges::all_of(wide.except, [&](auto& name) { return holds(narrow.except, name); }) &&
         std::ranges::all_of(wide.only, [&](auto& name) { return holds(narrow.only, name); });
}

}  // namespace

void Interests::linger(const std::shared_ptr<Interest>& interest) {
  constexpr std::size_t kMaxLingering = 10'000;
  const bool useful =
      interest->proven() && !interest->reachable() && !interest->dirty().streams().empty();
  if (!useful || interest.use_count() > 1 || lingering_.size() >= kMaxLingering) return;
  lingering_.push_back(interest);
  linger_timer_.by(node_.loop.now() + Millis{250});
}

void Interests::end_lingering() {
  std::erase_if(lingering_,
                [](const auto& interest) { return interest->reachable() || interest->error(); });
  if (!lingering_.empty()) linger_timer_.after(Millis{250});
}

std::shared_ptr<Interest> Interests::acquire(InterestKey key, const Selector& selector,
                                             const Names& route) {
  const bool wants_values = key.values;
  // One value costs little. A query's values cannot be kept current: a topic can stop matching.
  const bool values = (wants_values || selector.exact()) && !selector.has_xpath();
  key.selector = selector.text();
  for (const bool with_values : {true, values}) {
    key.values = with_values;
    for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) {
      auto interest = at->second.lock();
      if (!interest->error() && (route.empty() ? interest->own() : interest->proven())) {
        return interest;
      }
    }
  }
  return make(key, selector, route, [&](Interest& made) {
    if (wants_values) fill_from_stored(made);
  });
}

std::shared_ptr<Interest> Interests::make_stored(Upstream& upstream, const DomainScope& scope,
                                                 Interest::Fill fill) {
  const InterestKey key{&upstream, scope, {}, true, true, true};
  auto interest = make(key, *Selector::compile({}), {}, fill);
  std::erase_if(stored_, [](const auto& other) { return other.expired(); });
  stored_.push_back(interest);
  return interest;
}

std::vector<std::shared_ptr<Interest>> Interests::stored_within(const Upstream& upstream,
                                                                const DomainScope& scope) const {
  std::vector<std::shared_ptr<Interest>> found;
  const auto within = [&](const auto& one) { return in_scope(scope, one.second->domain()); };
  for (const auto& stored : stored_) {
    auto interest = stored.lock();
    if (!interest || interest->upstream() != &upstream || interest->error()) continue;
    if (std::ranges::any_of(interest->mirrors(), within)) found.push_back(std::move(interest));
  }
  return found;
}

const Mirror* Interests::stored_mirror_of(const std::string& log) const {
  for (const auto& stored : stored_) {
    const auto interest = stored.lock();
    const auto* mirror = interest ? find_or_null(interest->mirrors(), log) : nullptr;
    if (mirror != nullptr && !interest->error()) return mirror->get();
  }
  return nullptr;
}

// One that is catching up is no start: all that it lacks would cross again, and be shown as news.
void Interests::fill_from_stored(Interest& interest) const {
  for (const auto& stored : stored_within(*interest.upstream(), interest.scope())) {
    if (!stored->current() && (stored->reachable() || stored->placing())) continue;
    for (const auto& [log, mirror] : stored->mirrors()) {
      if (!mirror->complete() || !in_scope(interest.scope(), mirror->domain())) continue;
      interest.open_mirror(mirror->domain(), log).fill_from(*mirror, *node_.ages);
    }
  }
}

std::shared_ptr<Interest> Interests::make(const InterestKey& key, const Selector& selector,
                                          const Names& route, Interest::Fill fill) {
  auto made = std::make_unique<Interest>(node_, key, selector, route, fill);
  index_.add(*made);
  const auto keyed = by_key_.emplace(key, std::weak_ptr<Interest>{});
  const bool broad = !selector.exact() && !selector.has_xpath();
  const auto listed = broad ? broad_.emplace(broad_.end()) : broad_.end();
  const auto destroy = [this, keyed, listed, broad](Interest* gone) {
    const std::unique_ptr<Interest> owner{gone};
    index_.remove(*gone);
    by_key_.erase(keyed);
    if (broad) broad_.erase(listed);
  };
  std::shared_ptr<Interest> interest{made.release(), destroy};
  keyed->second = interest;
  if (broad) *listed = interest;
  for (const auto& [id, source] : sources_) source->offer_dirty(*interest);
  return interest;
}

std::vector<std::shared_ptr<Interest>> Interests::covering(Upstream& upstream,
                                                           const DomainScope& scope,
                                                           const Selector& selector) const {
  std::vector<std::shared_ptr<Interest>> found;
  if (selector.exact()) {
    auto topic = selector.text();
    topic.xpath.clear();
    for (const bool latest : {false, true}) {
      const InterestKey key{&upstream, scope, topic, true, latest};
      for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) {
        found.push_back(at->second.lock());
      }
    }
  }
  // Past this many, asking the master is cheaper.
  std::size_t tries = 1000;
  for (auto at = broad_.begin(); at != broad_.end() && tries > 0; ++at, --tries) {
    auto interest = at->lock();
    if (interest->upstream() == &upstream && covers_scope(*interest, scope) &&
        interest->selector().covers(selector)) {
      found.push_back(std::move(interest));
    }
  }
  return found;
}

const Mirror* Interests::mirror_of(const std::string& log) const {
  const auto found = mirrors_.find(log);
  return found == mirrors_.end() ? nullptr : found->second.back();
}

void Interests::forget_mirror(const Mirror& mirror) {
  auto& mirrors = mirrors_[mirror.log()];
  mirrors.erase(std::find(mirrors.rbegin(), mirrors.rend(), &mirror).base() - 1);
  if (mirrors.empty()) mirrors_.erase(mirror.log());
}

bool Interests::may_try(Interest& interest, std::size_t steps) {
  const bool fits = node_.loop.spent() + steps <= kMaxLiveSteps;
  fits ? node_.loop.spend(steps) : untried_.push_back(&interest);
  return fits;
}

// `in_doubt` gets all the writes, for each interest whose query there was no time for.
void Interests::for_each_match(const Slice& writes, auto&& visit, auto&& in_doubt) {
  const auto tell = [](const auto& interests, const Slice& run, auto& action) {
    for (auto* interest : interests) {
      if (in_scope(interest->scope(), run.envelope->domain)) action(*interest, run);
    }
  };
  index_.match(writes, {}, [&](const auto& interests, const Slice& run) {
    tell(std::exchange(untried_, {}), writes, in_doubt);
    tell(interests, run, visit);
  });
}

// Those who miss a dirty read get the message once it is committed.
void Interests::add_dirty(const DirtyLog::Entry& entry) {
  for_each_match(
      entry.writes,
      [&](Interest& one, const Slice& run) {
        one.add_dirty({run, entry.past});
      },
      [](Interest& one, const Slice& run) { one.miss_dirty(run.last_write()); });
}

void Interests::confirm_dirty(const Slice& writes) {
  const auto confirm = [](Interest& one, const Slice& run) { one.confirm_dirty(run.last_write()); };
  for_each_match(writes, confirm, confirm);
}

void Interests::orphan_dirty(const Slice& writes) {
  const auto orphan = [](Interest& one, const Slice& run) { one.orphan_dirty(run.last_write()); };
  for_each_match(writes, orphan, orphan);
}

void Interests::for_each(const std::string& domain,
                         absl::FunctionRef<void(Interest&)> visit) const {
  for (const auto& [key, interest] : by_key_) {
    if (in_scope(key.scope, domain)) visit(*interest.lock());
  }
}

}  // namespace blaster
