#pragma once

#include <string>
#include <vector>

#include "config/limits.hpp"

namespace blaster {

// Memory that all connections share, so that an idle one holds none. What a connection puts in the
// scratch space is gone when the next one runs.
class Buffers {
 public:
  // The most that one connection reads in a turn.
  static constexpr std::size_t kReadBytes = 128 * kKiB;

  std::vector<char> arrived = std::vector<char>(kReadBytes);
  std::vector<char> unmasked = std::vector<char>(kReadBytes);
  std::string decrypted;
  std::string encoded;
  std::string discarded;  // Takes the output of connections that have ended.

  // Gives an empty output buffer room that another has finished with.
  void lend(std::string& buffer) {
    if (spares_.empty()) return;
    spare_bytes_ -= spares_.back().capacity();
    buffer = std::move(spares_.back());
    spares_.pop_back();
  }

  // Leaves `buffer` empty and without room.
  void reclaim(std::string& buffer) {
    std::string spare;
    spare.swap(buffer);
    const auto room = spare.capacity();
    if (room <= buffer.capacity() || room > kLargestSpare || spare_bytes_ + room > kSpareBytes) {
      return;
    }
    spare.clear();
    spare_bytes_ += room;
    spares_.push_back(std::move(spare));
  }

 private:
  static constexpr std::size_t kLargestSpare = 1 * kMiB;
  static constexpr std::size_t kSpareBytes = 32 * kMiB;

  std::vector<std::string> spares_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace blaster
