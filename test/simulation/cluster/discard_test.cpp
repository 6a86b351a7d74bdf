// An admin gives up the writes that wait in an outbox.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

constexpr auto kDiscardNews = R"("queue":"__sys__outbox","domain":"NEWS","force":true)";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(discarding, Chain)

BOOST_AUTO_TEST_CASE(a_discarded_backlog_stays_gone_and_other_writes_arrive) {
  auto& fan = heron.connect();
  fan.subscribe("NEWS");
  fan.subscribe("RADAR", "", R"("sub":"radar")");
  cut_frodo_off();
  auto& client = frodo.connect();
  client.publish("RADAR", "t", "kept");
  // Most of it is on disk alone.
  for (int count = 0; count < 20; ++count) client.publish("NEWS", "t", std::string(kMiB, 'x'));
  BOOST_TEST(outcome(client.call("delete", R"("queue":"__sys__outbox","domain":"NEWS")")) ==
             "conflict");
  BOOST_TEST(client.call("delete", kDiscardNews).removed.value() == 20);
  BOOST_TEST(frodo.status().outboxes->size() == 1U);
  client.publish("NEWS", "t", "later");
  frodo.crash();
  frodo.start();
  heal();
  auto heard = fan.take();
  std::ranges::sort(heard);
  BOOST_TEST(words(heard) == "kept later");
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_AUTO_TEST_CASE(a_client_that_waits_for_a_discarded_write_is_told) {
  cluster.network.silence(frodo, heron);
  auto& client = frodo.connect();
  const auto waiting = client.send(publish_request("NEWS", "t", "1"));
  cluster.run_for(100ms);
  BOOST_TEST(frodo.connect().call("delete", kDiscardNews).removed.value() == 1);
  BOOST_TEST(mentions(client.wait_for(waiting), "discarded"));
}

BOOST_AUTO_TEST_CASE(mistyped_nodes_take_no_room_for_good) {
  auto& edge = cluster.add("edge", "limits/domains=8\n" + clusternode("frodo", rules(1)));
  cluster.settle();
  auto& client = edge.connect();
  const auto send_to = [&](const std::string& node) {
    return outcome(client.call(
        "send", field("to", "/node/" + node + "/client/joe") + R"(,"topic":"t","data":"x")"));
  };
  for (int number = 0; number < 30; ++number) {
    const auto node = "typo" + std::to_string(number);
    BOOST_TEST(outcome(client.call("get", field("domain", "__node/" + node))) == "unavailable");
    BOOST_TEST(send_to(node) == "ok");
    const auto discard =
        R"("queue":"__sys__outbox","force":true,)" + field("domain", "__node/" + node);
    BOOST_TEST(client.call("delete", discard).removed.value_or(0) == 1);
    cluster.run_for(200ms);
  }
  BOOST_TEST(send_to("heron") == "ok");
  cluster.settle();
  BOOST_TEST(heron.broker().inbox_size("joe") == 1U);
}

BOOST_AUTO_TEST_CASE(only_an_admin_discards) {
  auto& hub = cluster.add("hub", "security/write[joe]=*\nsecurity/admins=ann\n", {"joe", "ann"});
  BOOST_TEST(outcome(hub.connect("joe").call("delete", kDiscardNews)) == "forbidden");
  BOOST_TEST(outcome(hub.connect("ann").call("delete", kDiscardNews)) == "ok");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
