#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "broker/base/loop.hpp"

namespace blaster::test {

class SimCluster;
class SimNode;

// Connections between simulated nodes, which behave as TCP's do: bytes arrive in order, in pieces
// of any size, or stop arriving.
class SimNetwork {
 public:
  // What lies between two nodes, both ways.
  struct Line {
    Duration delay = Millis{1};
    Duration jitter = Duration{500};
    std::uint64_t bytes_per_second = 0;  // 0: no limit.
    enum class State { open, cut, silent } state = State::open;
  };

  explicit SimNetwork(SimCluster& cluster);
  ~SimNetwork();
  SimNetwork(const SimNetwork&) = delete;
  SimNetwork& operator=(const SimNetwork&) = delete;

  Line& line(const SimNode& a, const SimNode& b);
  // Closes their connections, losing what is on its way, and refuses new ones.
  void cut(const SimNode& a, const SimNode& b);
  // Lets nothing through, and tells neither. Connections that it meets stay dead after heal().
  void silence(const SimNode& a, const SimNode& b);
  // Only `a` learns that its connections to `b` are dead, as when its address changes.
  void forget(const SimNode& a, const SimNode& b);
  void heal();
  std::uint64_t bytes(const SimNode& from, const SimNode& to);

  // For SimNode.
  void start_dialling(SimNode& node);
  void drop_ends(const SimNode& node, bool closes);

 private:
  class End;
  using Pair = std::pair<std::string, std::string>;

  void dial(SimNode& node, SimNode& other);
  std::vector<std::shared_ptr<End>> ends_of(const SimNode& node, const SimNode* other);

  SimCluster& cluster_;
  std::map<Pair, Line> lines_;
  std::map<Pair, std::uint64_t> bytes_;
  std::list<std::shared_ptr<End>> ends_;
};

}  // namespace blaster::test
