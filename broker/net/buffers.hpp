#pragma once

#include <string>
#include <vector>

#include "client/wire/byte_buffer.hpp"
#include "config/limits.hpp"

namespace blaster {

// Memory that all connections share, so that an idle one holds none. What a connection puts in the
// scratch space is gone when the next one runs.
class Buffers {
 public:
  // The most that one connection reads in a turn.
  static constexpr std::size_t kReadBytes = 256 * kKiB;

  std::vector<char> unmasked = std::vector<char>(kReadBytes);
  std::string decrypted;
  std::string encoded;
  ByteBuffer discarded;  // Takes the output of connections that have ended.

  // Gives an empty output buffer memory that another has finished with.
  void lend(ByteBuffer& buffer) {
    if (spares_.empty()) return;
    spare_bytes_ -= spares_.back().capacity();
    buffer = std::move(spares_.back());
    spares_.pop_back();
  }

  // Leaves `buffer` empty and without memory.
  void reclaim(ByteBuffer& buffer) {
    auto spare = std::move(buffer);
    const auto capacity = spare.capacity();
    if (capacity == 0 || capacity > kLargestSpare || spare_bytes_ + capacity > kSpareBytes) return;
    spare.clear();
    spare_bytes_ += capacity;
    spares_.push_back(std::move(spare));
  }

 private:
  static constexpr std::size_t kLargestSpare = 1 * kMiB;
  static constexpr std::size_t kSpareBytes = 32 * kMiB;

  std::vector<ByteBuffer> spares_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace blaster
