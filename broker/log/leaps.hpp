#pragma once

#include <algorithm>
#include <vector>

#include "client/wire/types.hpp"

namespace blaster {

// The stretches of numbers that a log has passed over.
//
// A master cannot know whether its store is an old copy, so each of its runs goes on a random
// distance ahead. The positions of a history that has been lost then lie inside a leap, or beyond
// the head, and are not taken for this log's own.
class Leaps {
 public:
  struct Leap {
    Seq from = 0;  // These two are positions of the log; none between them is.
    Seq to = 0;
  };

  static constexpr Seq kShortest = Seq{1} << 20;
  static constexpr std::size_t kKept = 1000;

  // Leaps shrink with the room below 2^53, beyond which JavaScript cannot count. They start at up
  // to 2^37, and that room lasts for more than a million of them.
  static Leap draw(Seq from, std::uint64_t random) {
    constexpr Seq kLimit = Seq{1} << 53;
    const auto room = kLimit - std::min(from, kLimit);
    return {from, from + kShortest + random % (1 + (room >> 16))};
  }

  // In rising order. Returns the end of the oldest if that has to be forgotten, or else 0.
  Seq add(Leap leap) {
    leaps_.push_back(leap);
    if (leaps_.size() <= kKept) return 0;
    const auto forgotten = leaps_.front().to;
    leaps_.erase(leaps_.begin());
    return forgotten;
  }

  // The position itself, or the start of the leap that it lies inside.
  Seq before(Seq position) const {
    const auto leap = std::ranges::upper_bound(leaps_, position, {}, &Leap::to);
    return leap == leaps_.end() ? position : std::min(position, leap->from);
  }

  // How many positions there are after one and up to another.
  Seq distance(Seq after, Seq through) const {
    auto count = through - std::min(after, through);
    for (auto leap = std::ranges::upper_bound(leaps_, after, {}, &Leap::to);
         leap != leaps_.end() && leap->from < through; ++leap) {
      count -= std::min(count, std::min(leap->to, through) - std::max(leap->from, after));
    }
    return count;
  }

 private:
  std::vector<Leap> leaps_;
};

}  // namespace blaster
