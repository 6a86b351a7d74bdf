// Publishes a message and receives it, with blocking calls.
//
//   example_scores [URL]

#include <iostream>

#include "client/client.hpp"

using namespace blaster::client;

int main(int argc, char** argv) try {
  Client client{{.urls = {argc > 1 ? argv[1] : "ws://127.0.0.1:3412"}}};
  auto scores = client.subscribe(Subscribe{.topic = "scores/#", .initial = false});
  client.call(Publish{.topic = "scores/final", .data = "We win"});
  const auto message = scores.next();
  std::cout << message.topic << ": " << message.data << '\n';
} catch (const Failure& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
