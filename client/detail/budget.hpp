#pragma once

#include <condition_variable>
#include <mutex>

namespace blaster::client::detail {

enum class WhenFull { wait, refuse };

// Bounds the calls that are unanswered. One call always fits, however large. Thread-safe.
class Budget {
 public:
  Budget(std::size_t max_calls, std::size_t max_bytes)
      : max_calls_{max_calls}, max_bytes_{max_bytes} {}

  bool take(std::size_t bytes, WhenFull when_full) {
    std::unique_lock lock{mutex_};
    const auto fits = [&] {
      return calls_ == 0 || (calls_ < max_calls_ && bytes_ + bytes <= max_bytes_);
    };
    if (when_full == WhenFull::refuse && !fits()) return false;
    freed_.wait(lock, fits);
    ++calls_;
    bytes_ += bytes;
    return true;
  }

  void give_back(std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    --calls_;
    bytes_ -= bytes;
    freed_.notify_all();
  }

  void wait_until_unused() {
    std::unique_lock lock{mutex_};
    freed_.wait(lock, [&] { return calls_ == 0; });
  }

 private:
  const std::size_t max_calls_;
  const std::size_t max_bytes_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::size_t calls_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace blaster::client::detail
