#pragma once

#include <string_view>

#include "config/topology.hpp"

namespace blaster {

// As ContentFilter::accepts, for a filter that a client chose: the work is bounded, and content
// that the filter cannot judge is `too_large` instead of being passed over.
Result<bool> judge_content(const ContentFilter& filter, std::string_view content);

// The most work that judging content of that size can be, in steps of some 15 ns.
std::size_t judging_steps(const ContentFilter& filter, std::size_t size);

}  // namespace blaster
