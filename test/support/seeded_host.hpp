#pragma once

#include <random>
#include <string>
#include <vector>

#include "broker/base/loop.hpp"

namespace blaster::test {

// Randomness that replays, and a log that a test can read.
class SeededHost final : public Host {
 public:
  explicit SeededHost(std::uint64_t seed) : engine_{seed} {}

  std::uint64_t random() override { return engine_(); }
  void log(Severity /*severity*/, std::string_view text) override { lines.emplace_back(text); }

  std::vector<std::string> lines;

 private:
  std::mt19937_64 engine_;
};

}  // namespace blaster::test
