#pragma once

#include "test/simulation/mqtt/sim_device.hpp"
#include "test/simulation/sim/stories.hpp"

namespace blaster::test {

inline void await_subscription(SimCluster& cluster, SimDevice& device, std::string_view filter,
                               mqtt::Qos qos) {
  device.subscribe(filter, qos);
  BOOST_TEST_REQUIRE(cluster.run_until([&] { return device.subscribed(); }));
}

// QoS 1 may repeat.
inline Names first_of_each(const Names& received) {
  std::set<std::string> seen;
  Names firsts;
  std::ranges::copy_if(received, std::back_inserter(firsts),
                       [&](const std::string& payload) { return seen.insert(payload).second; });
  return firsts;
}

// A hub that is the master of PLANT, a site that reaches it, and devices at either.
struct MqttPlant {
  MqttPlant(std::uint64_t seed, bool dirty_read)
      : cluster{seed},
        topology{clusternode("hub", master_of("PLANT", dirty_read ? "dirtyRead='true'" : ""))} {
    cluster.settle();
  }
  // Half of the seeds have dirty reads, whether they are odd or even.
  explicit MqttPlant(std::uint64_t seed) : MqttPlant{seed, seed % 4 < 2} {}

  SimDevice& add(std::string id) {
    return devices.emplace_back(cluster, cluster.chance(50) ? hub_port : site_port, std::move(id));
  }

  SimDevice& add_reader(std::string id, const std::string& filter, mqtt::Qos qos) {
    auto& reader = add(std::move(id));
    await_subscription(cluster, reader, filter, qos);
    return reader;
  }

  SimCluster cluster;
  const std::string topology;
  SimNode& hub = cluster.add("hub", topology);
  SimNode& site = cluster.add("site", topology);
  SimPort hub_port{cluster, hub};
  SimPort site_port{cluster, site};
  std::list<SimDevice> devices;
};

}  // namespace blaster::test
