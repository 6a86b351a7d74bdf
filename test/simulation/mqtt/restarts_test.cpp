// MQTT sessions whose node, or its master, ends at the worst moment.

#include "broker/gateway/mqtt/messages.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "test/simulation/mqtt/plant.hpp"

namespace blaster::test {
namespace {

// A sensor at the site, with dirty reads.
struct DirtySite : MqttPlant {
  DirtySite() : MqttPlant{1, true} {}

  SimDevice& reader_at(SimPort& port) {
    auto& reader = devices.emplace_back(cluster, port, "reader");
    await_subscription(cluster, reader, "PLANT/level", 1);
    return reader;
  }
  void publish(const std::string& payload) { sensor.publish("PLANT/level", payload, 1); }
  // The site takes it, and the reader has no connection to get it on.
  void publish_behind(SimDevice& reader, const std::string& payload) {
    publish(payload);
    BOOST_TEST_REQUIRE(cluster.run_until([&] {
      reader.drop_connection();
      return sensor.idle();
    }));
  }

  SimDevice sensor{cluster, site_port, "sensor"};
};

}  // namespace

BOOST_AUTO_TEST_SUITE(restarts)

BOOST_FIXTURE_TEST_CASE(dirty_reads_go_on_in_order_after_a_crash_of_a_site_that_is_cut_off,
                        DirtySite) {
  auto& reader = reader_at(site_port);
  hub.kill();
  cluster.run_for(1s);

  publish_behind(reader, "1");
  BOOST_TEST_REQUIRE(reader.received.empty());
  site.restart();
  publish("2");
  cluster.run_for(5s);
  BOOST_TEST(words(first_of_each(reader.received)) == "1 2");
}

BOOST_FIXTURE_TEST_CASE(a_session_below_a_restarted_site_is_shown_its_backlog_first, DirtySite) {
  auto& shed =
      cluster.add("shed", clusternode("site", master_of("PLANT", "stratum='1' dirtyRead='true'")));
  cluster.settle();
  SimPort shed_port{cluster, shed};
  const auto& reader = reader_at(shed_port);
  publish("1");
  cluster.run_for(1s);
  hub.kill();
  cluster.network.cut(shed, site);
  cluster.run_for(1s);

  publish("2");
  BOOST_TEST_REQUIRE(cluster.run_until([&] { return sensor.idle(); }));
  site.restart();
  cluster.network.heal();
  cluster.run_for(10s);
  publish("3");
  cluster.run_for(5s);
  BOOST_TEST(words(first_of_each(reader.received)) == "1 2 3");
}

BOOST_FIXTURE_TEST_CASE(a_session_that_was_behind_at_a_crash_is_not_overtaken_by_dirty_reads,
                        DirtySite) {
  auto& reader = reader_at(site_port);
  site.turn(
      [&] { site.broker().sessions().find("mqtt", "reader")->set_shape({.max_entries = 1}); });

  for (const auto* payload : {"1", "2"}) publish_behind(reader, payload);
  hub.kill();
  site.restart();
  publish("3");
  cluster.run_for(5s);
  hub.start();
  cluster.run_for(5s);
  BOOST_TEST(words(first_of_each(reader.received)) == "1 2 3");
}

BOOST_AUTO_TEST_CASE(a_will_arrives_once_if_its_node_crashes_while_publishing_it) {
  for_each_seed(25, [](std::uint64_t seed) {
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
  });
}

BOOST_AUTO_TEST_CASE(a_claim_that_a_restarted_master_cannot_judge_yet_loses_nothing) {
  for_each_seed(10, [](std::uint64_t seed) {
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
    await_subscription(cluster, bob, "$share/g/PLANT/+", 2);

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
    BOOST_TEST_REQUIRE(!ann.call(ack_for(ann.events.at(0))).error);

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
  });
}

BOOST_AUTO_TEST_CASE(a_subscription_that_the_node_has_no_room_for_keeps_its_place) {
  for (const auto* filter : {"$share/g/level", "level"}) {
    BOOST_TEST_INFO_SCOPE(filter);
    SimCluster cluster;
    auto& node = cluster.add("hub");
    SimPort port{cluster, node};
    SimDevice rival{cluster, port, "first"};
    await_subscription(cluster, rival, "other", 1);
    SimDevice reader{cluster, port, "reader"};
    SimDevice sensor{cluster, port, "sensor"};
    await_subscription(cluster, reader, filter, 1);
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

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
