#include "broker/log/log_memory.hpp"

#include "broker/log/topic_log.hpp"

namespace blaster {

std::size_t LogMemory::recent_bytes() const {
  std::size_t bytes = 0;
  for (const auto* topic_log : topic_logs_) bytes += topic_log->recent_bytes();
  return bytes;
}

void LogMemory::rebalance() {
  grown_ = 0;
  std::vector<std::size_t> sizes;
  sizes.reserve(topic_logs_.size());
  for (const auto* topic_log : topic_logs_) sizes.push_back(topic_log->recent_bytes());
  std::sort(sizes.begin(), sizes.end());

  auto left = limits_.log_memory_bytes;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    share_ = left / (sizes.size() - i);
    if (sizes[i] >= share_) break;
    left -= sizes[i];
  }
  for (auto* topic_log : topic_logs_) topic_log->shrink_to(share_);
}

}  // namespace blaster
