// Where messages go, and what links carry.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

RouteStatus route_at(SimNode& node, const std::string& domain) {
  const auto status = node.status();
  for (const auto& route : status.routes.value()) {
    if (route.domain == domain) return route;
  }
  throw std::out_of_range{"no route for " + domain};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(routing)

BOOST_FIXTURE_TEST_CASE(publish_anywhere_subscribe_anywhere_one_copy_each_with_its_route, Chain) {
  std::vector<SimClient*> fans;
  for (auto& node : cluster.nodes) fans.emplace_back(&node.connect())->subscribe("NEWS");
  BOOST_TEST(words(bilbo.connect().publish("NEWS", "t", "1").route.value()) == "bilbo frodo heron");
  frodo.connect().publish("NEWS", "t", "2");
  heron.connect().publish("NEWS", "t", "3");
  cluster.settle();
  for (auto* fan : fans) {
    BOOST_TEST(words(fan->events.at(1).route) == "frodo heron");
    BOOST_TEST(words(fan->take()) == "1 2 3");
  }
}

BOOST_FIXTURE_TEST_CASE(status_names_the_master_beyond_the_next_hop, Chain) {
  const auto route = route_at(bilbo, "NEWS");
  BOOST_TEST(route.master == "heron");
  BOOST_TEST(route.via == "frodo");
  BOOST_TEST(route.stratum == 2);
  BOOST_TEST(route_at(heron, "NEWS").stratum == 0);
}

BOOST_FIXTURE_TEST_CASE(each_node_keeps_the_default_domain_to_itself, Chain) {
  auto& fan = frodo.connect();
  fan.call("subscribe", R"("sub":"everything")");
  heron.connect().publish("", "t", "heron's own");
  frodo.connect().publish("", "t", "own");
  heron.connect().publish("NEWS", "t", "shared");
  cluster.settle();
  BOOST_TEST(words(fan.take()) == "own shared");
}

BOOST_FIXTURE_TEST_CASE(a_link_carries_one_copy_of_what_is_wanted_and_only_that, Chain) {
  const std::string large(10'000, 'x');
  auto& publisher = heron.connect();
  const auto copies_of = [&](const std::string& topic) {
    cluster.settle();
    const auto before = cluster.network.bytes(heron, frodo);
    publisher.publish("NEWS", topic, large);
    cluster.settle();
    return (cluster.network.bytes(heron, frodo) - before) / large.size();
  };
  BOOST_TEST(copies_of("a/b") == 0U);

  std::vector<SimClient*> fans;
  for (int i = 0; i < 50; ++i) {
    auto& fan = (i % 2 == 0 ? frodo : bilbo).connect();
    fans.emplace_back(&fan)->subscribe("NEWS", std::array{"a/b", "a/+", "a/#"}[i % 3]);
  }
  BOOST_TEST(copies_of("a/b") == 1U);
  for (auto* fan : fans) BOOST_TEST(fan->events.size() == 2U);
  BOOST_TEST(copies_of("other") == 0U);

  for (int i = 1; i < 50; ++i) fans[i]->close();
  BOOST_TEST(copies_of("a/c") == 0U);
  fans[0]->call("unsubscribe", R"("sub":"s")");
  BOOST_TEST(copies_of("a/b") == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_subscribed_slave_answers_from_its_cache, Chain) {
  const std::string large(10'000, 'x');
  auto& client = bilbo.connect();
  client.subscribe("NEWS");
  client.publish("NEWS", "t", large);
  cluster.settle();
  const auto before = cluster.network.bytes(frodo, bilbo);
  BOOST_TEST(words(client.get("NEWS", "t")) == large);
  auto& second = bilbo.connect();
  second.subscribe("NEWS");
  BOOST_TEST(words(second.take()) == large);
  BOOST_TEST(cluster.network.bytes(frodo, bilbo) - before < 100U);
}

BOOST_FIXTURE_TEST_CASE(one_clients_filter_does_not_narrow_anothers_subscription, Chain) {
  auto& narrow = frodo.connect();
  auto& wide = frodo.connect();
  narrow.subscribe("NEWS", "t", R"("xpath":"//urgent")");
  wide.subscribe("NEWS", "t");
  auto& publisher = heron.connect();
  publisher.call("publish", R"("domain":"NEWS","topic":"t","data":"1","meta":"<calm/>")");
  publisher.call("publish", R"("domain":"NEWS","topic":"t","data":"2","meta":"<urgent/>")");
  cluster.settle();
  BOOST_TEST(words(narrow.take()) == "2");
  BOOST_TEST(words(wide.take()) == "1 2");
}

BOOST_FIXTURE_TEST_CASE(a_get_of_all_domains_pages_through_every_master_once, Chain) {
  auto& client = bilbo.connect();
  client.subscribe("NEWS");
  for (const auto* domain : {"", "NEWS", "OWN", "RADAR"}) {
    for (const auto* topic : {"a", "b"}) client.publish(domain, topic, domain + std::string{topic});
  }
  BOOST_TEST(all_pages(client, R"("limit":3)") == "a b NEWSa NEWSb OWNa OWNb RADARa RADARb");
}

BOOST_AUTO_TEST_CASE(rules_on_topic_key_and_content_outrank_a_more_distant_domain_rule) {
  SimCluster cluster;
  const std::string by_content =
      "<master><key queryType='EXACT' oid='special'/><key queryType='XPATH'>//stock</key>"
      "<filter type='GnuRegexFilter'>.*secret.*</filter></master>";
  cluster.add("hub");
  cluster.add("vault");
  auto& edge = cluster.add(
      "edge", clusternode("hub", master_of("*", "stratum='1'")) + clusternode("vault", by_content));
  cluster.settle();
  auto& client = edge.connect();
  client.subscribe("D");
  const auto master_for = [&](const std::string& fields) {
    return client.call("publish", R"("domain":"D",)" + fields).route.value().back();
  };
  BOOST_TEST(master_for(R"("topic":"plain","data":"1")") == "hub");
  BOOST_TEST(master_for(R"("topic":"special","data":"2")") == "vault");
  BOOST_TEST(master_for(R"("topic":"keyed","data":"3","meta":"<stock/>")") == "vault");
  BOOST_TEST(master_for(R"("topic":"told","data":"secret")") == "vault");
  BOOST_TEST(words(client.take()) == "1 2 3 secret");
  BOOST_TEST(words(edge.connect().get("D")) == "3 1 2 secret");
  BOOST_TEST(client.call("erase", R"("domain":"D","topic":"keyed")").erased.value() == 1);
}

BOOST_AUTO_TEST_CASE(a_group_is_refused_topics_that_several_masters_share) {
  SimCluster cluster;
  const auto to_hub = clusternode("hub", master_of("*", "stratum='1'"));
  const auto special = clusternode("vault", "<master><key queryType='EXACT' oid='s/1'/></master>");
  cluster.add("hub");
  cluster.add("vault");
  auto& edge = cluster.add("edge", to_hub + special);
  auto& below = cluster.add("below", clusternode("edge", master_of("*", "stratum='2'")));
  cluster.settle();
  int names = 0;
  for (auto* node : {&edge, &below}) {
    const auto heard = [&](const std::string& topic) {
      auto& fan = node->connect("joe");
      const auto reply = fan.subscribe(
          "D", topic, field("group", std::to_string(++names)) + R"(,"initial":false)");
      if (reply.error) return outcome(reply);
      for (const auto* name : {"s/1", "t/1"}) edge.connect().publish("D", name, name);
      cluster.settle();
      return words(fan.take());
    };
    BOOST_TEST(heard("") == "conflict");
    BOOST_TEST(heard("s/#") == "conflict");
    BOOST_TEST(heard("s/1") == "s/1");
    BOOST_TEST(heard("t/#") == "t/1");
  }

  BOOST_TEST(!edge.reload(to_hub));
  auto& member = below.connect("joe");
  BOOST_TEST(outcome(member.subscribe("E", "", field("group", "g"))) == "ok");
  BOOST_TEST(!edge.reload(to_hub + special));
  cluster.settle();
  BOOST_TEST(words(member.take()) == "error:conflict");
}

BOOST_AUTO_TEST_CASE(a_slaves_own_rule_of_a_higher_stratum_never_keeps_a_message) {
  Chain chain{"", waited_for("frodo", master_of("NEWS", "stratum='2'"))};
  chain.cut_frodo_off();
  BOOST_TEST(chain.frodo.connect().publish("NEWS", "t", "x").state.value() == "queued");
  chain.heal();
  BOOST_TEST(words(chain.heron.connect().get("NEWS")) == "x");
}

BOOST_AUTO_TEST_CASE(a_triangle_delivers_once_in_any_start_order_and_then_falls_quiet) {
  Names order{"a", "b", "c"};
  const auto file = clusternode("a", master_of("A")) + clusternode("b", master_of("B")) +
                    clusternode("c", master_of("C"));
  do {
    SimCluster cluster;
    std::vector<SimClient*> fans;
    for (const auto& name : order) {
      fans.emplace_back(&cluster.add(name, file).connect())->call("subscribe", R"("sub":"s")");
      cluster.settle();
    }
    for (const auto* domain : {"A", "B", "C"}) fans[0]->publish(domain, "t", domain);
    cluster.settle();
    for (auto* fan : fans) {
      auto got = fan->take();
      std::sort(got.begin(), got.end());
      BOOST_TEST(words(got) == "A B C");
    }
    const auto before = cluster.network.bytes(cluster["a"], cluster["b"]);
    cluster.run_for(10s);
    BOOST_TEST(cluster.network.bytes(cluster["a"], cluster["b"]) - before < 120U);  // Heartbeats.
  } while (std::next_permutation(order.begin(), order.end()));
}

BOOST_AUTO_TEST_CASE(a_route_that_only_circles_is_refused_naming_its_nodes) {
  SimCluster cluster;
  auto& a = cluster.add("a", clusternode("b", master_of("D")));
  auto& b = cluster.add("b", clusternode("c", master_of("D")));
  cluster.add("c", clusternode("a", master_of("D")));
  cluster.settle();
  auto& client = a.connect();
  auto& rival = b.connect();
  const auto at_the_same_time = rival.send("subscribe", R"("sub":"s","domain":"D")");
  BOOST_TEST(mentions(client.subscribe("D"), "a > b > c > a"));
  BOOST_TEST(mentions(client.publish("D", "t", "x"), "a > b > c > a"));
  BOOST_TEST(mentions(client.call("get", R"("domain":"D")"), "a > b > c > a"));
  BOOST_TEST(mentions(rival.wait_for(at_the_same_time), "b > c > a > b"));
  BOOST_TEST(route_at(a, "D").problem.value().find("loop") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(an_edge_that_dials_in_can_be_a_master) {
  SimCluster cluster;
  auto& hub = cluster.add("hub", waited_for("edge", master_of("SITE")));
  auto& client = hub.connect();
  client.subscribe("SITE");
  BOOST_TEST(client.publish("SITE", "t", "early").state.value() == "queued");
  cluster.add("edge", clusternode("hub") + waited_for("edge", master_of("SITE")));
  cluster.settle();
  BOOST_TEST(words(client.publish("SITE", "t", "late").route.value()) == "hub edge");
  BOOST_TEST(words(client.take()) == "early late");
}

BOOST_AUTO_TEST_CASE(a_second_path_takes_over_when_the_first_fails_beyond_the_next_hop) {
  SimCluster cluster;
  const auto to_hub = clusternode("hub", master_of("D"));
  auto& hub = cluster.add("hub", to_hub);
  cluster.add("left", to_hub);
  cluster.add("right", to_hub);
  auto& edge = cluster.add("edge", clusternode("left", master_of("D", "stratum='1'")) +
                                       clusternode("right", master_of("D", "stratum='1'")));
  cluster.settle();
  auto& client = edge.connect();
  client.subscribe("D");
  const auto first = client.publish("D", "t", "1").route.value().at(1);
  for (int number = 2; number <= 500; ++number) {
    client.send(publish_request("D", "t", std::to_string(number)));
    cluster.run_for(100us);
    if (number == 250) cluster.network.cut(cluster[first], hub);
  }
  cluster.settle();
  BOOST_TEST(client.publish("D", "t", "501").route.value().at(1) != first);
  BOOST_TEST(words(client.take()) == counting(1, 501));
}

BOOST_FIXTURE_TEST_CASE(a_reload_changes_the_path_under_clients_and_a_backlog, Chain) {
  auto& client = bilbo.connect();
  client.subscribe("NEWS");
  client.publish("NEWS", "t", "1");
  frodo.kill();
  publish_numbers(client, "NEWS", "t", 2, 10);
  BOOST_TEST(!bilbo.reload(clusternode("heron", rules(0))));
  publish_numbers(client, "NEWS", "t", 11, 20);
  cluster.settle();
  BOOST_TEST(words(client.take()) == counting(1, 20));
}

BOOST_FIXTURE_TEST_CASE(a_reload_of_an_unchanged_file_changes_nothing, Chain) {
  auto& client = bilbo.connect();
  client.subscribe("NEWS");
  const auto pending = client.send(publish_request("NEWS", "t", "1"));
  cluster.run_for(2ms);
  for (auto& node : cluster.nodes) BOOST_TEST(!node.reload(node.properties));
  BOOST_TEST(client.wait_for(pending).state.value() == "committed");
  cluster.settle();
  BOOST_TEST(words(client.take()) == "1");
  BOOST_TEST(!bilbo.logged("is down"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
