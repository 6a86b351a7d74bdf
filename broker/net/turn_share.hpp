#pragma once

#include <chrono>
#include <deque>
#include <functional>

#include "broker/base/loop.hpp"

namespace blaster {

// Shares a slice of each turn among all who do one costly kind of work. Those who find it used up
// are served on later turns, so such work delays more of its kind and nothing else.
class TurnShare {
 public:
  explicit TurnShare(Loop& loop) : timer_{loop, [this] { start_turn(); }} {}

  bool used_up() const { return used_ >= kSlice; }

  // Does the work now, and counts its time.
  void spend(const auto& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    used_ += std::chrono::steady_clock::now() - start;
    timer_.soon();
  }

  // Only while used_up(). The action does its own spending.
  void wait(std::function<void()> action) { waiting_.push_back(std::move(action)); }
  // The same, ahead of the others: for work that is probably small.
  void wait_first(std::function<void()> action) {
    waiting_.insert(waiting_.begin() + small_++, std::move(action));
  }

 private:
  static constexpr Millis kSlice{10};

  void start_turn() {
    used_ = {};
    while (!waiting_.empty() && !used_up()) {
      const auto action = std::move(waiting_.front());
      waiting_.pop_front();
      if (small_ > 0) --small_;
      action();
    }
  }

  std::chrono::nanoseconds used_{};
  std::deque<std::function<void()>> waiting_;
  std::ptrdiff_t small_ = 0;  // How many at the front have been let ahead.
  Timer timer_;
};

}  // namespace blaster
