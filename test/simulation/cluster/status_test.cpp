// What `status` shows, and to whom.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

std::string links_seen_by(SimNode& node, const std::string& user) {
  Names seen;
  const auto reply = node.connect(user).call("status");
  for (const auto& link : reply.links.value()) seen.push_back(link.node + ':' + link.state);
  return words(seen);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(status, Chain)

BOOST_AUTO_TEST_CASE(writes_to_a_misspelt_node_are_shown_with_the_cause) {
  heron.connect().call("send", R"("to":"/node/frdoo/client/joe","topic":"t","data":"x")");
  const auto outboxes = heron.status().outboxes.value();
  BOOST_TEST_REQUIRE(outboxes.size() == 1U);
  BOOST_TEST(outboxes[0].domain == "__node/frdoo");
  BOOST_TEST(outboxes[0].queued == 1);
  BOOST_TEST(outboxes[0].problem.value().find("check the spelling") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(undelivered_writes_are_counted_after_a_restart_too) {
  BOOST_TEST(!heron.reload(heron.properties + "limits/messageBytes=1024\n"));
  cut_frodo_off();
  frodo.connect().publish("NEWS", "t", std::string(2000, 'x'));
  heal();
  frodo.restart();
  BOOST_TEST(frodo.status().counters->undelivered == 1);
}

BOOST_AUTO_TEST_CASE(an_edge_that_goes_down_stays_listed) {
  frodo.kill();
  cluster.settle();
  BOOST_TEST(!heron.reload(heron.properties));
  BOOST_TEST(links_seen_by(heron, "joe") == "frodo:down");
  frodo.start();
  cluster.settle();
  BOOST_TEST(links_seen_by(heron, "joe") == "frodo:up");
}

BOOST_AUTO_TEST_CASE(only_the_last_thousand_edges_that_went_down_stay_listed) {
  struct Unplugged final : LinkTransport {
    void send(std::string_view /*bytes*/) override {}
    std::size_t backlog() const override { return 0; }
    void close(std::string_view /*reason*/) override {}
  } transport;
  heron.turn([&] {
    for (int edge = 0; edge < 1500; ++edge) {
      heron.broker().open_link(transport, "edge" + std::to_string(edge), false);
    }
  });
  BOOST_TEST(heron.status().links->size() == 1001U);
}

BOOST_AUTO_TEST_CASE(a_tenant_sees_only_the_links_that_carry_its_domains) {
  const std::string rights =
      "security/read[joe]=OPEN\nsecurity/read[open]=OPEN\nsecurity/read[wide]=OPEN\n"
      "security/read[secret]=SECRET\nsecurity/nodes=open,wide,secret\nsecurity/admins=ann\n";
  const Names users{"joe", "ann", "open", "wide", "secret"};
  auto& hub = cluster.add("hub", rights + clusternode("hub", master_of("*")), users);
  cluster.add("open", clusternode("hub", master_of("OPEN")));
  auto& wide = cluster.add(
      "wide", rights + clusternode("hub", master_of("*")) + waited_for("x", master_of("SECRET")),
      users);
  auto& secret = cluster.add("secret", clusternode("hub", master_of("*")));
  cluster.settle();
  BOOST_TEST(links_seen_by(hub, "joe") == "open:up wide:up");
  BOOST_TEST(links_seen_by(wide, "joe") == "hub:up");
  secret.kill();
  cluster.settle();
  BOOST_TEST(links_seen_by(hub, "joe") == "open:up wide:up");
  BOOST_TEST(links_seen_by(hub, "ann") == "open:up secret:down wide:up");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
