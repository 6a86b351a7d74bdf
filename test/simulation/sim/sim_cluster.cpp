#include "test/simulation/sim/sim_cluster.hpp"

#include <cstdlib>

namespace blaster::test {

SimCluster::SimCluster(std::uint64_t seed)
    : network{*this},
      coordinator{seed},
      verbose{std::getenv("BLASTER_SEED") != nullptr},
      random_{seed} {}

SimCluster::~SimCluster() {
  for (auto& node : nodes) node.crash();
}

SimNode& SimCluster::add(const std::string& name, std::string properties, Names users) {
  auto& node = nodes.emplace_back(*this, name, std::move(properties), std::move(users));
  node.start();
  return node;
}

SimNode* SimCluster::find(const std::string& name) {
  for (auto& node : nodes) {
    if (node.name == name) return &node;
  }
  return nullptr;
}

SimNode& SimCluster::any_node() {
  return *std::next(nodes.begin(), static_cast<int>(below(nodes.size())));
}

SimNode& SimCluster::leader() {
  return (*this)[nodes.front().status().groups.value().at(0).leader];
}

void SimCluster::mend() {
  network.heal();
  for (auto& node : nodes) node.start();
}

void SimCluster::after(Duration delay, std::function<void()> action) {
  events_.emplace(now_ + delay, std::move(action));
}

bool SimCluster::step(Instant until) {
  const auto event = events_.empty() ? Instant::max() : events_.begin()->first;
  const auto request = coordinator.next().value_or(Instant::max());
  const auto due = std::min(event, request);
  now_ = std::max(now_, std::min(due, until));
  if (due > until) return false;
  if (request < event) {
    coordinator.run(now_);
    for (auto& node : nodes) node.watch_timers();
  } else {
    events_.extract(events_.begin()).mapped()();
  }
  return true;
}

void SimCluster::run_for(Duration time) {
  for (const auto until = now_ + time; step(until);) {
  }
}

bool SimCluster::run_until(const std::function<bool()>& done, Duration limit) {
  for (const auto until = now_ + limit; !done();) {
    if (!step(until)) return done();
  }
  return true;
}

std::string master_of(const std::string& domain, const std::string& attributes) {
  return "<master " + attributes + "><key queryType='DOMAIN' domain='" + domain + "'/></master>";
}

std::string waited_for(const std::string& id, const std::string& rules) {
  return "cluster.node[" + id + "]=<clusternode id='" + id + "'>" + rules + "</clusternode>\n";
}

// The simulated network goes by names, so the port only has to differ from node to node.
std::string clusternode(const std::string& id, const std::string& rules) {
  const auto port = std::to_string(10'000 + stable_hash(id) % 50'000);
  return waited_for(id, "<connect><qos><address type='WEBSOCKET'>ws://127.0.0.1:" + port +
                            "</address></qos></connect>" + rules);
}

std::string clusternodes(const Names& ids, const std::string& rules) {
  std::string lines;
  for (const auto& id : ids) lines += clusternode(id, rules);
  return lines;
}

}  // namespace blaster::test
