#include <boost/test/unit_test.hpp>

#include "broker/gateway/mqtt/messages.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "test/simulation/mqtt/sim_device.hpp"

namespace blaster::test {
namespace {

constexpr std::size_t kMessages = 120;

// A hub that is the master of PLANT, and a site that reaches it and may read dirty.
struct MqttPlant {
  explicit MqttPlant(std::uint64_t seed) : cluster{seed} { cluster.settle(); }

  SimDevice& add(std::string id) {
    return devices.emplace_back(cluster, cluster.chance(50) ? hub_port : site_port, std::move(id));
  }

  SimDevice& add_reader(std::string id, const std::string& filter, mqtt::Qos qos) {
    auto& reader = add(std::move(id));
    reader.subscribe(filter, qos);
    BOOST_TEST_REQUIRE(cluster.run_until([&] { return reader.subscribed(); }));
    return reader;
  }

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

  SimCluster cluster;
  const std::string topology =
      clusternode("hub", master_of("PLANT", cluster.chance(50) ? "dirtyRead='true'" : ""));
  SimNode& hub = cluster.add("hub", topology);
  SimNode& site = cluster.add("site", topology);
  SimPort hub_port{cluster, hub};
  SimPort site_port{cluster, site};
  std::list<SimDevice> devices;
};

Names first_of_each(const Names& received) {
  std::set<std::string> seen;
  Names firsts;
  std::ranges::copy_if(received, std::back_inserter(firsts),
                       [&](const std::string& payload) { return seen.insert(payload).second; });
  return firsts;
}

}  // namespace

BOOST_AUTO_TEST_CASE(qos_2_arrives_once_and_in_order_whatever_fails) {
  for (const auto seed : seeds(25)) BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) {
      MqttPlant plant{seed};
      const auto& reader = plant.add_reader("reader", seed % 2 == 0 ? "#" : "PLANT/+", 2);
      const auto sent = plant.publish_through_faults(2);
      BOOST_TEST(reader.received == sent, boost::test_tools::per_element());
    }
}

BOOST_AUTO_TEST_CASE(qos_1_arrives_at_least_once_and_in_order_whatever_fails) {
  for (const auto seed : seeds(15)) BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) {
      MqttPlant plant{seed};
      const auto& reader = plant.add_reader("reader", "PLANT/level", 1);
      const auto sent = plant.publish_through_faults(1);
      BOOST_TEST(first_of_each(reader.received) == sent, boost::test_tools::per_element());
    }
}

BOOST_AUTO_TEST_CASE(dirty_reads_go_on_in_order_after_a_crash_of_a_site_that_is_cut_off) {
  SimCluster cluster{1};
  const auto topology = clusternode("hub", master_of("PLANT", "dirtyRead='true'"));
  auto& hub = cluster.add("hub", topology);
  auto& site = cluster.add("site", topology);
  cluster.settle();
  SimPort port{cluster, site};
  SimDevice reader{cluster, port, "reader"};
  SimDevice sensor{cluster, port, "sensor"};
  reader.subscribe("PLANT/level", 1);
  BOOST_TEST_REQUIRE(cluster.run_until([&] { return reader.subscribed(); }));
  hub.kill();
  cluster.run_for(1s);

  sensor.publish("PLANT/level", "1", 1);
  BOOST_TEST_REQUIRE(cluster.run_until([&] {
    reader.drop_connection();
    return sensor.idle();
  }));
  BOOST_TEST_REQUIRE(reader.received.empty());
  site.kill();
  site.start();
  sensor.publish("PLANT/level", "2", 1);
  cluster.run_for(5s);
  BOOST_TEST(first_of_each(reader.received) == (Names{"1", "2"}), boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_session_below_a_restarted_site_is_shown_its_backlog_first) {
  SimCluster cluster{1};
  const auto topology = clusternode("hub", master_of("PLANT", "dirtyRead='true'"));
  auto& hub = cluster.add("hub", topology);
  auto& site = cluster.add("site", topology);
  auto& shed =
      cluster.add("shed", clusternode("site", master_of("PLANT", "stratum='1' dirtyRead='true'")));
  cluster.settle();
  SimPort site_port{cluster, site};
  SimPort shed_port{cluster, shed};
  SimDevice reader{cluster, shed_port, "reader"};
  SimDevice sensor{cluster, site_port, "sensor"};
  reader.subscribe("PLANT/level", 1);
  BOOST_TEST_REQUIRE(cluster.run_until([&] { return reader.subscribed(); }));
  sensor.publish("PLANT/level", "1", 1);
  cluster.run_for(1s);
  hub.kill();
  cluster.network.cut(shed, site);
  cluster.run_for(1s);

  sensor.publish("PLANT/level", "2", 1);
  BOOST_TEST_REQUIRE(cluster.run_until([&] { return sensor.idle(); }));
  site.restart();
  cluster.network.heal();
  cluster.run_for(10s);
  sensor.publish("PLANT/level", "3", 1);
  cluster.run_for(5s);
  BOOST_TEST(first_of_each(reader.received) == (Names{"1", "2", "3"}),
             boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_session_that_was_behind_at_a_crash_is_not_overtaken_by_dirty_reads) {
  SimCluster cluster{1};
  const auto topology = clusternode("hub", master_of("PLANT", "dirtyRead='true'"));
  auto& hub = cluster.add("hub", topology);
  auto& site = cluster.add("site", topology);
  cluster.settle();
  SimPort port{cluster, site};
  SimDevice reader{cluster, port, "reader"};
  SimDevice sensor{cluster, port, "sensor"};
  reader.subscribe("PLANT/level", 1);
  BOOST_TEST_REQUIRE(cluster.run_until([&] { return reader.subscribed(); }));
  site.turn(
      [&] { site.broker().sessions().find("mqtt", "reader")->set_shape({.max_entries = 1}); });

  for (const auto* payload : {"1", "2"}) {
    sensor.publish("PLANT/level", payload, 1);
    BOOST_TEST_REQUIRE(cluster.run_until([&] {
      reader.drop_connection();
      return sensor.idle();
    }));
  }
  hub.kill();
  site.restart();
  sensor.publish("PLANT/level", "3", 1);
  cluster.run_for(5s);
  hub.start();
  cluster.run_for(5s);
  BOOST_TEST(first_of_each(reader.received) == (Names{"1", "2", "3"}),
             boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_will_arrives_once_if_its_node_crashes_while_publishing_it) {
  for (const auto seed : seeds(25)) BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) {
      MqttPlant plant{seed};
      const auto& reader = plant.add_reader("reader", "PLANT/state", 2);
      const auto sessions = [&]() -> Sessions& { return plant.site.broker().sessions(); };
      plant.site.turn([&] {
        auto& session = *sessions().open("test", "sensor", {"joe"}, true)->session;
        session.store();
        mqtt::MessageTranslator translator;
        translator.names = mqtt::TopicNames{Names{"PLANT"}};
        session.set_will(
            translator.to_write({.topic = "PLANT/state", .payload = "gone", .qos = 2}, 0), {});
      });
      plant.cluster.settle();
      if (seed % 2 == 0) {
        plant.hub.crash();
        plant.cluster.after(500ms, [&] { plant.hub.start(); });
      }
      plant.site.turn([&] { sessions().find("test", "sensor")->end({}); });
      plant.cluster.run_for(plant.cluster.up_to(6ms));
      plant.site.restart();
      plant.cluster.run_for(10s);
      BOOST_TEST(reader.received == Names{"gone"}, boost::test_tools::per_element());
      BOOST_TEST(sessions().find("test", "sensor") == nullptr);
    }
}

BOOST_AUTO_TEST_CASE(a_shared_subscription_at_qos_2_gives_each_message_once_whatever_fails) {
  for (const auto seed : seeds(25)) BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) {
      MqttPlant plant{seed};
      const auto& one = plant.add_reader("one", "$share/g/PLANT/+", 2);
      const auto& other = plant.add_reader("other", "$share/g/PLANT/+", 2);
      auto sent = plant.publish_through_faults(2);
      auto received = one.received;
      received.insert(received.end(), other.received.begin(), other.received.end());
      std::ranges::sort(sent);
      std::ranges::sort(received);
      BOOST_TEST(received == sent, boost::test_tools::per_element());
    }
}

BOOST_AUTO_TEST_CASE(a_claim_that_a_restarted_master_cannot_judge_yet_loses_nothing) {
  for (const auto seed : seeds(10)) BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) {
      SimCluster cluster{seed};
      const auto settings = clusternode("hub", master_of("PLANT")) +
                            "security/read[ann]=PLANT[a]\nsecurity/read[bob]=PLANT[b]\n"
                            "security/read[joe]=*\nsecurity/write[joe]=*\nsecurity/read[site]=*\n";
      auto& hub = cluster.add("hub", settings + waited_for("site"), {"ann", "joe", "site"});
      auto& site = cluster.add("site", settings, {"bob"});
      cluster.settle();
      const auto* member = R"("group":"g","durable":"g")";
      auto& founder = hub.connect("joe");
      BOOST_TEST_REQUIRE(!founder.subscribe("PLANT", "+", member).error);
      founder.close();
      SimPort port{cluster, site, "bob"};
      SimDevice bob{cluster, port, "bob"};
      bob.subscribe("$share/g/PLANT/+", 2);
      BOOST_TEST_REQUIRE(cluster.run_until([&] { return bob.subscribed(); }));

      // The group reads past bob's message, and stores that it has.
      site.kill();
      cluster.run_for(100ms);
      auto& ann = hub.connect("ann");
      BOOST_TEST_REQUIRE(!ann.subscribe("PLANT", "+", member).error);
      for (const auto* topic : {"b", "a"}) {
        hub.connect("joe").call({.op = Op::publish,
                                 .domain = "PLANT",
                                 .topic = topic,
                                 .data = topic,
                                 .persistent = true});
      }
      cluster.run_for(100ms);
      const auto& got = ann.events.at(0);
      BOOST_TEST_REQUIRE(
          !ann.call({.op = Op::ack, .sub = "s", .log = got.log, .seq = got.seq}).error);

      site.start();
      const auto is_claiming = [&] {
        return std::ranges::any_of(site.disk->records, [](const auto& record) {
          return record.first.starts_with("ss") && record.first[10] == 'c';
        });
      };
      BOOST_TEST_REQUIRE(cluster.run_until(is_claiming));
      hub.kill();
      cluster.run_for(cluster.up_to(500ms));
      hub.start();
      cluster.run_for(10s);
      BOOST_TEST(bob.received == Names{"b"}, boost::test_tools::per_element());
    }
}

BOOST_AUTO_TEST_CASE(a_subscription_that_the_node_has_no_room_for_keeps_its_place) {
  for (const auto* filter : {"$share/g/level", "level"}) BOOST_TEST_CONTEXT(filter) {
      SimCluster cluster;
      auto& node = cluster.add("hub");
      SimPort port{cluster, node};
      SimDevice rival{cluster, port, "first"};
      rival.subscribe("other", 1);
      BOOST_TEST_REQUIRE(cluster.run_until([&] { return rival.subscribed(); }));
      SimDevice reader{cluster, port, "reader"};
      SimDevice sensor{cluster, port, "sensor"};
      reader.subscribe(filter, 1);
      BOOST_TEST_REQUIRE(cluster.run_until([&] { return reader.subscribed(); }));
      // The session that is revived first takes the only place.
      node.properties = "limits/subscriptions=1\n";
      node.restart();
      sensor.publish("level", "1", 1);
      cluster.run_for(10s);
      BOOST_TEST(reader.received.empty());
      BOOST_TEST(node.logged("has to wait"));
      BOOST_TEST(!node.reload("limits/subscriptions=2\n"));
      cluster.run_for(5s);
      BOOST_TEST(reader.received == Names{"1"}, boost::test_tools::per_element());
    }
}

BOOST_AUTO_TEST_CASE(a_shared_subscription_loses_nothing_whatever_fails) {
  for (const auto seed : seeds(15)) BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) {
      MqttPlant plant{seed};
      const auto qos = static_cast<mqtt::Qos>(1 + seed % 2);
      const auto& one = plant.add_reader("one", "$share/g/PLANT/+", 1);
      const auto& other = plant.add_reader("other", "$share/g/PLANT/+", qos);
      for (const auto& payload : plant.publish_through_faults(2)) {
        BOOST_TEST((holds(one.received, payload) || holds(other.received, payload)), payload);
      }
    }
}

}  // namespace blaster::test
