#pragma once

#include <mutex>
#include <shared_mutex>

namespace blaster::store {

// Keeps background reads and checkpoints apart. SQLite starts its log anew only at a moment when
// nobody reads it, and threads whose reads overlap would never leave one.
class ReadGate {
 public:
  [[nodiscard]] std::shared_lock<std::shared_mutex> enter() {
    const std::lock_guard turn{entrance_};
    return std::shared_lock{inside_};
  }

  // Waits for those who are inside, and lets nobody in meanwhile.
  [[nodiscard]] std::unique_lock<std::shared_mutex> close() {
    const std::lock_guard turn{entrance_};
    return std::unique_lock{inside_};
  }

 private:
  std::mutex entrance_;
  std::shared_mutex inside_;
};

}  // namespace blaster::store
