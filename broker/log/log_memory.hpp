#pragma once

#include <absl/container/flat_hash_set.h>

#include "broker/log/topic_table.hpp"

namespace blaster {

class TopicLog;

// Shares `limits/logMemoryBytes` among a node's logs: the small ones keep all that they have, and
// the large ones an equal share of the rest.
class LogMemory {
 public:
  explicit LogMemory(const Limits& limits) : limits_{limits}, share_{limits.log_memory_bytes} {}

  void add(TopicLog& topic_log) { topic_logs_.insert(&topic_log); }
  void remove(TopicLog& topic_log) { topic_logs_.erase(&topic_log); }

  // The most that one log may keep now, given that one has just grown by `bytes`.
  std::size_t share_after(std::size_t bytes) {
    grown_ += bytes;
    if (grown_ > limits_.log_memory_bytes / 16) rebalance();
    return share_;
  }

  std::size_t recent_bytes() const;

  const Limits& limits() const { return limits_; }
  TopicUsage& usage() { return usage_; }
  const TopicUsage& usage() const { return usage_; }

 private:
  void rebalance();

  const Limits& limits_;
  TopicUsage usage_;
  absl::flat_hash_set<TopicLog*> topic_logs_;
  std::size_t share_;
  std::size_t grown_ = 0;
};

}  // namespace blaster
