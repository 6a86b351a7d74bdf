#pragma once

#include <utility>

#include "broker/base/loop.hpp"

namespace blaster {

// Notices from the clocks that the process may have stood still, as in a machine that is resumed
// from a snapshot of its memory. Either the wall clock is then put right while the monotonic clock
// carries on, or both jump. A mere step of the wall clock looks the same, so `on_resumed` must be
// harmless.
class SuspensionWatch {
 public:
  SuspensionWatch(Loop& loop, std::function<void()> on_resumed)
      : loop_{loop}, on_resumed_{std::move(on_resumed)} {
    timer_.after(kInterval);
  }

  // For work that cannot wait for the timer, which runs only after a turn's input.
  void look() {
    const auto passed = loop_.now() - std::exchange(looked_at_, loop_.now());
    const Millis on_wall{loop_.wall_millis() - std::exchange(wall_millis_, loop_.wall_millis())};
    if (passed > kInterval + kTolerance || std::chrono::abs(on_wall - passed) > kTolerance) {
      on_resumed_();
    }
  }

 private:
  static constexpr Millis kInterval{10'000};
  static constexpr Millis kTolerance{2'000};

  Loop& loop_;
  std::function<void()> on_resumed_;
  Instant looked_at_ = loop_.now();
  std::int64_t wall_millis_ = loop_.wall_millis();
  Timer timer_{loop_, [this] {
                 look();
                 timer_.after(kInterval);
               }};
};

}  // namespace blaster
