#pragma once

#include <vector>

#include "test/bench/load/client.hpp"

namespace blaster::bench {

// The connections of one run, served by one thread.
class Clients {
 public:
  explicit Clients(const Options& options);
  ~Clients();
  Clients(const Clients&) = delete;
  Clients& operator=(const Clients&) = delete;

  // A new connection that the server has accepted and greeted.
  Client& add(std::size_t port) { return add(port, options_.protocol); }
  Client& add(std::size_t port, const std::string& protocol);
  // One that has yet to be greeted. `own` outlives it.
  Client& open(const Options& own) { return open(own, own.port, own.protocol); }

  // Writes what waits, and handles what has come. With `wait`, sleeps until something has.
  void turn(bool wait) { serve(0, wait); }

  // Returns once the server has answered all that the newest connection has sent.
  void settle_newest();

 private:
  Client& open(const Options& own, std::size_t port, const std::string& protocol);
  void serve(std::size_t first, bool wait);  // Writes only for those from `first` on.
  void watch(int operation, std::size_t client);

  const Options& options_;
  Traffic traffic_;
  std::vector<std::unique_ptr<Client>> clients_;
  std::vector<bool> blocked_;  // By client, as `epoll_` has last been told.
  int epoll_;
};

}  // namespace blaster::bench
