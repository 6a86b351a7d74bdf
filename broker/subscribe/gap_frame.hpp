#pragma once

// A Gap as it crosses a link.

#include "broker/link/frames.hpp"
#include "broker/log/log_page.hpp"

namespace blaster {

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
