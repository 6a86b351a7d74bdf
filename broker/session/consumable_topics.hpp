#pragma once

#include <absl/container/flat_hash_set.h>

#include "broker/log/slice.hpp"

namespace blaster {

// The topics that a subscription knows to give each message to one consumer. Only their master can
// choose that consumer, so their messages are not read dirty. An error here only delays a message.
class ConsumableTopics {
 public:
  static bool marks(const Slice& entries) {
    return asks(entries.envelope->options, &TopicOptions::consumable);
  }

  void add(std::string_view topic) {
    if (hashes_.size() < kMost) hashes_.insert(stable_hash(topic));
  }
  void learn_from(const Slice& committed) {
    for (std::uint32_t index = 0; index < committed.count && marks(committed); ++index) {
      add(committed[index].topic);
    }
  }
  bool may_cover(const Slice& writes) const {
    for (std::uint32_t index = 0; index < writes.count && !hashes_.empty(); ++index) {
      if (hashes_.size() == kMost || hashes_.contains(stable_hash(writes[index].topic)))
        return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t kMost = 1024;  // From there on, any topic may be one.

  absl::flat_hash_set<std::uint64_t> hashes_;
};

}  // namespace blaster
