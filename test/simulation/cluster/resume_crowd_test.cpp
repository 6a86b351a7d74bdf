// More subscriptions than one turn can place again, when rights, links or leaders change.

#include "test/simulation/sim/stories.hpp"

namespace blaster::test {
namespace {

constexpr int kCrowd = 4000;

// Each has a topic of its own. Those that are made later are placed later.
void subscribe_crowd(SimClient& client) {
  SimClient::Id last = 0;
  for (int number = 1; number <= kCrowd; ++number) {
    const auto name = std::to_string(number);
    last = client.send({.op = Op::subscribe, .domain = "NEWS", .topic = name, .sub = name});
  }
  BOOST_TEST_REQUIRE(outcome(client.wait_for(last)) == "ok");
}

std::string publish_to_both_ends(SimCluster& cluster, SimNode& node, SimClient& crowd) {
  for (const auto& topic : {std::string{"1"}, std::to_string(kCrowd)}) {
    node.connect().publish("NEWS", topic, "x");
  }
  cluster.run_for(5s);
  return words(crowd.take());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(resuming_crowds)

BOOST_AUTO_TEST_CASE(rights_count_from_the_reload_though_a_subscriptions_turn_comes_later) {
  const auto rights = [](const std::string& ann_reads) {
    return "security/read[root]=*\nsecurity/write[root]=*\nsecurity/read[ann]=" + ann_reads + '\n';
  };
  SimCluster cluster;
  auto& node = cluster.add("heron", rights("NEWS"), {"ann", "root"});
  auto& root = node.connect("root");
  auto& ann = node.connect("ann");
  subscribe_crowd(root);
  root.subscribe("NEWS", "t");
  ann.subscribe("NEWS", "t");
  ann.call("subscribe", R"("sub":"all")");
  cluster.settle();
  node.sync_time = {};
  root.send(publish_request("NEWS", "t", "secret"));
  cluster.run_until([&] { return node.disk->unsynced() > 0; });
  BOOST_TEST(!node.reload(rights("OTHER")));
  cluster.run_until([&] { return !root.events.empty(); });
  BOOST_TEST(words(ann.take()) == "");
  cluster.settle();
  BOOST_TEST(words(root.take()) == "secret");
  BOOST_TEST(words(ann.take()) == "error:forbidden");
}

BOOST_FIXTURE_TEST_CASE(all_of_a_slaves_subscriptions_go_on_when_its_link_is_back, Chain) {
  auto& crowd = frodo.connect();
  subscribe_crowd(crowd);
  cluster.settle();
  heron.restart();
  BOOST_TEST(publish_to_both_ends(cluster, heron, crowd) == "x x");
}

BOOST_AUTO_TEST_CASE(all_of_a_leaders_subscriptions_go_on_when_it_is_deposed_and_leads_again) {
  const Names members{"heron", "avalon", "frodo"};
  SimCluster cluster;
  for (const auto& name : members) {
    cluster.add(name, clusternodes(members, master_of("NEWS", "group='g'")));
  }
  cluster.run_for(5s);
  auto& first = cluster.leader();
  auto& crowd = first.connect();
  first.connect().publish("NEWS", "start", "x");
  subscribe_crowd(crowd);
  do {
    cluster.leader().freeze(5s);
    cluster.run_for(10s);
    BOOST_TEST_REQUIRE(publish_to_both_ends(cluster, first, crowd) == "x x");
  } while (&cluster.leader() != &first && cluster.now() < SimCluster{}.now() + 60s);
  BOOST_TEST(cluster.leader().name == first.name);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
