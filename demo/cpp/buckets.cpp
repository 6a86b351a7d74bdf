// Goes through 8 buckets of users every 10 seconds, until Ctrl-C. Start several: they share them.
//
//   example_buckets [URL]

#include <iostream>

#include "client/worker.hpp"

using namespace blaster::client;
using namespace std::chrono_literals;

int main(int argc, char** argv) try {
  const Options options{.urls = {argc > 1 ? argv[1] : "ws://127.0.0.1:3412"}};
  run_buckets(options, {.queue = "analyse", .count = 8, .period = 10s}, [](const Task& task) {
    std::cout << "iteration " << *task.iteration << ": users whose id % 8 is " << *task.bucket
              << std::endl;
  });
} catch (const Failure& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
