#pragma once

#include <functional>
#include <list>
#include <map>
#include <random>

#include "test/simulation/sim/sim_network.hpp"
#include "test/simulation/sim/sim_node.hpp"
#include "test/support/sim_coordinator.hpp"

namespace blaster::test {

using namespace std::chrono_literals;

// Whole nodes, with the production core, in one thread and in simulated time. All chance comes from
// the seed, so a run replays.
class SimCluster {
 public:
  explicit SimCluster(std::uint64_t seed = 1);
  ~SimCluster();
  SimCluster(const SimCluster&) = delete;
  SimCluster& operator=(const SimCluster&) = delete;

  // Starts a node from the text of a properties file. It dials the neighbours that have an address.
  SimNode& add(const std::string& name, std::string properties = {}, Names users = {});
  SimNode* find(const std::string& name);
  SimNode& operator[](const std::string& name) { return *find(name); }
  SimNode& any_node();
  // Of the one replica group, as the first node sees it.
  SimNode& leader();
  // Opens every line, and starts the nodes that are down.
  void mend();

  void run_for(Duration time);
  // Returns false if `limit` passes first.
  bool run_until(const std::function<bool()>& done, Duration limit = 60s);
  // Long enough for links to come up and for ordinary traffic to end.
  void settle() { run_for(2s); }

  Instant now() const { return now_; }
  void after(Duration delay, std::function<void()> action);

  // From 0 to `bound` - 1.
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool chance(std::uint64_t percent) { return below(100) < percent; }
  Duration up_to(Duration most) { return Duration{below(most.count() + 1)}; }

  SimNetwork network;
  SimCoordinator coordinator;
  std::list<SimNode> nodes;
  const bool verbose;  // Nodes' logs are printed while one seed is replayed.

 private:
  bool step(Instant until);

  std::mt19937_64 random_;
  Instant now_{1000s};
  std::multimap<Instant, std::function<void()>> events_;
};

// A <master> rule for one domain. `attributes` are as in XML: "dirtyRead='true' stratum='1'".
std::string master_of(const std::string& domain, const std::string& attributes = {});
// A node's line in a properties file; `waited_for` gives it no address.
std::string clusternode(const std::string& id, const std::string& rules = {});
std::string waited_for(const std::string& id, const std::string& rules = {});
// The lines of nodes that have the same rules, as the members of a group do.
std::string clusternodes(const Names& ids, const std::string& rules);

}  // namespace blaster::test
