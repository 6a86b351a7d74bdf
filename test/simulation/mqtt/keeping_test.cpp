// What must not cost an MQTT subscriber its messages.

#include "test/simulation/mqtt/plant.hpp"

namespace blaster::test {
namespace {

struct HubAndSite : MqttPlant {
  HubAndSite() : MqttPlant{1, false} {}

  static Request for_a_minute(const std::string& data) {
    auto request = publish_request("PLANT", "valve", data);
    request.ttl = 60'000;
    return request;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(keeping, HubAndSite)

BOOST_AUTO_TEST_CASE(expiry_holds_at_a_site_whose_clock_is_ahead) {
  site.step_clock(1h);
  site.restart();
  cluster.settle();
  SimDevice valve{cluster, site_port, "valve"};
  await_subscription(cluster, valve, "PLANT/valve", 1);
  hub.connect().call(for_a_minute("timely"));
  cluster.run_for(1s);

  cluster.network.cut(site, hub);
  hub.connect().call(for_a_minute("late"));
  cluster.run_for(70s);
  hub.connect().call(for_a_minute("fresh"));
  cluster.network.heal();
  cluster.run_for(10s);
  BOOST_TEST(words(valve.received) == "timely fresh");
}

BOOST_AUTO_TEST_CASE(a_step_of_the_clock_expires_nothing_that_is_on_its_way) {
  SimDevice valve{cluster, hub_port, "valve"};
  await_subscription(cluster, valve, "PLANT/valve", 1);
  hub.sync_time = 5s;
  hub.connect().send(for_a_minute("open"));
  cluster.run_for(20ms);
  BOOST_TEST_REQUIRE((hub.status().counters.value().published == 1 && valve.received.empty()));
  hub.step_clock(1h);
  cluster.run_for(20s);
  BOOST_TEST(words(valve.received) == "open");
}

BOOST_AUTO_TEST_CASE(a_shared_subscription_outlasts_a_member_that_disagrees_with_it) {
  SimDevice valve{cluster, site_port, "valve"};
  await_subscription(cluster, valve, "$share/g/PLANT/valve", 1);
  site.kill();
  cluster.run_for(1s);
  auto& rival = hub.connect();
  BOOST_TEST_REQUIRE(!rival.subscribe("PLANT", "valve", R"("group":"g","ordered":true)").error);
  site.start();
  cluster.run_for(5s);
  BOOST_TEST(site.logged("`ordered`"));
  rival.close();
  cluster.run_for(10ms);
  hub.connect().publish("PLANT", "valve", "open");
  cluster.run_for(10s);
  BOOST_TEST(words(valve.received) == "open");
  BOOST_TEST(valve.lost_sessions == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
