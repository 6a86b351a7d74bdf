// Works on the queue "encode" until Ctrl-C. Feed it with `blaster enqueue encode holiday.mp4`.
//
//   example_worker [URL]

#include "client/worker.hpp"

#include <iostream>

using namespace blaster::client;

int main(int argc, char** argv) try {
  const Options options{.urls = {argc > 1 ? argv[1] : "ws://127.0.0.1:3412"}};
  run_worker(options, {.queues = {"encode"}}, [](const Task& task) {
    if (task.data.empty()) throw std::runtime_error{"no film is named"};
    std::cout << "encoding " << task.data << ", attempt " << task.attempt << std::endl;
  });
} catch (const Failure& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
