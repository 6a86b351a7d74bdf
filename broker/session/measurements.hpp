#pragma once

#include <map>

#include "broker/base/histogram.hpp"
#include "client/wire/error.hpp"

namespace blaster {

struct SessionContext;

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

Measurements measure(const SessionContext& node);

// Why the node should get no new clients, if it should not.
Fault check_ready(const SessionContext& node);

}  // namespace blaster
