#pragma once

// How a reader that is behind asks for the next piece of a log, and what it gets.

#include <algorithm>
#include <vector>

#include "broker/base/loop.hpp"
#include "broker/log/message.hpp"

namespace blaster {

struct LogQuery {
  enum class Kind : std::uint8_t {
    entries,  // All that is still held.
    latest,   // Only entries that are their topic's last.
    values,   // The same, without erasures; losses do not matter.
    locate,   // No entries: `through` is where the log stood at `since`.
    verify,   // No entries: `through` is how far the master's log reaches.
  };

  Kind kind{};
  Seq after = 0;
  Seq through = 0;
  Seq reported = 0;  // Losses up to here are known to the reader.
  Instant since{};
};

// Entries up to `through` that a reader should have had are gone.
struct Gap {
  Seq through = 0;     // 0: none are.
  bool reset = false;  // Values may be gone too, with no erasure to tell of it.
};

struct LogPage {
  Gap gap;
  std::vector<MessagePtr> entries;
  Seq through = 0;  // Where the next query starts.

  void sort() {
    std::sort(entries.begin(), entries.end(),
              [](const MessagePtr& a, const MessagePtr& b) { return a->seq < b->seq; });
  }
};

// Keeps the work and the size of one page small.
class PageBudget {
 public:
  bool spent() const { return steps_ >= kSteps || bytes_ >= kBytes; }
  void step(std::size_t cost) { steps_ += cost; }
  void take(LogPage& page, MessagePtr entry) {
    bytes_ += entry->bytes();
    page.entries.push_back(std::move(entry));
  }

  static constexpr std::size_t kSteps = 2048;

 private:
  static constexpr std::size_t kBytes = std::size_t{256} << 10;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace blaster
