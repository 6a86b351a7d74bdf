#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "broker/net/buffers.hpp"

namespace blaster {

class Connection;

// Input that has been read from sockets, and not yet handed to its connections. Short inputs wait
// for each other, since the kernel and the core are both faster when they do not take turns.
//
// Invariant: it is empty whenever timers run, and so whenever a connection is destroyed.
class Arrivals {
 public:
  // Reads from the connection's socket once. Returns what TcpSocket::read does.
  std::optional<std::size_t> read(Connection& connection);
  void deliver();

 private:
  static constexpr std::size_t kWaitingBytes = 16 * kKiB;

  std::vector<char> bytes_ = std::vector<char>(kWaitingBytes + Buffers::kReadBytes);
  std::size_t size_ = 0;  // Below kWaitingBytes between calls.
  std::vector<std::pair<Connection*, std::string_view>> waiting_;
};

}  // namespace blaster
