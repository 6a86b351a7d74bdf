// Start several: one leads, and another takes over when it ends.
//
//   example_leader [URL]

#include <unistd.h>

#include <iostream>
#include <thread>

#include "client/worker.hpp"

using namespace blaster::client;
using namespace std::chrono_literals;

int main(int argc, char** argv) try {
  const Options options{.urls = {argc > 1 ? argv[1] : "ws://127.0.0.1:3412"}};
  const Elect election{.name = "scheduler", .candidate = "process " + std::to_string(getpid())};
  run_for_leader(options, election, [](std::int64_t fence, const Lease& lease) {
    std::cout << "leading, with fence " << fence << std::endl;
    while (!lease.lost() && !stop_on_signals().stop_requested()) std::this_thread::sleep_for(100ms);
    std::cout << "no longer leading" << std::endl;
  });
} catch (const Failure& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
