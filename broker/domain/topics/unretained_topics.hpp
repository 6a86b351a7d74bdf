#pragma once

#include <vector>

#include "broker/log/selector.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

// Roughly on which topics a log has had entries that were no values, and so left no trace in its
// table. It keeps the newest such `seq` under a hash of each topic's first level, of its first two,
// and so on. Topics that share a hash make it say too much, and never too little.
class UnretainedTopics {
 public:
  // Of those up to `unknown`, it has not been told.
  explicit UnretainedTopics(Seq unknown) : unknown_{unknown}, newest_{unknown} {}

  void add(const Slice& entries) {
    if (slots_.empty()) slots_.resize(kSlots);
    newest_ = std::max(newest_, entries.last_seq());
    for (std::uint32_t index = 0; index < entries.count; ++index) {
      for_each_slot(entries[index].topic, [&](std::size_t slot) {
        slots_[slot] = std::max(slots_[slot], entries.seq + index);
      });
    }
  }

  // No such entry that the selector matches is newer than this.
  Seq newest_for(const Selector& selector) const {
    auto levels = selector.exact().value_or(selector.text().topic);
    if (const auto wild = selector.exact() ? levels.npos : levels.find_first_of("+#");
        wild != levels.npos) {
      levels = levels.substr(0, wild == 0 ? 0 : wild - 1);
    }
    auto newest = newest_;
    if (!levels.empty() && !slots_.empty()) {
      for_each_slot(levels, [&](std::size_t slot) { newest = std::min(newest, slots_[slot]); });
    }
    return std::max(newest, unknown_);
  }

 private:
  static constexpr std::size_t kLevels = 4;
  static constexpr std::size_t kSlotsPerLevel = 256;
  static constexpr std::size_t kSlots = kLevels * kSlotsPerLevel;

  // Each level has slots of its own, so that the many names of a deep one leave the first clear.
  static void for_each_slot(std::string_view levels, auto&& visit) {
    std::uint64_t hash = 0;
    std::optional rest{levels};
    for (std::size_t level = 0; rest && level < kLevels; ++level) {
      hash = stable_hash(take_level(rest), hash);
      visit(level * kSlotsPerLevel + hash % kSlotsPerLevel);
    }
  }

  Seq unknown_;
  Seq newest_;
  std::vector<Seq> slots_;
};

}  // namespace blaster
