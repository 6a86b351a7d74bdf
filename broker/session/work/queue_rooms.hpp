#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "broker/domain/leasing/node_report.hpp"
#include "broker/domain/queues/names.hpp"

namespace blaster::work {

// How many more leases the `rate` and `concurrency` of some queues allow in all their partitions.
//
// Each partition has an even share of a limit. A pull that takes one over its share tells all of
// them, and they remember it for as long as that lease counts. So while they remember nothing, a
// partition that is out of reach is within its share, and each of the others may use its own.
class QueueRooms {
 public:
  explicit QueueRooms(std::vector<std::uint32_t> partitions = {})
      : partitions_{std::move(partitions)} {}

  void add(std::uint32_t partition, const QueueLoad& load) {
    const auto least = [](std::int64_t a, std::int64_t b) {
      return a == 0 || b == 0 ? a + b : std::min(a, b);  // 0 is none.
    };
    auto& [total, parts] = loads_[load.queue];
    parts[partition] = load;
    total.concurrency = least(total.concurrency, load.concurrency);
    total.rate = least(total.rate, load.rate);
    total.falls_in = least(total.falls_in, load.falls_in);
    total.leased += load.leased;
    total.started += load.started;
    total.lent = total.lent || load.lent;
  }
  // A partition has not answered.
  void add_unknown() { unknown_ = true; }

  bool limits(const std::string& queue) const { return loads_.contains(queue); }

  // How many more that partition may give. Negative if there are too many.
  std::int64_t room(const std::string& queue, std::uint32_t partition) const {
    const auto found = loads_.find(queue);
    if (found == loads_.end()) return kNoLimit;
    const auto& total = found->second.total;
    const auto in_all = left(total, total, [](std::int64_t limit) { return limit; });
    if (!unknown_) return in_all;
    return total.lent ? -1 : std::min(in_all, room_in_share(queue, partition));
  }

  std::int64_t room_in_share(const std::string& queue, std::uint32_t partition) const {
    const auto found = loads_.find(queue);
    if (found == loads_.end()) return kNoLimit;
    const auto& [total, parts] = found->second;
    const auto own = parts.find(partition);
    if (own == parts.end()) return -1;
    // What does not divide evenly goes to the first partitions.
    const auto count = std::ssize(partitions_);
    const auto turn = std::ranges::find(partitions_, partition) - partitions_.begin();
    return left(total, own->second,
                [=](std::int64_t limit) { return limit / count + (turn < limit % count ? 1 : 0); });
  }

  // Counts that many leases more.
  void change(const std::string& queue, std::uint32_t partition, std::int64_t leases) {
    const auto found = loads_.find(queue);
    if (found == loads_.end()) return;
    auto& [total, parts] = found->second;
    const auto own = parts.find(partition);
    if (own == parts.end()) return;
    for (auto* load : {&total, &own->second}) {
      load->leased += leases;
      load->started += leases;
    }
  }

  // When a `rate` that is used up next allows a lease.
  std::optional<std::int64_t> retry_in() const {
    std::optional<std::int64_t> soonest;
    for (const auto& [queue, loads] : loads_) {
      const auto& total = loads.total;
      if (total.rate == 0 || total.started < total.rate) continue;
      soonest = std::min(soonest.value_or(total.falls_in), total.falls_in);
    }
    return soonest;
  }

 private:
  static constexpr auto kNoLimit = std::numeric_limits<std::int64_t>::max();

  struct Loads {
    QueueLoad total;
    std::map<std::uint32_t, QueueLoad> parts;
  };

  template <class Share>
  static std::int64_t left(const QueueLoad& limits, const QueueLoad& used, Share share_of) {
    const auto room =
        limits.concurrency != 0 ? share_of(limits.concurrency) - used.leased : kNoLimit;
    return limits.rate != 0 ? std::min(room, share_of(limits.rate) - used.started) : room;
  }

  std::vector<std::uint32_t> partitions_;
  std::map<std::string, Loads> loads_;
  bool unknown_ = false;
};

}  // namespace blaster::work
