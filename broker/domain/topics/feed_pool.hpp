#pragma once

#include <absl/container/flat_hash_set.h>

#include "broker/domain/topics/topic_table.hpp"
#include "config/limits.hpp"

namespace blaster {

class Feed;

// Shares `limits/logMemoryBytes` among a node's feeds: the small ones keep all that they have, and
// the large ones an equal share of the rest.
class FeedPool {
 public:
  explicit FeedPool(const Limits& limits) : limits_{limits}, share_{limits.log_memory_bytes} {}

  void add(Feed& feed) { feeds_.insert(&feed); }
  void remove(Feed& feed) { feeds_.erase(&feed); }

  // The most that one feed may keep now, given that one has just grown by `bytes`.
  std::size_t share_after(std::size_t bytes) {
    grown_ += bytes;
    if (grown_ > limits_.log_memory_bytes / 16) rebalance();
    return share_;
  }

  std::size_t share() const { return share_; }

  const Limits& limits() const { return limits_; }
  TopicUsage& usage() { return usage_; }

 private:
  void rebalance();

  const Limits& limits_;
  TopicUsage usage_;
  absl::flat_hash_set<Feed*> feeds_;
  std::size_t share_;
  std::size_t grown_ = 0;
};

}  // namespace blaster
