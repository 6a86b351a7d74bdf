#pragma once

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

}  // namespace blaster::test
