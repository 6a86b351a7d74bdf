// Sites that work alone, and a hub that has no line for each.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

struct MirroringSite {
  static std::string settings(const std::string& mirror) {
    return clusternode("hub", master_of("charts/*")) + "cluster/mirror=" + mirror + "\n";
  }
  explicit MirroringSite(std::uint64_t seed = 1) : cluster{seed} {
    cluster.settle();
    for (const auto* topic : {"a", "b", "c"}) office.publish("charts/north", topic, topic);
    cluster.settle();
  }
  void restart_alone() {
    cluster.network.cut(ship, hub);
    ship.restart();
  }
  void heal() {
    cluster.network.heal();
    cluster.settle();
  }
  void do_anything(int step) {
    const auto topic = R"("domain":"charts/north","topic":"t)" + std::to_string(cluster.below(12));
    const auto data = std::to_string(step) + std::string(cluster.chance(15) ? 9000 : 9, '.');
    const std::string persistent = cluster.chance(80) ? "true" : "false";
    auto& client = (cluster.chance(80) ? hub : ship).connect();
    cluster.chance(20) ? client.tell("erase", topic + '"')
                       : client.tell("publish", topic + R"(","data":")" + data +
                                                    R"(","persistent":)" + persistent);
    cluster.run_for(cluster.up_to(400ms));
    if (cluster.chance(5)) cluster.network.cut(ship, hub);
    if (cluster.chance(20)) cluster.network.heal();
    if (cluster.chance(3)) hub.restart();
    if (cluster.chance(5)) {
      ship.crash();
      ship.start();
    }
  }
  std::string values() { return words(ship.connect().get("charts/north")); }

  SimCluster cluster;
  SimNode& hub = cluster.add("hub", clusternode("hub", master_of("charts/*")));
  SimNode& ship = cluster.add("ship", settings("charts/north"));
  SimClient& office = hub.connect("joe");
};

struct Fleet {
  static constexpr auto kRights =
      "security/nodes=ship-*\nsecurity/admins=boss\nsecurity/read[boss]=*\n"
      "security/write[ship-*]=ships/%u\nsecurity/read[ship-*]=ships/%u\n";
  static std::string rules() { return master_of("ships/*", "dirtyRead='true'"); }

  Fleet() { cluster.settle(); }
  LinkStatus site(const std::string& name) {
    const auto links = hub.connect("boss").call("status").links.value();
    const auto found = std::ranges::find(links, name, &LinkStatus::node);
    return found == links.end() ? LinkStatus{} : *found;
  }

  SimCluster cluster;
  SimNode& hub =
      cluster.add("hub", clusternode("hub", rules()) + kRights, {"boss", "ship-1", "ship-2"});
  SimNode& one = cluster.add("ship-1", clusternode("hub", rules()));
  SimNode& two = cluster.add("ship-2", clusternode("hub", rules()));
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(stored_mirrors, MirroringSite)

BOOST_AUTO_TEST_CASE(values_that_nobody_subscribed_to_are_served_as_stale_after_a_restart_alone) {
  BOOST_TEST(!ship.connect().call("get", R"("domain":"charts/north")").stale.has_value());
  restart_alone();
  auto& crew = ship.connect();
  for (const auto* fields : {R"("domain":"charts/north")", R"("topic":"#")"}) {
    const auto reply = crew.call("get", fields);
    BOOST_TEST(reply.messages.value().size() == 3U);
    BOOST_TEST(reply.stale.value_or(false));
  }
  crew.subscribe("charts/north", "b");
  crew.subscribe("charts/north", "", R"("sub":"query","xpath":"//key[@oid='c']")");
  cluster.settle();
  BOOST_TEST(std::ranges::count(crew.events, true, &Event::stale) == 2);
  BOOST_TEST(words(crew.take()) == "b c");

  office.publish("charts/north", "b", "b2");
  heal();
  BOOST_TEST(!crew.events.at(0).stale);
  BOOST_TEST(words(crew.take()) == "b2");
}

BOOST_AUTO_TEST_CASE(only_each_topics_last_change_crosses_when_the_hub_is_back) {
  office.publish("charts/north", "large", std::string(100'000, 'x'));
  cluster.settle();
  restart_alone();
  publish_numbers(office, "charts/north", "a", 1, 3000);
  office.call("erase", R"("domain":"charts/north","topic":"b")");
  const auto before = cluster.network.bytes(hub, ship);
  heal();
  auto& crew = ship.connect();
  crew.subscribe("charts/north");
  cluster.settle();
  BOOST_TEST(crew.events.size() == 3U);
  BOOST_TEST(cluster.network.bytes(hub, ship) - before < 1000U);
  restart_alone();
  BOOST_TEST(values().starts_with("3000 c xxx"));
}

BOOST_AUTO_TEST_CASE(a_first_copy_is_completed_over_a_line_that_keeps_breaking) {
  cluster.network.cut(ship, hub);
  ship.wipe();
  ship.start();
  for (int topic = 0; topic < 97; ++topic) {
    office.publish("charts/north", std::to_string(topic), std::string(1000, 'x'));
  }
  cluster.network.line(ship, hub).bytes_per_second = 10'000;
  for (int breaks = 0; breaks < 12; ++breaks) {
    heal();
    cluster.network.cut(ship, hub);
  }
  restart_alone();
  BOOST_TEST(ship.connect().get("charts/north").size() == 101U);  // And "(stale)".
}

BOOST_AUTO_TEST_CASE(requests_do_not_cross_for_a_copy) {
  const auto before = cluster.network.bytes(hub, ship);
  const auto request = R"("domain":"charts/north","topic":"a","data":")" + std::string(900, 'x');
  BOOST_TEST(outcome(office.call("request", request + '"')) != "timeout");
  BOOST_TEST(cluster.network.bytes(hub, ship) - before < 100U);
}

BOOST_AUTO_TEST_CASE(a_value_past_its_ttl_is_not_served) {
  office.call("publish", R"("domain":"charts/north","topic":"gale","data":"9","ttl":60000)");
  cluster.settle();
  restart_alone();
  BOOST_TEST(values() == "a b c 9 (stale)");
  cluster.run_for(1min);
  BOOST_TEST(values() == "a b c (stale)");
}

BOOST_AUTO_TEST_CASE(the_copy_follows_a_hub_that_has_lost_or_rolled_back_its_store) {
  const auto earlier = hub.snapshot();
  office.publish("charts/north", "d", "d");
  cluster.settle();
  hub.roll_back(earlier);
  hub.connect().publish("charts/north", "e", "e");
  cluster.run_for(5s);
  restart_alone();
  BOOST_TEST(values() == "a b c e (stale)");

  hub.wipe();
  hub.start();
  hub.connect().publish("charts/north", "f", "f");
  heal();
  restart_alone();
  BOOST_TEST(values() == "f (stale)");
}

BOOST_AUTO_TEST_CASE(the_copy_on_disk_ends_as_the_masters_values_whatever_fails) {
  for_each_seed(40, [](std::uint64_t seed) {
    MirroringSite site{seed};
    site.cluster.network.line(site.ship, site.hub).bytes_per_second = 2000 << (seed % 8);
    for (int step = 0; step < 150; ++step) site.do_anything(step);
    site.cluster.network.heal();
    site.cluster.run_for(5min);
    const auto wanted = words(site.hub.connect().get("charts/north"));
    BOOST_TEST(site.values() == wanted);
    site.restart_alone();
    BOOST_TEST(site.values() == wanted + " (stale)");
  });
}

BOOST_AUTO_TEST_CASE(a_reload_starts_and_drops_copies) {
  office.publish("charts/south", "s", "s");
  BOOST_TEST(!ship.reload(settings("charts/s*")));
  cluster.settle();
  ship.properties = settings("charts/*");
  restart_alone();
  BOOST_TEST(words(ship.connect().get("charts/south")) == "s (stale)");
  BOOST_TEST(values() == "unavailable");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(fleets, Fleet)

BOOST_AUTO_TEST_CASE(one_rule_and_one_right_serve_every_ship_and_keep_them_apart) {
  auto &boss = hub.connect("boss"), &crew = one.connect();
  boss.call("subscribe", R"("sub":"s")");
  crew.call("subscribe", R"("sub":"s")");
  BOOST_TEST(outcome(crew.publish("ships/ship-1", "position", "here")) == "ok");
  BOOST_TEST(outcome(two.connect().publish("ships/ship-2", "position", "there")) == "ok");
  BOOST_TEST(outcome(two.connect().publish("ships/ship-1", "position", "false")) == "forbidden");
  BOOST_TEST(words(crew.publish("galley", "menu", "fish").route.value()) == "ship-1");
  cluster.settle();
  BOOST_TEST(words(boss.take()) == "here there");
  BOOST_TEST(crew.events.at(0).dirty);
  BOOST_TEST(words(crew.take()) == "here fish");
}

BOOST_AUTO_TEST_CASE(the_longest_pattern_decides_and_a_name_beats_it) {
  auto& shore =
      cluster.add("shore", clusternode("shore", master_of("*/log") + master_of("x/log/1")));
  auto& other = cluster.add("other", clusternode("other", master_of("x/l*")));
  auto& site = cluster.add("site", clusternode("shore", master_of("*/log") + master_of("x/log/1")) +
                                       clusternode("other", master_of("x/*")));
  cluster.settle();
  auto& client = site.connect();
  client.call("subscribe", R"("sub":"s")");
  for (const auto& [domain, master] : {std::pair{"x/log", &shore},
                                       {"x/log/1", &shore},
                                       {"x/log/2", &other},
                                       {"y/log", &shore},
                                       {"x", &site}}) {
    BOOST_TEST(client.publish(domain, "t", domain).route.value().back() == master->name);
    cluster.settle();
    BOOST_TEST(words(client.take()) == domain);
  }
  BOOST_TEST(client.call("get").messages->size() == 5U);
}

BOOST_AUTO_TEST_CASE(the_hub_remembers_its_sites_and_their_backlogs_across_a_restart) {
  cluster.network.line(one, hub).bytes_per_second = 1200;
  auto& crew = one.connect();
  for (int count = 0; count < 200; ++count) {
    crew.send(publish_request("ships/ship-1", "log", std::string(500, 'x')));
  }
  cluster.run_for(20s);
  const auto cut_at = hub.loop().wall_millis();
  cluster.network.cut(one, hub);
  cluster.run_for(1min);
  hub.restart();
  cluster.settle();

  BOOST_TEST(site("ship-2").state == "up");
  const auto away = site("ship-1");
  BOOST_TEST(away.state == "down");
  BOOST_TEST(std::abs(away.since.value() - cut_at) < 3000);
  BOOST_TEST((away.backlog.value() > 140 && away.backlog.value() < 180));
  BOOST_TEST(away.backlog_bytes.value() >= away.backlog.value() * 500);
  BOOST_TEST(away.backlog_oldest.value() > 14'000);

  cluster.network.heal();
  cluster.run_for(2min);
  BOOST_TEST(site("ship-1").backlog.value() == 0);
  BOOST_TEST(site("ship-1").since.value() > cut_at + 60'000);
}

BOOST_AUTO_TEST_CASE(a_site_that_an_admin_has_struck_off_stays_forgotten) {
  two.stop();
  cluster.settle();
  hub.connect("boss").call("delete",
                           R"("queue":"__sys__outbox","domain":"__node/ship-2","force":true)");
  hub.restart();
  BOOST_TEST(site("ship-2").node.empty());
  BOOST_TEST(site("ship-1").node == "ship-1");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
