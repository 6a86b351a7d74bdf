#pragma once

#include <absl/container/btree_map.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "client/wire/types.hpp"

namespace blaster {

// Both ends are included.
struct SeqRange {
  Seq first = 0;
  Seq last = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "first", self.first);
    visit(2, "last", self.last);
  }
};
using SeqRanges = std::vector<SeqRange>;

// To a list in any order. One that goes on where the last ends is joined to it.
void append_range(auto& ranges, const SeqRange& range) {
  if (!ranges.empty() && ranges.back().last + 1 == range.first) {
    ranges.back().last = range.last;
  } else {
    ranges.push_back(range);
  }
}

// For ranges that do not overlap.
inline SeqRanges sorted_and_joined(SeqRanges ranges) {
  std::ranges::sort(ranges, {}, &SeqRange::first);
  SeqRanges joined;
  for (const auto& range : ranges) append_range(joined, range);
  return joined;
}

// Numbers of a log: some ranges, and all from some number on.
class SeqSet {
 public:
  static constexpr Seq kEndless = Seq{1} << 62;

  explicit SeqSet(Seq after = 0) : firsts_{{kEndless, after + 1}} {}
  // From sorted ranges that do not overlap.
  explicit SeqSet(const SeqRanges& ranges) {
    for (const auto& [first, last] : ranges) firsts_[last] = first;
    firsts_.try_emplace(kEndless, ranges.empty() ? 1 : ranges.back().last + 1);
  }

  // Just those ranges: its endless one starts where no log ever gets.
  static SeqSet of(SeqRanges ranges) {
    ranges.push_back({kEndless, kEndless});
    return SeqSet{ranges};
  }

  bool empty() const { return floor() + 1 == kEndless; }
  bool contains(Seq seq) const { return from(seq).first == seq; }
  // The position just before the least of them.
  Seq floor() const { return firsts_.begin()->second - 1; }
  // The first unbroken stretch that is not below `seq`.
  SeqRange from(Seq seq) const {
    const auto found = firsts_.lower_bound(seq);
    return {std::max(found->second, seq), found->first};
  }
  // Calls `visit` with each stretch that lies within these bounds.
  void for_each_within(const SeqRange& bounds, auto&& visit) const {
    for (auto next = from(bounds.first); next.first <= bounds.last; next = from(next.last + 1)) {
      next.last = std::min(next.last, bounds.last);
      visit(next);
    }
  }
  void for_each_range(auto&& visit) const { for_each_within({1, kEndless - 1}, visit); }
  void append_to(SeqRanges& ranges) const {
    for (const auto& [last, first] : firsts_) append_range(ranges, {first, last});
  }

  // For these two, the range must end below kEndless.
  void add(SeqRange range) {
    remove(range);
    if (const auto before = firsts_.extract(range.first - 1)) range.first = before.mapped();
    firsts_[range.last] = range.first;
  }
  void remove(const SeqRange& range) {
    for (auto at = firsts_.lower_bound(range.first); at->second <= range.last;
         at = firsts_.lower_bound(range.first)) {
      const auto first = std::exchange(at->second, range.last + 1);
      if (at->first <= range.last) firsts_.erase(at);
      if (first < range.first) firsts_[range.first - 1] = first;
    }
  }
  void remove_through(Seq seq) { remove({0, seq}); }

 private:
  absl::btree_map<Seq, Seq> firsts_;  // By the last of each range.
};

}  // namespace blaster
