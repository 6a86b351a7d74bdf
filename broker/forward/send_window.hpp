#pragma once

#include <algorithm>

#include "broker/base/loop.hpp"
#include "config/limits.hpp"

namespace blaster {

// How much a stream may have on its way. It grows while confirmations come promptly. When they come
// late, it falls to what the whole path has been measured to carry in a round trip and a second. So
// a backlog waits in the outbox, where it can expire or be replaced, and not at a relay before a
// thin line.
class SendWindow {
 public:
  // How things stood when some writes left.
  struct Departure {
    Instant time;
    std::uint64_t confirmed_bytes = 0;
  };

  std::size_t free_bytes() const { return size_ - std::min(size_, in_flight_); }
  Departure sent(std::size_t bytes, Instant now) {
    in_flight_ += bytes;
    return {now, confirmed_bytes_};
  }

  void confirmed(std::size_t bytes, const Departure& left, Instant now) {
    const bool limiting = in_flight_ > size_ / 2;
    in_flight_ -= bytes;
    confirmed_bytes_ += bytes;
    const auto round_trip = now - left.time;
    quickest_ = std::min(quickest_, round_trip);
    if (round_trip <= quickest_ + kTolerance) {
      if (limiting) size_ = std::min(size_ + bytes, kMost);
      return;
    }
    const auto measured = static_cast<std::int64_t>(confirmed_bytes_ - left.confirmed_bytes);
    const auto carried = static_cast<std::size_t>(measured * (quickest_ + kTolerance) / round_trip);
    // With room for one more write like this, so that the line does not idle between large ones.
    size_ = std::clamp(carried + bytes, kLeast, kMost);
  }

  bool has_confirmed() const { return confirmed_bytes_ > 0; }

 private:
  static constexpr std::size_t kLeast = 4 * kKiB;
  static constexpr std::size_t kMost = 8 * kMiB;
  static constexpr Millis kTolerance{1'000};

  std::size_t size_ = 32 * kKiB;
  std::size_t in_flight_ = 0;
  std::uint64_t confirmed_bytes_ = 0;
  Duration quickest_ = Duration::max();
};

}  // namespace blaster
