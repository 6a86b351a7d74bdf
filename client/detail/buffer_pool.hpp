#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace blaster::client::detail {

// Emptied buffers, kept for their memory. The allocator would give it back to the system after each
// burst, and faulting it in again costs more than filling it. Not thread-safe.
template <class Buffer>
class BufferPool {
 public:
  // A default-made one if none is kept.
  Buffer take() {
    if (kept_.empty()) return {};
    auto [buffer, bytes] = std::move(kept_.back());
    kept_.pop_back();
    bytes_ -= bytes;
    return std::move(buffer);
  }

  // `bytes` is the memory that it holds.
  void keep(Buffer buffer, std::size_t bytes) {
    if (bytes_ + bytes > kMaxBytes) return;
    bytes_ += bytes;
    kept_.emplace_back(std::move(buffer), bytes);
  }

 private:
  static constexpr std::size_t kMaxBytes = 4 * 1024 * 1024;

  std::vector<std::pair<Buffer, std::size_t>> kept_;
  std::size_t bytes_ = 0;
};

}  // namespace blaster::client::detail
