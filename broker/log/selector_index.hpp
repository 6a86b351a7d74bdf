#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "broker/log/selector.hpp"
#include "broker/log/topic_key.hpp"

namespace blaster {

// Finds the items whose selectors match a message, at a cost that does not grow with those that do
// not. An Item has `selector()`, which stays the same while it is in the index. XPath cannot be
// indexed, so its verdicts are remembered for each topic until the key or the queries change.
template <class Item>
class SelectorIndex {
 public:
  void add(Item& item) {
    auto& items = list_for(item.selector());
    places_[&item] = items.size();
    items.push_back(&item);
  }

  void remove(Item& item) {
    const auto& selector = item.selector();
    auto& items = list_for(selector);
    const auto place = places_[&item];
    places_[items[place] = items.back()] = place;
    places_.erase(&item);
    items.pop_back();
    if (!items.empty() || selector.has_xpath()) return;
    if (selector.exact()) {
      exact_.erase(selector.text().topic);
    } else {
      prune(root_, pattern_of(selector));
    }
  }

  // `visit` must not add or remove items.
  void match(const Message& message, auto&& visit) {
    if (!exact_.empty()) {
      if (const auto found = exact_.find(message.topic); found != exact_.end()) {
        for (auto* item : found->second) visit(*item);
      }
    }
    walk(root_, message.topic, visit);
    if (queries_.empty()) return;
    for (auto* item : verdict_for(message)) visit(*item);
  }

 private:
  using Items = std::vector<Item*>;
  using Rest = std::optional<std::string_view>;
  static constexpr std::size_t kMaxVerdictBytes = std::size_t{8} << 20;

  // One level of the patterns.
  struct Level {
    Items ending_here;
    Items taking_the_rest;
    absl::flat_hash_map<std::string, std::unique_ptr<Level>> below;  // `+` among them.
  };
  struct Verdict {
    EnvelopePtr envelope;
    Items items;
  };

  static Rest pattern_of(const Selector& selector) {
    const std::string_view topic = selector.text().topic;
    return topic.empty() ? "#" : topic;
  }

  Items& list_for(const Selector& selector) {
    if (selector.has_xpath()) {
      forget_verdicts();
      return queries_;
    }
    if (selector.exact()) return exact_[selector.text().topic];
    auto* level = &root_;
    for (auto rest = pattern_of(selector); rest;) {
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
      const auto next = level.below.find(std::string{take_level(rest)});
      if (next != level.below.end() && prune(*next->second, rest)) level.below.erase(next);
    }
    return level.below.empty() && level.ending_here.empty() && level.taking_the_rest.empty();
  }

  static void walk(const Level& level, Rest rest, auto& visit) {
    for (auto* item : level.taking_the_rest) visit(*item);
    if (!rest) {
      for (auto* item : level.ending_here) visit(*item);
      return;
    }
    if (level.below.empty()) return;
    const auto descend = [&](std::string_view name) {
      const auto next = level.below.find(absl::string_view{name.data(), name.size()});
      if (next != level.below.end()) walk(*next->second, rest, visit);
    };
    if (const auto name = take_level(rest); name != "+") descend(name);
    descend("+");
  }

  const Items& verdict_for(const Message& message) {
    if (verdict_bytes_ > kMaxVerdictBytes) forget_verdicts();
    auto& verdict = verdicts_[message.topic];
    if (verdict.envelope && same_key(*verdict.envelope, *message.envelope)) return verdict.items;
    verdict = {message.envelope, {}};
    for (auto* item : queries_) {
      if (item->selector().matches(message)) verdict.items.push_back(item);
    }
    verdict_bytes_ += message.bytes() - message.data.size() + verdict.items.size() * sizeof(void*);
    return verdict.items;
  }

  void forget_verdicts() {
    verdicts_.clear();
    verdict_bytes_ = 0;
  }

  absl::flat_hash_map<std::string, Items> exact_;
  absl::flat_hash_map<const Item*, std::size_t> places_;  // In their lists.
  Level root_;
  Items queries_;
  absl::flat_hash_map<std::string, Verdict> verdicts_;
  std::size_t verdict_bytes_ = 0;
};

}  // namespace blaster
