#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_set.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "broker/base/string_map.hpp"
#include "broker/log/selector.hpp"
#include "broker/log/topic.hpp"

namespace blaster {

// How much of a turn XPath may take for messages as they come. A query that may cost more is tried
// when its reader catches up.
constexpr std::size_t kMaxLiveSteps = 250'000;

// Finds the items whose selectors match a message, at a cost that does not grow with those that do
// not. An Item has `selector()`, which stays the same while it is in the index. XPath cannot be
// indexed, so its verdicts are remembered for each topic until the key or the queries change.
template <class Item>
class SelectorIndex {
 public:
  using Items = std::vector<Item*>;

  // Asked before an item's XPath is tried, with the steps that this may take. After a no, the item
  // is left out of the matches for that message, and must find out by itself.
  using MayTry = std::function<bool(Item&, std::size_t steps)>;

  explicit SelectorIndex(MayTry may_try = {}) : may_try_{std::move(may_try)} {}

  void add(Item& item) {
    forget_sets();
    for_each_list(item.selector(), [&](Items& items, const Items* list, Rest /*pattern*/) {
      places_[{&item, list}] = items.size();
      items.push_back(&item);
    });
    if (is_in_several_lists(item)) ++in_several_lists_;
  }

  void remove(Item& item) {
    forget_sets();
    for_each_list(item.selector(), [&](Items& items, const Items* list, Rest pattern) {
      const auto place = places_[{&item, list}];
      places_[{items[place] = items.back(), list}] = place;
      places_.erase({&item, list});
      items.pop_back();
      if (!items.empty() || &items == &queries_) return;
      pattern ? void(prune(root_, pattern)) : void(exact_.erase(item.selector().text().topic));
    });
    if (is_in_several_lists(item)) --in_several_lists_;
  }

  // Cuts the slice into runs that the same items match, and calls `visit` with those and the run.
  // It must not add or remove any. `topics` has the topic of each message, or is empty.
  void match(const Slice& slice, std::span<Topic* const> topics, auto&& visit) {
    if (places_.empty()) return visit(Items{}, slice);
    for (std::uint32_t from = 0, to = 0; from < slice.count; from = to) {
      if (set_bytes_ > kMaxSetBytes) forget_sets();
      stem_.reset();
      const auto* items = matching(slice, from, topics, nullptr);
      for (++to; to < slice.count && matching(slice, to, topics, items) == items;) ++to;
      to - from == slice.count ? visit(*items, slice) : visit(*items, slice.sub(from, to - from));
    }
  }

 private:
  using Rest = std::optional<std::string_view>;
  static constexpr std::size_t kMaxVerdictBytes = 8 * kMiB;
  static constexpr std::size_t kMaxSetBytes = 16 * kMiB;

  // One level of the patterns.
  struct Level {
    Items ending_here;
    Items taking_the_rest;
    StringMap<std::unique_ptr<Level>> below;  // `+` among them.
  };
  struct Verdict {
    std::optional<TopicKey> key;
    std::string domain;
    Items items;
    Items untried;

    std::size_t list_bytes() const { return (items.size() + untried.size()) * sizeof(void*); }
  };

  const Items* matching(const Slice& slice, std::uint32_t index, std::span<Topic* const> topics,
                        const Items* likely) {
    if (topics.empty() || !queries_.empty()) return search(slice[index], likely);
    auto& cache = topics[index]->readers;
    if (cache.generation != generation_) cache = {search(slice[index], likely), generation_};
    return static_cast<const Items*>(cache.items);
  }

  const Items* search(const Message& message, const Items* likely) {
    const auto topic = message.topic;
    const auto named = exact_.empty() ? exact_.end() : exact_.find(topic);
    if (stem_ && named == exact_.end() && topic.starts_with(*stem_)) return likely;

    found_.clear();
    const auto visit = [this](const Items& items) {
      for (auto* item : items) found_.push_back(item);
    };
    if (named != exact_.end()) visit(named->second);
    const auto unread = walk(root_, topic, visit);
    if (unread && named == exact_.end() && queries_.empty()) {
      stem_ = topic.substr(0, topic.size() - *unread);
    }
    if (!queries_.empty()) visit(verdict_for(message));
    if (in_several_lists_ > 0) drop_repeats();
    if (likely != nullptr && *likely == found_) return likely;
    const auto [set, added] = sets_.insert(found_);
    if (added) set_bytes_ += 2 * sizeof(Items) + found_.size() * sizeof(void*);
    return &*set;
  }

  void drop_repeats() {
    absl::flat_hash_set<const Item*> seen;
    std::erase_if(found_, [&](const Item* item) {
      return is_in_several_lists(*item) && !seen.insert(item).second;
    });
  }

  void forget_sets() {
    sets_.clear();
    set_bytes_ = 0;
    ++generation_;
  }

  static bool is_in_several_lists(const Item& item) {
    const auto* narrowed = item.selector().narrowed();
    return narrowed != nullptr && narrowed->patterns().size() > 1;
  }

  // Only the lists of patterns stay where they are, and only there can an item be in several.
  void for_each_list(const Selector& selector, auto&& visit) {
    const auto visit_pattern = [&](std::string_view pattern) {
      auto& items = list_for(pattern);
      visit(items, &items, pattern);
    };
    const std::string_view topic = selector.text().topic;
    if (selector.has_xpath()) {
      forget_verdicts();
      visit(queries_, nullptr, std::nullopt);
    } else if (const auto* narrowed = selector.narrowed()) {
      std::ranges::for_each(narrowed->patterns(), visit_pattern);
    } else if (selector.exact()) {
      visit(exact_[selector.text().topic], nullptr, std::nullopt);
    } else {
      visit_pattern(topic.empty() ? "#" : topic);
    }
  }

  Items& list_for(std::string_view pattern) {
    auto* level = &root_;
    for (Rest rest = pattern; rest;) {
      const auto name = take_level(rest);
      if (name == "#") return level->taking_the_rest;
      auto& next = level->below[std::string{name}];
      if (!next) next = std::make_unique<Level>();
      level = next.get();
    }
    return level->ending_here;
  }

  // Returns whether the level has become empty.
  static bool prune(Level& level, Rest rest) {
    if (rest) {
      const auto next = level.below.find(take_level(rest));
      if (next != level.below.end() && prune(*next->second, rest)) level.below.erase(next);
    }
    return level.below.empty() && level.ending_here.empty() && level.taking_the_rest.empty();
  }

  // Returns how much of the topic's end made no difference; nothing if all its levels did.
  static std::optional<std::size_t> walk(const Level& level, Rest rest, auto& visit) {
    visit(level.taking_the_rest);
    if (!rest) {
      visit(level.ending_here);
      return std::nullopt;
    }
    if (level.below.empty()) return rest->size();
    const auto name = take_level(rest);
    auto unread = rest ? std::optional{rest->size()} : std::nullopt;
    const auto descend = [&](std::string_view below) {
      const auto next = level.below.find(below);
      if (next != level.below.end()) unread = std::min(unread, walk(*next->second, rest, visit));
    };
    if (name != "+") descend(name);
    descend("+");
    return unread;
  }

  const Items& verdict_for(const Message& message) {
    if (verdict_bytes_ > kMaxVerdictBytes) forget_verdicts();
    auto& verdict = verdicts_[message.topic];
    const auto& domain = message.envelope->domain;
    if (!verdict.key || verdict.domain != domain || !message.has_key(*verdict.key)) {
      verdict = {message.topic_key(), domain, {}, queries_};
      verdict_bytes_ += sizeof verdict + verdict.list_bytes() + message.topic.size() +
                        domain.size() + binary::encode(*verdict.key).size();
    }
    if (!verdict.untried.empty()) try_queries(message, verdict);
    return verdict.items;
  }

  void try_queries(const Message& message, Verdict& verdict) {
    verdict_bytes_ -= verdict.list_bytes();
    std::erase_if(verdict.untried, [&](Item* item) {
      const auto& selector = item->selector();
      if (!selector.matches_topic(message.topic)) return true;
      if (may_try_ && !may_try_(*item, selector.cost(message))) return false;
      if (selector.matches_key(message)) verdict.items.push_back(item);
      return true;
    });
    verdict.untried.shrink_to_fit();
    verdict_bytes_ += verdict.list_bytes();
  }

  void forget_verdicts() {
    verdicts_.clear();
    verdict_bytes_ = 0;
  }

  MayTry may_try_;
  StringMap<Items> exact_;
  absl::flat_hash_map<std::pair<const Item*, const Items*>, std::size_t> places_;  // In the lists.
  std::size_t in_several_lists_ = 0;
  Level root_;
  Items queries_;
  StringMap<Verdict> verdicts_;
  std::size_t verdict_bytes_ = 0;

  // Each set of items that has matched a message, once, so that sets compare by their addresses.
  absl::node_hash_set<Items> sets_;
  std::size_t set_bytes_ = 0;
  std::uint64_t generation_ = 1;
  Items found_;
  Rest stem_;  // Topics that start so match the same patterns as the run that is being cut.
};

}  // namespace blaster
