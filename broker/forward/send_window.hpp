#pragma once

#include <algorithm>

#include "broker/base/loop.hpp"
#include "config/limits.hpp"

namespace blaster {

// How much a stream may have on its way. It grows while confirmations come promptly and shrinks
// when they queue, so that a backlog waits in the outbox, and not in the buffers before a thin
// line, where everything else would wait behind it.
class SendWindow {
 public:
  std::size_t free_bytes() const { return size_ - std::min(size_, in_flight_); }
  void sent(std::size_t bytes) { in_flight_ += bytes; }

  void confirmed(std::size_t bytes, Duration round_trip) {
    const bool limiting = in_flight_ > size_ / 2;
    in_flight_ -= bytes;
    quickest_ = std::min(quickest_, round_trip);
    if (round_trip - quickest_ > kTolerance) {
      size_ -= std::min(bytes / 2, size_ - kLeast);
    } else if (limiting) {
      size_ = std::min(size_ + bytes, kMost);
    }
  }

 private:
  static constexpr std::size_t kLeast = 128 * kKiB;
  static constexpr std::size_t kMost = 8 * kMiB;
  static constexpr Millis kTolerance{300};

  std::size_t size_ = kLeast;
  std::size_t in_flight_ = 0;
  Duration quickest_ = Duration::max();
};

}  // namespace blaster
