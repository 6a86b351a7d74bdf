#pragma once

#include <algorithm>
#include <deque>

#include "broker/base/loop.hpp"
#include "broker/domain/high_water_marks.hpp"

namespace blaster {

// The stamps of one outbox stream's unconfirmed writes.
//
// A machine that is resumed with its memory gives new writes the numbers that others had, and their
// content may be the same too. But it does not send them in the same microsecond. So writes are
// stamped with that as they first leave. All that wait by then share the stamp: if the snapshot is
// later, they are the same writes both times. To save bytes, so do those that follow at once. They
// can differ only in content, which is compared too.
class Stamps {
 public:
  // Writes up to `start` are of earlier runs, and get no new stamp.
  explicit Stamps(std::uint64_t start) : through_{start} {}

  // For a write that is about to be sent, while those up to `last` wait.
  Stamp draw(std::uint64_t number, std::uint64_t last, Instant now) {
    if (number <= through_) return of(number);
    if (now >= renew_at_) {
      renew_at_ = now + kLife;
      stamp_ = static_cast<Stamp>(now.time_since_epoch().count() % 0xffff + 1);
    }
    ranges_.push_back({std::exchange(through_, last) + 1, last, stamp_});
    return stamp_;
  }

  // For stored writes, oldest first.
  void recall(std::uint64_t first, std::uint64_t last, Stamp stamp) {
    if (stamp != 0 && (ranges_.empty() || ranges_.back().last < first)) {
      ranges_.push_back({first, last, stamp});
    }
  }

  Stamp of(std::uint64_t number) const {
    const auto found = std::ranges::lower_bound(ranges_, number, {}, &Range::last);
    return found != ranges_.end() && found->first <= number ? found->stamp : 0;
  }

  void forget_through(std::uint64_t number) {
    while (!ranges_.empty() && ranges_.front().last <= number) ranges_.pop_front();
  }

 private:
  static constexpr Millis kLife{100};

  struct Range {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    Stamp stamp = 0;
  };

  std::deque<Range> ranges_;
  std::uint64_t through_;
  Stamp stamp_ = 0;
  Instant renew_at_ = Instant::min();
};

}  // namespace blaster
