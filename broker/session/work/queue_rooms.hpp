#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "broker/domain/leasing/node_report.hpp"

namespace blaster::work {

// How many more leases the `rate` and `concurrency` of some queues allow in all their partitions.
class QueueRooms {
 public:
  void add(const QueueLoad& load) {
    const auto least = [](std::int64_t a, std::int64_t b) {
      return a == 0 || b == 0 ? a + b : std::min(a, b);  // 0 is none.
    };
    auto& total = totals_[load.queue];
    total.concurrency = least(total.concurrency, load.concurrency);
    total.rate = least(total.rate, load.rate);
    total.falls_in = least(total.falls_in, load.falls_in);
    total.leased += load.leased;
    total.started += load.started;
  }
  // A partition has not answered, and may be using all that a limit allows.
  void add_unknown() { unknown_ = true; }

  bool limits(const std::string& queue) const { return totals_.contains(queue); }

  // Negative if there are too many.
  std::int64_t room(const std::string& queue) const {
    auto room = std::numeric_limits<std::int64_t>::max();
    const auto found = totals_.find(queue);
    if (found == totals_.end()) return room;
    if (unknown_) return -1;
    const auto& total = found->second;
    if (total.concurrency != 0) room = total.concurrency - total.leased;
    return total.rate != 0 ? std::min(room, total.rate - total.started) : room;
  }

  // Counts that many leases more.
  void change(const std::string& queue, std::int64_t leases) {
    if (const auto found = totals_.find(queue); found != totals_.end()) {
      found->second.leased += leases;
      found->second.started += leases;
    }
  }

  // When a `rate` that is used up next allows a lease.
  std::optional<std::int64_t> retry_in() const {
    std::optional<std::int64_t> soonest;
    for (const auto& [queue, total] : totals_) {
      if (total.rate == 0 || total.started < total.rate) continue;
      soonest = std::min(soonest.value_or(total.falls_in), total.falls_in);
    }
    return soonest;
  }

 private:
  std::map<std::string, QueueLoad> totals_;
  bool unknown_ = false;
};

}  // namespace blaster::work
