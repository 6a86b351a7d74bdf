// MQTT devices while their connections, the link and the nodes fail at random.

#include "test/simulation/mqtt/plant.hpp"

namespace blaster::test {
namespace {

constexpr std::size_t kMessages = 120;

struct StrickenPlant : MqttPlant {
  using MqttPlant::MqttPlant;

  void strike() {
    auto& node = cluster.chance(50) ? hub : site;
    const auto kind = cluster.below(10);
    if (kind < 4) {
      std::next(devices.begin(), cluster.below(devices.size()))->drop_connection();
    } else if (kind == 4) {
      cluster.network.cut(hub, site);
      cluster.after(cluster.up_to(300ms), [this] { cluster.network.heal(); });
    } else if (kind == 5) {
      node.restart_gracefully();
    } else {
      node.kill();
      cluster.after(cluster.up_to(50ms), [&node] { node.start(); });
    }
  }

  // Returns the payloads, once all are acknowledged and have had time to arrive.
  Names publish_through_faults(mqtt::Qos qos) {
    auto& sensor = add("sensor");
    Names sent;
    while (sent.size() < kMessages) {
      for (auto burst = 1 + cluster.below(8); burst > 0; --burst) {
        sensor.publish("PLANT/level", sent.emplace_back(std::to_string(sent.size())), qos);
      }
      cluster.run_for(cluster.up_to(25ms));
      strike();
      cluster.run_for(cluster.up_to(cluster.chance(30) ? 1500ms : 100ms));
    }
    BOOST_TEST_REQUIRE(cluster.run_until([&] { return sensor.idle(); }));
    cluster.run_for(15s);
    for (const auto& device : devices) BOOST_TEST((device.idle() && device.lost_sessions == 0));
    return sent;
  }
};

}  // namespace

BOOST_AUTO_TEST_CASE(qos_2_arrives_once_and_in_order_whatever_fails) {
  for_each_seed(25, [](std::uint64_t seed) {
    StrickenPlant plant{seed};
    const auto& reader = plant.add_reader("reader", seed % 2 == 0 ? "#" : "PLANT/+", 2);
    const auto sent = plant.publish_through_faults(2);
    BOOST_TEST(reader.received == sent, boost::test_tools::per_element());
  });
}

BOOST_AUTO_TEST_CASE(qos_1_arrives_at_least_once_and_in_order_whatever_fails) {
  for_each_seed(15, [](std::uint64_t seed) {
    StrickenPlant plant{seed};
    const auto& reader = plant.add_reader("reader", "PLANT/level", 1);
    const auto sent = plant.publish_through_faults(1);
    BOOST_TEST(first_of_each(reader.received) == sent, boost::test_tools::per_element());
  });
}

BOOST_AUTO_TEST_CASE(a_shared_subscription_at_qos_2_gives_each_message_once_whatever_fails) {
  for_each_seed(25, [](std::uint64_t seed) {
    StrickenPlant plant{seed};
    const auto& one = plant.add_reader("one", "$share/g/PLANT/+", 2);
    const auto& other = plant.add_reader("other", "$share/g/PLANT/+", 2);
    auto sent = plant.publish_through_faults(2);
    auto received = one.received;
    received.insert(received.end(), other.received.begin(), other.received.end());
    std::ranges::sort(sent);
    std::ranges::sort(received);
    BOOST_TEST(received == sent, boost::test_tools::per_element());
  });
}

BOOST_AUTO_TEST_CASE(a_shared_subscription_loses_nothing_whatever_fails) {
  for_each_seed(15, [](std::uint64_t seed) {
    StrickenPlant plant{seed};
    const auto qos = static_cast<mqtt::Qos>(1 + seed % 2);
    const auto& one = plant.add_reader("one", "$share/g/PLANT/+", 1);
    const auto& other = plant.add_reader("other", "$share/g/PLANT/+", qos);
    for (const auto& payload : plant.publish_through_faults(2)) {
      BOOST_TEST((holds(one.received, payload) || holds(other.received, payload)), payload);
    }
  });
}

}  // namespace blaster::test
