#pragma once

// A reader's progress and its gaps, as they cross a link.

#include "broker/link/frames.hpp"
#include "broker/log/log_page.hpp"

namespace blaster {

// It extends the ControlFrame that has just `id` and `number`.
struct MarkFrame {
  std::uint64_t channel = 0;
  Seq seq = 0;
  std::uint64_t max_age_millis = 0;  // The master's `log/maxAge`, which mirrors keep to as well.
  std::int64_t time = 0;             // As in LogCursor.

  static void fields(auto& self, auto&& visit) {
    visit(1, "channel", self.channel);
    visit(2, "seq", self.seq);
    visit(7, "time", self.time);
    visit(30, "maxAgeMillis", self.max_age_millis);
  }
};

constexpr std::string_view kRewound = "rewound";

inline ControlFrame gap_frame(std::uint64_t channel, const Gap& gap) {
  return {.id = channel,
          .number = gap.through,
          .text = std::string{gap.rewound ? kRewound : ""},
          .flag = gap.reset};
}

inline Gap gap_of(const ControlFrame& frame) {
  return {frame.number, frame.flag, frame.text == kRewound};
}

}  // namespace blaster
