#include "broker/domain/topics/feed_pool.hpp"

#include <algorithm>

#include "broker/domain/topics/feed.hpp"

namespace blaster {

void FeedPool::rebalance() {
  grown_ = 0;
  std::vector<std::size_t> sizes;
  sizes.reserve(feeds_.size());
  for (const auto* feed : feeds_) sizes.push_back(feed->recent_bytes());
  std::sort(sizes.begin(), sizes.end());

  auto left = limits_.log_memory_bytes;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    share_ = left / (sizes.size() - i);
    if (sizes[i] >= share_) break;
    left -= sizes[i];
  }
  for (auto* feed : feeds_) feed->shrink_to(share_);
}

}  // namespace blaster
