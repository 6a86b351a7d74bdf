#pragma once

#include <absl/container/flat_hash_set.h>

#include "broker/base/string_map.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// The topics that have had a publish with `if_changed` through this node. Only the master knows
// whether that takes effect, so it is no dirty read. Nor is a later one on its topic, which could
// overtake it on the way to a subscriber, even once it is committed.
class ConditionalTopics {
 public:
  // Whether the publish has to wait for its master. Remembers the topic of a conditional one.
  bool holds_back(const Message& publish) {
    if (asks(publish.envelope->options, &TopicOptions::if_changed)) {
      if (recent_.size() == kMostRecent) former_ = std::exchange(recent_, {});
      recent_.insert(key_of(publish));
      return true;
    }
    if (recent_.empty()) return false;
    const auto key = key_of(publish);
    return recent_.contains(key) || former_.contains(key);
  }

 private:
  static constexpr std::size_t kMostRecent = 100'000;

  static std::uint64_t key_of(const Message& publish) {
    return stable_hash(publish.topic, stable_hash(publish.envelope->domain));
  }

  absl::flat_hash_set<std::uint64_t> recent_;
  absl::flat_hash_set<std::uint64_t> former_;
};

}  // namespace blaster
