#pragma once

#include <algorithm>
#include <vector>

#include "broker/domain/queues/job_slot.hpp"

namespace blaster::work {

// When a queue's latest leases began, so that no span of `per` ever holds more than its `rate`.
// A lease counts from its millisecond to the one `per` later, both included.
//
// Where there are many, their times are rounded up to a small part of `per`. That bounds the
// record, and errs on the side of the limit.
struct RateWindow {
  static constexpr std::size_t kExactBatches = 128;

  struct Batch {
    Time time = 0;
    std::int64_t leases = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "time", self.time);
      visit(2, "leases", self.leases);
    }
  };
  std::vector<Batch> batches;  // Oldest first.

  std::int64_t count(Time now, std::int64_t per) const {
    std::int64_t leases = 0;
    for (const auto& batch : batches) leases += batch.time + per >= now ? batch.leases : 0;
    return leases;
  }

  // The first time, from `now` on, at which fewer than `rate` count.
  Time falls_below(std::int64_t rate, Time now, std::int64_t per) const {
    const auto last = std::find_if(batches.rbegin(), batches.rend(),
                                   [&](const auto& batch) { return (rate -= batch.leases) <= 0; });
    return last == batches.rend() ? now : std::max(now, last->time + per + 1);
  }

  void add(Time now, std::int64_t per) {
    if (batches.empty() || batches.back().time < now) {
      std::erase_if(batches, [&](const Batch& batch) { return batch.time + per < now; });
      const auto grain = batches.size() < kExactBatches ? 0 : per / Time{kExactBatches};
      batches.push_back({now + grain, 0});
    }
    ++batches.back().leases;
  }

  // Takes back a lease that began then.
  void refund(Time began, Time now, std::int64_t per) {
    const auto batch = std::ranges::lower_bound(batches, began, {}, &Batch::time);
    if (began + per >= now && batch != batches.end() && batch->leases > 0) --batch->leases;
  }
};

}  // namespace blaster::work
