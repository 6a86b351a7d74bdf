#pragma once

#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

namespace blaster::test {

// The seeds to run: 1 to `count`, or to BLASTER_SEEDS, or BLASTER_SEED alone.
inline std::vector<std::uint64_t> seeds(std::uint64_t count) {
  if (const auto* one = std::getenv("BLASTER_SEED")) return {std::stoull(one)};
  if (const auto* many = std::getenv("BLASTER_SEEDS")) count = std::stoull(many);
  std::vector<std::uint64_t> all(count);
  std::iota(all.begin(), all.end(), 1);
  return all;
}

// A failure in `trial`, or a crash, names its seed.
void for_each_seed(std::uint64_t count, auto&& trial) {
  for (const auto seed : seeds(count)) {
    BOOST_TEST_CHECKPOINT("seed " << seed);
    BOOST_TEST_CONTEXT("replay with BLASTER_SEED=" << seed) { trial(seed); }
  }
}

}  // namespace blaster::test
