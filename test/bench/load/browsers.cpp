// A crowd that arrives all at once, each with a token of its own, and follows one stream.

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <fstream>

#include "test/bench/load/clients.hpp"
#include "test/bench/load/workloads.hpp"

namespace blaster::bench {
namespace {

constexpr std::uint64_t kUpdates = 11;

double millis_taken_by(auto work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}
      .count();
}

// One after another, since asking the kernel about all at once would take most of the time.
void await_each(const std::vector<Client*>& crowd, auto done) {
  constexpr int kPatienceMillis = 20'000;
  for (auto* client : crowd) {
    for (client->receive(); !done(*client); client->receive()) {
      pollfd polled{.fd = client->descriptor(), .events = POLLIN};
      if (::poll(&polled, 1, kPatienceMillis) <= 0) throw std::runtime_error{"an answer is lost"};
    }
  }
}

}  // namespace

void run_browsers(const Options& options) {
  std::deque<Options> logins(options.subscribers + 1, options);  // The publisher's comes first.
  if (std::ifstream tokens{options.tokens}) {
    for (auto& login : logins) std::getline(tokens, login.token);
  }
  Clients clients{options};
  auto& publisher = clients.open(logins.front());
  clients.settle_newest();

  std::vector<Client*> crowd;
  const auto joining = millis_taken_by([&] {
    while (crowd.size() < options.subscribers) {
      auto& client = *crowd.emplace_back(&clients.open(logins[crowd.size() + 1]));
      client.subscribe(kName, true);
      client.ping();
      client.flush();
    }
    await_each(crowd, [](const Client& client) { return client.awaited() == 0; });
  });

  std::vector<double> updates;
  for (std::uint64_t number = 0; number < kUpdates; ++number) {
    updates.push_back(millis_taken_by([&] {
      publisher.publish(number);
      publisher.flush();
      await_each(crowd, [&](const Client& client) { return client.received() > number; });
    }));
  }
  std::ranges::sort(updates);
  std::printf(R"({"s to join":%f,"ms to update":%f,"ms at worst":%f})"
              "\n",
              joining / 1000, updates[updates.size() / 2], updates.back());
}

}  // namespace blaster::bench
