#pragma once

// How a reader that is behind asks for the next piece of a log, and what it gets.

#include <algorithm>
#include <vector>

#include "broker/base/loop.hpp"
#include "broker/log/selector.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

struct LogQuery {
  enum class Kind : std::uint8_t {
    entries,  // All that is still held.
    latest,   // Only entries that are their topic's last.
    values,   // The same, without erasures; losses do not matter.
    locate,   // No entries: `through` is where the log stood at `since`.
    verify,   // No entries: `through` is `after`, or where a log that never had that left off.
  };

  Kind kind{};
  Seq after = 0;
  Seq through = 0;
  Seq reported = 0;  // Losses up to here are known to the reader.
  Instant since{};
  std::int64_t time = 0;  // For `verify`: as in LogCursor, of the entry at `after`.
};

// Entries up to `through` that a reader should have had are gone.
struct Gap {
  Seq through = 0;     // 0: none are.
  bool reset = false;  // Values may be gone too, with no erasure to tell of it.
  // The reader's position was in a history that the master has lost. It goes on from `through`,
  // which may be a lower number.
  bool rewound = false;
};

struct LogPage {
  Gap gap;
  std::vector<Slice> entries;
  Seq through = 0;  // Where the next query starts.

  void sort() { std::ranges::sort(entries, {}, &Slice::seq); }
};

// The work that one page, or one piece of any other long walk, may take. See Loop::spend.
constexpr std::size_t kPageSteps = 2048;

// Fills a page with the entries in (after, through] that a selector matches, and keeps the work and
// the size of it small.
class PageBuilder {
 public:
  PageBuilder(Loop& loop, const Selector& selector, Seq after, Seq through)
      : page_{.through = through}, loop_{loop}, selector_{selector}, after_{after} {}

  // For slices in the order of `seq`. Returns false once the page has ended.
  bool offer(const Slice& entries) {
    for (std::uint32_t index = 0; index < entries.count; ++index) {
      const auto entry = entries[index];
      if (entry.seq <= after_) continue;
      if (!reaches(entry.seq)) return false;
      steps_ += selector_.cost(entry) * kPassesPerStep;
      if (!selector_.matches(entry)) continue;
      bytes_ += entry.text_bytes() + entries.head_bytes();
      auto* last = page_.entries.empty() || index == 0 ? nullptr : &page_.entries.back();
      if (last != nullptr && last->seq >= entries.seq && last->last_seq() + 1 == entry.seq) {
        ++last->count;
      } else {
        page_.entries.push_back(entries.sub(index, 1));
      }
    }
    return true;
  }
  // The same for an entry that is of no interest, and for the bytes that were read to get at some.
  bool pass(Seq seq) { return ++steps_, reaches(seq); }
  void charge(std::size_t bytes) { steps_ += bytes / kKiB * kPassesPerStep; }

  LogPage finish() {
    loop_.spend(steps_ / kPassesPerStep + bytes_ / kBytesPerStep);
    return std::move(page_);
  }

 private:
  static constexpr std::size_t kBytes = 256 * kKiB;
  static constexpr std::size_t kPassesPerStep = 16;
  static constexpr std::size_t kBytesPerStep = 128;

  bool reaches(Seq seq) {
    const bool spent = steps_ >= kPageSteps * kPassesPerStep || bytes_ >= kBytes;
    if (spent) page_.through = std::min(page_.through, seq - 1);
    return seq <= page_.through;
  }

  LogPage page_;
  Loop& loop_;
  const Selector& selector_;
  Seq after_;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace blaster
