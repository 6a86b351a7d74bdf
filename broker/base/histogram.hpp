#pragma once

#include <algorithm>
#include <array>

#include "broker/base/loop.hpp"

namespace blaster {

// How long things took, counted in fixed ranges.
struct Histogram {
  // The ranges' upper ends, in microseconds. One more has none.
  static constexpr std::array<std::int64_t, 14> kBounds{
      250,    500,     1'000,   2'500,   5'000,     10'000,    25'000,
      50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 10'000'000};

  void add(Duration time, std::uint32_t times = 1) {
    counts[std::ranges::lower_bound(kBounds, time.count()) - kBounds.begin()] += times;
    total += time * times;
  }
  void add(const Histogram& other) {
    for (std::size_t at = 0; at < counts.size(); ++at) counts[at] += other.counts[at];
    total += other.total;
  }

  std::array<std::int64_t, kBounds.size() + 1> counts{};
  Duration total{};
};

}  // namespace blaster
