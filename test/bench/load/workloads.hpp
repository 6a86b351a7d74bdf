#pragma once

#include "test/bench/load/options.hpp"

namespace blaster::bench {

// These three print one JSON object: `rate` (a second), `sent` (in all, with the warm-up), `busy`
// (the share of a core that this program used) and, with a window of 1, `p50` and `p99` (in µs).
void run_stream(const Options& options);
void run_requests(const Options& options);
void run_jobs(const Options& options);

// Prints how long `subscribers` take to connect and subscribe, and to get one message each.
void run_browsers(const Options& options);

// Opens connections, prints a line, and holds them until standard input ends.
void run_idle(const Options& options);

}  // namespace blaster::bench
