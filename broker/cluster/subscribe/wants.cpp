#include "broker/cluster/subscribe/wants.hpp"

#include <algorithm>

namespace blaster {
namespace {

bool covers_scope(const Want& want, const DomainScope& narrow) {
  const auto& wide = want.scope();
  if (wide.domain) return wide.domain == narrow.domain;
  // Without a mirror of it, the domain may be empty or be withheld: only its master can tell.
  if (narrow.domain) {
    return std::any_of(want.mirrors().begin(), want.mirrors().end(),
                       [&](auto& one) { return one.second->domain() == narrow.domain; });
  }
  return std::all_of(wide.except.begin(), wide.except.end(),
                     [&](auto& name) { return holds(narrow.except, name); });
}

}  // namespace

Wants::Wants(NodeContext& node)
    : node_{node}, linger_timer_{node.loop, [this] { end_lingering(); }} {}

void Wants::linger(const std::shared_ptr<Want>& want) {
  constexpr std::size_t kMaxLingering = 10'000;
  const bool useful = want->proven() && !want->reachable() && !want->dirty().streams().empty();
  if (!useful || want.use_count() > 1 || lingering_.size() >= kMaxLingering) return;
  lingering_.push_back(want);
  linger_timer_.by(node_.loop.now() + Millis{250});
}

void Wants::end_lingering() {
  std::erase_if(lingering_, [](const auto& want) { return want->reachable() || want->error(); });
  if (!lingering_.empty()) linger_timer_.after(Millis{250});
}

std::shared_ptr<Want> Wants::acquire(Way* way, const DomainScope& scope, const Selector& selector,
                                     bool values, const Names& route) {
  // One value costs little. A query's values cannot be kept current: a topic can stop matching.
  values = (values || selector.exact()) && !selector.has_xpath();
  WantKey key{way, scope.domain, scope.except, selector.text(), true};
  for (const bool with_values : {true, values}) {
    key.values = with_values;
    for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) {
      auto want = at->second.lock();
      if (!want->error() && (route.empty() ? want->own() : want->proven())) return want;
    }
  }
  return make(key, selector, route);
}

std::shared_ptr<Want> Wants::make(const WantKey& key, const Selector& selector,
                                  const Names& route) {
  auto made = std::make_unique<Want>(node_, key, selector, route);
  index_.add(*made);
  const auto keyed = by_key_.emplace(key, std::weak_ptr<Want>{});
  const bool broad = !selector.exact() && !selector.has_xpath();
  const auto listed = broad ? broad_.emplace(broad_.end()) : broad_.end();
  std::shared_ptr<Want> want{made.release(), [this, keyed, listed, broad](Want* gone) {
                               const std::unique_ptr<Want> owner{gone};
                               index_.remove(*gone);
                               by_key_.erase(keyed);
                               if (broad) broad_.erase(listed);
                             }};
  keyed->second = want;
  if (broad) *listed = want;
  for (const auto& [id, source] : sources_) source->offer_dirty(*want);
  return want;
}

std::vector<std::shared_ptr<Want>> Wants::covering(Way& way, const DomainScope& scope,
                                                   const Selector& selector) const {
  std::vector<std::shared_ptr<Want>> found;
  if (selector.exact()) {
    auto topic = selector.text();
    topic.xpath.clear();
    const WantKey key{&way, scope.domain, scope.except, std::move(topic), true};
    for (auto [at, end] = by_key_.equal_range(key); at != end; ++at)
      found.push_back(at->second.lock());
  }
  // Past this many, asking the master is the cheaper way.
  std::size_t tries = 1000;
  for (auto at = broad_.begin(); at != broad_.end() && tries > 0; ++at, --tries) {
    auto want = at->lock();
    if (want->way() == &way && covers_scope(*want, scope) && want->selector().covers(selector)) {
      found.push_back(std::move(want));
    }
  }
  return found;
}

const Mirror* Wants::mirror_of(const std::string& log) const {
  const auto found = mirrors_.find(log);
  return found == mirrors_.end() ? nullptr : found->second.back();
}

void Wants::forget_mirror(const Mirror& mirror) {
  auto& mirrors = mirrors_[mirror.log()];
  mirrors.erase(std::find(mirrors.rbegin(), mirrors.rend(), &mirror).base() - 1);
  if (mirrors.empty()) mirrors_.erase(mirror.log());
}

void Wants::for_each_match(const Message& message, auto&& visit) {
  index_.match(message, [&](Want& want) {
    if (in_scope(want.scope(), message.envelope->domain)) visit(want);
  });
}

void Wants::add_dirty(const MessagePtr& message) {
  for_each_match(*message, [&](Want& want) { want.add_dirty(message); });
}

void Wants::decide_dirty(const Message& message) {
  for_each_match(message, [&](Want& want) { want.confirm_dirty(message.origin); });
}

void Wants::orphan_dirty(const Message& message) {
  for_each_match(message, [&](Want& want) { want.orphan_dirty(message.origin); });
}

}  // namespace blaster
