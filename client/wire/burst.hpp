#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace blaster {

// The topics and payloads of publishes that came in a row and are alike in all else. A node checks,
// routes, orders and logs them as one, and so at a fraction of the cost.
class Burst {
 public:
  static constexpr std::size_t kMaxBytes = std::numeric_limits<std::uint16_t>::max();
  static constexpr std::size_t kMaxItems = 1024;

  // For one more item, whose topic and payload have this many bytes together.
  bool has_room(std::size_t bytes) const {
    return size() < kMaxItems && bytes_.size() + bytes <= kMaxBytes;
  }

  // Returns false, having changed nothing, if there is no room.
  bool add(std::string_view topic, std::string_view payload) {
    if (!has_room(topic.size() + payload.size())) return false;
    const bool repeats = !empty() && this->topic(size() - 1) == topic;
    const auto kept_topic = repeats ? items_.back().topic : keep(topic);
    items_.push_back({kept_topic, keep(payload)});
    largest_payload_ = std::max(largest_payload_, payload.size());
    return true;
  }

  void clear() {
    bytes_.clear();
    items_.clear();
    largest_payload_ = 0;
  }

  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  std::string_view topic(std::size_t index) const { return text(items_[index].topic); }
  std::string_view payload(std::size_t index) const { return text(items_[index].payload); }
  // The first index after `index` that has another topic, or size().
  std::size_t end_of_run(std::size_t index) const {
    const auto topic = items_[index].topic;
    while (++index < size() && items_[index].topic == topic) continue;
    return index;
  }

  std::size_t largest_payload() const { return largest_payload_; }
  // The memory that a copy takes.
  std::size_t bytes() const { return sizeof(Burst) + bytes_.size() + size() * sizeof(Item); }

 private:
  struct Extent {
    std::uint16_t at = 0;
    std::uint16_t size = 0;
    bool operator==(const Extent&) const = default;
  };
  struct Item {
    Extent topic;  // Neighbours with one topic share it.
    Extent payload;
  };

  Extent keep(std::string_view text) {
    const Extent extent{static_cast<std::uint16_t>(bytes_.size()),
                        static_cast<std::uint16_t>(text.size())};
    bytes_.append(text);
    return extent;
  }
  std::string_view text(Extent extent) const { return {bytes_.data() + extent.at, extent.size}; }

  std::string bytes_;
  std::vector<Item> items_;
  std::size_t largest_payload_ = 0;
};

}  // namespace blaster
