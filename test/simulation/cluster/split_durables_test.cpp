// Durable subscriptions in a domain that rules on content share among masters.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

// below > edge > hub, or vault for messages with <stock/>.
struct Split {
  Split() { cluster.settle(); }

  // Data that starts with a "v" is for the vault.
  void publish(const Names& payloads) {
    for (const auto& data : payloads) {
      publisher.call("publish", R"("domain":"D","topic":"t","persistent":true,)" +
                                    field("data", data) + ',' +
                                    field("meta", data[0] == 'v' ? "<stock/>" : "<other/>"));
    }
    cluster.settle();
  }

  SimClient& subscribe(SimNode& node, const std::string& fields = R"("initial":false)") {
    auto& fan = node.connect("ann");
    BOOST_TEST(outcome(fan.subscribe("D", "", R"("durable":"d",)" + fields)) == "ok");
    return fan;
  }

  // Acknowledges what has come. Masters have no order among them, so it is sorted.
  std::string consume(SimClient& fan) {
    cluster.settle();
    for (const auto& event : std::vector{fan.events}) {
      if (event.kind == Event::Kind::message) BOOST_TEST(outcome(fan.call(ack_for(event))) == "ok");
    }
    auto taken = fan.take();
    std::ranges::sort(taken);
    return words(taken);
  }

  std::string visit(SimNode& node) {
    auto& fan = subscribe(node);
    const auto taken = consume(fan);
    fan.close();
    return taken;
  }

  std::size_t positions() {
    return below.connect("ann").call("list", R"("domain":"D","kind":"durables")").items->size();
  }

  void reload_edge(const std::string& rules) {
    BOOST_TEST(!edge.reload(rules));
    cluster.settle();
  }

  void heal() {
    cluster.network.heal();
    cluster.run_for(10s);
  }

  const std::string to_hub = clusternode("hub", master_of("*", "stratum='1'"));
  const std::string to_vault =
      clusternode("vault", "<master><key queryType='XPATH'>//stock</key></master>");
  SimCluster cluster;
  SimNode& hub = cluster.add("hub");
  SimNode& vault = cluster.add("vault");
  SimNode& edge = cluster.add("edge", to_hub + to_vault);
  SimNode& below = cluster.add("below", clusternode("edge", master_of("*", "stratum='2'")));
  SimClient& publisher = edge.connect();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(durables_of_split_domains, Split)

BOOST_AUTO_TEST_CASE(it_goes_on_from_each_masters_position_at_any_node) {
  publish({"h0", "v0"});
  subscribe(below).close();
  publish({"h1", "v1"});
  BOOST_TEST(visit(edge) == "h1 v1");
  publish({"v2", "h2", "v3"});
  vault.restart();
  heal();
  BOOST_TEST(visit(below) == "h2 v2 v3");
  BOOST_TEST(visit(edge) == "");
}

BOOST_AUTO_TEST_CASE(only_a_new_one_gets_each_masters_values) {
  publish({"h0", "v0"});
  BOOST_TEST(consume(subscribe(below, R"("initial":true)")) == "h0 v0");
  BOOST_TEST(consume(subscribe(edge, R"("initial":true)")) == "");
}

BOOST_AUTO_TEST_CASE(dropping_reaches_every_master_or_says_that_it_did_not) {
  auto& fan = subscribe(below);
  BOOST_TEST(positions() == 2U);
  BOOST_TEST(outcome(fan.call("unsubscribe", R"("sub":"s","drop":true)")) == "ok");
  BOOST_TEST(positions() == 0U);

  subscribe(below).close();
  const auto drop = [&] {
    return outcome(below.connect("ann").call("unsubscribe", R"("domain":"D","durable":"d")"));
  };
  cluster.network.cut(edge, vault);
  cluster.settle();
  BOOST_TEST(drop() == "unavailable");
  heal();
  BOOST_TEST(drop() == "ok");
  BOOST_TEST(positions() == 0U);
}

BOOST_AUTO_TEST_CASE(a_list_pages_through_every_position_once) {
  for (const auto* name : {"a", "b", "c"})
    edge.connect("ann").subscribe("D", "", field("durable", name));
  Names names;
  Request list{.op = Op::list, .domain = "D", .limit = 3, .kind = "durables"};
  for (std::optional<std::string> page{""}; page;) {
    list.page = *page;
    const auto reply = below.connect("ann").call(list);
    for (const auto& item : reply.items.value()) names.push_back(item.name);
    page = reply.next;
  }
  BOOST_TEST(words(names) == "a a b b c c");
}

BOOST_AUTO_TEST_CASE(a_master_out_of_reach_holds_up_no_other) {
  subscribe(below).close();
  for (auto* away : {&hub, &vault}) {
    for (const auto part : {&SimNetwork::cut, &SimNetwork::silence}) {
      publish({"h", "v"});
      (cluster.network.*part)(edge, *away);
      auto& fan = subscribe(below);
      BOOST_TEST(consume(fan) == (away == &hub ? "v" : "h"));
      heal();
      BOOST_TEST(consume(fan) == (away == &hub ? "h" : "v"));
      fan.close();
    }
  }
}

BOOST_AUTO_TEST_CASE(a_master_that_missed_its_start_loses_nothing) {
  cluster.network.cut(edge, vault);
  cluster.settle();
  subscribe(below).close();
  heal();
  publish({"h1", "v1", "v2"});
  BOOST_TEST(visit(below) == "h1 v1 v2");
}

BOOST_AUTO_TEST_CASE(one_whose_only_position_is_out_of_reach_gets_a_gap) {
  reload_edge(to_hub);
  subscribe(below).close();
  reload_edge(to_hub + to_vault);
  publish({"v1"});
  cluster.network.cut(edge, hub);
  cluster.settle();
  auto& fan = subscribe(below);
  publish({"v2"});
  BOOST_TEST(consume(fan) == "gap v2");
}

BOOST_AUTO_TEST_CASE(a_master_added_while_it_is_away_gives_all_that_it_has) {
  reload_edge(to_hub);
  subscribe(below).close();
  reload_edge(to_hub + to_vault);
  publish({"h1", "v1", "v2"});
  BOOST_TEST(visit(below) == "h1 v1 v2");
  BOOST_TEST(visit(edge) == "");
}

BOOST_AUTO_TEST_CASE(a_master_that_a_relay_adds_while_it_runs_gets_a_position) {
  reload_edge(to_hub);
  auto& fan = subscribe(below);
  reload_edge(to_hub + to_vault);
  BOOST_TEST(positions() == 2U);
  publish({"h1", "v1"});
  BOOST_TEST(consume(fan) == "h1 v1");
  fan.close();
  publish({"v2"});
  BOOST_TEST(visit(edge) == "v2");
}

BOOST_AUTO_TEST_CASE(masters_that_know_each_others_rules_deliver_once) {
  const auto rules = clusternode("hub", master_of("*")) + to_vault;
  for (auto* node : {&hub, &vault, &edge}) BOOST_TEST(!node->reload(rules));
  heal();
  subscribe(below).close();
  for (auto* node : {&hub, &vault, &edge, &below}) {
    publish({"h", "v"});
    BOOST_TEST(visit(*node) == "h v");
  }
  BOOST_TEST(positions() == 2U);
  BOOST_TEST(outcome(hub.connect("ann").call("unsubscribe", R"("domain":"D","durable":"d")")) ==
             "ok");
  BOOST_TEST(positions() == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
