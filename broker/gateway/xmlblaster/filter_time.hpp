#pragma once

#include <chrono>
#include <deque>
#include <functional>

#include "broker/base/loop.hpp"

namespace blaster::xmlblaster {

// How long content filters may run before the node's other work gets a turn.
constexpr std::chrono::milliseconds kFilterSlice{10};

// Shares a slice of each turn among the filters of all subscriptions. Those who find it used up
// are served on later turns, in order, so costly filters delay other filters and nothing else.
class FilterTime {
 public:
  explicit FilterTime(Loop& loop) : timer_{loop, [this] { start_turn(); }} {}

  bool used_up() const { return used_ >= kFilterSlice; }

  void charge(std::chrono::nanoseconds time) {
    used_ += time;
    timer_.soon();
  }

  // Only while used_up().
  void wait(std::function<void()> action) { waiting_.push_back(std::move(action)); }

 private:
  void start_turn() {
    used_ = {};
    while (!waiting_.empty() && !used_up()) {
      const auto action = std::move(waiting_.front());
      waiting_.pop_front();
      action();
    }
  }

  std::chrono::nanoseconds used_{};
  std::deque<std::function<void()>> waiting_;
  Timer timer_;
};

}  // namespace blaster::xmlblaster
