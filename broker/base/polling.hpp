#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

namespace blaster {

// Says when a thread that waits should poll and yield, because waking it would take longer.
//
// It polls for up to `limit`, once `streak` waits in a row have been shorter than that. So a node
// with little traffic never polls. On a crowded machine a yield gives away a whole time slice,
// whereas a sleeper is let back in at once. So after two such yields in quick succession it does
// not poll for a while. One alone also happens on a quiet machine.
class Polling {
 public:
  using Clock = std::chrono::steady_clock;

  Polling(Clock::duration limit, std::size_t streak) : limit_{limit}, streak_{streak} {}

  void begin_wait(Clock::time_point now) {
    last_poll_ = now;
    short_end_ = now + limit_;
  }

  // Asked before each poll.
  bool pays(Clock::time_point now) {
    const bool lost = now - std::exchange(last_poll_, now) > kLostSlice;
    if (lost && now < std::exchange(loss_forgotten_, now + kLossMemory)) rest_end_ = now + kRest;
    return short_waits_ >= streak_ && now < short_end_ && now >= rest_end_;
  }

  void end_wait(Clock::time_point now) { short_waits_ = now < short_end_ ? short_waits_ + 1 : 0; }

 private:
  static constexpr std::chrono::milliseconds kLostSlice{1};
  static constexpr std::chrono::milliseconds kLossMemory{15};
  static constexpr std::chrono::milliseconds kRest{200};

  Clock::duration limit_;
  std::size_t streak_;
  std::size_t short_waits_ = 0;  // In a row.
  Clock::time_point last_poll_;
  Clock::time_point short_end_;
  Clock::time_point loss_forgotten_;
  Clock::time_point rest_end_;
};

}  // namespace blaster
