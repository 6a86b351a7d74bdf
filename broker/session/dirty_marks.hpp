#pragma once

#include <algorithm>
#include <vector>

#include "broker/domain/high_water_marks.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

// The dirty reads that a stored subscription has had. They have no position in a log, so after a
// restart the core brings them again, from the outbox or from their master. A stream's writes reach
// a subscriber in order, so one range for each stream says which those are.
class DirtyMarks {
 public:
  // Past its bound it forgets the stream that has been quiet longest, and errs towards a repeat.
  void add(const WriteId& write) {
    constexpr std::size_t kMaxStreams = 64;
    const auto known = std::ranges::find_if(ranges_, [&](const Range& range) {
      return range.stream == write.stream && HighWaterMarks::is_same_run(range.last, write.number);
    });
    if (known != ranges_.end()) {
      known->last = std::max(known->last, write.number);
      std::rotate(known, known + 1, ranges_.end());
      return;
    }
    if (ranges_.size() >= kMaxStreams) ranges_.erase(ranges_.begin());
    ranges_.push_back({write.stream, write.number, write.number});
  }

  bool covers(const Message& message) const {
    const auto& write = message.write_id;
    return !message.envelope->dirty_at.empty() &&
           std::ranges::any_of(ranges_, [&](const Range& range) {
             return range.stream == write.stream && range.first <= write.number &&
                    write.number <= range.last;
           });
  }

  static void fields(auto& self, auto&& visit) { visit(1, "ranges", self.ranges_); }

 private:
  struct Range {
    std::uint64_t stream = 0;
    std::uint64_t first = 0;
    std::uint64_t last = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "stream", self.stream);
      visit(2, "first", self.first);
      visit(3, "last", self.last);
    }
  };

  std::vector<Range> ranges_;
};

}  // namespace blaster
