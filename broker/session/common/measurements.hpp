#pragma once

#include <map>

#include "broker/base/histogram.hpp"
#include "client/wire/error.hpp"

namespace blaster {

// What /metrics shows beside `status`.
struct Measurements {
  struct Memory {
    std::string_view setting;
    std::size_t used = 0;
    std::size_t limit = 0;
  };

  Histogram commits;
  Histogram requests;  // From arrival to reply, but for those that asked to wait.
  std::map<Code, std::int64_t> refusals;
  std::vector<Memory> memory;
};

}  // namespace blaster
