// Subscribers who are slow, away, or durable.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

constexpr const char* kShortLog = "limits/logMemoryBytes=8KiB\nlog/maxMessages=1000\n";

}  // namespace

BOOST_AUTO_TEST_SUITE(resuming)

BOOST_FIXTURE_TEST_CASE(a_subscriber_resumes_right_after_its_position_across_a_restart, OneNode) {
  const auto seen = publish_numbers(client, "", "t", 1, 5);
  publish_numbers(client, "", "t", 6, 50);
  node.crash();
  node.start();
  auto& fan = node.connect();
  fan.subscribe("", "", after(seen));
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(6, 50));
}

BOOST_AUTO_TEST_CASE(the_start_of_a_log_that_was_still_empty_holds_through_a_failover) {
  SimCluster cluster;
  const Names members{"heron", "avalon", "frodo"};
  for (const auto& name : members)
    cluster.add(name, clusternodes(members, master_of("NEWS", "group='g'")));
  cluster.run_for(5s);
  const auto leader = cluster.leader().name;
  auto& fan = cluster[leader == "heron" ? "frodo" : "heron"].connect();
  fan.subscribe("NEWS", "", R"("progress":true)");
  cluster.settle();
  const auto log = fan.events.at(0).log;

  cluster[leader].kill();
  cluster.run_for(5s);
  publish_numbers(fan, "NEWS", "t", 1, 3);
  fan.subscribe("NEWS", "", R"("sub":"back",)" + after(log, 0));
  cluster.settle();
  std::erase_if(fan.events, [](auto& event) { return event.kind == Event::Kind::progress; });
  BOOST_TEST(words(fan.take()) == "1 2 3 1 2 3");
}

BOOST_AUTO_TEST_CASE(a_position_that_is_no_longer_held_gives_a_gap_unless_nothing_was_missed) {
  OneNode one{kShortLog};
  one.client.publish("", "changed", "old");
  const auto seen = one.client.publish("", "quiet", "same");
  one.client.publish("", "changed", "new");
  publish_numbers(one.client, "", "busy", 1, 5000);
  one.cluster.settle();

  auto& all = one.node.connect();
  all.subscribe("", "", after(seen));
  auto& quiet = one.node.connect();
  quiet.subscribe("", "quiet", after(seen));
  one.cluster.settle();
  const auto got = all.take();
  BOOST_TEST_REQUIRE(got.size() > 1000U);
  BOOST_TEST(got.size() < 1100U);
  BOOST_TEST(words({got[0], got[1], got.back()}) == "gap new 5000");
  BOOST_TEST(quiet.take().empty());
}

BOOST_AUTO_TEST_CASE(current_values_outlive_the_log_and_the_rest_leaves_the_disk) {
  OneNode one{kShortLog};
  one.client.publish("", "first", "kept");
  publish_numbers(one.client, "", "busy", 1, 8000);
  one.cluster.settle();
  BOOST_TEST(one.node.disk->records.size() < 1100U);
  one.node.restart();
  BOOST_TEST(words(one.node.connect().get("")) == "8000 kept");
}

BOOST_FIXTURE_TEST_CASE(a_position_in_an_unknown_log_gives_a_gap_then_current_values, OneNode) {
  const auto published = client.publish("", "t", "value");
  client.subscribe("", "", R"("after":[{"log":"elsewhere","seq":7}])");
  BOOST_TEST(words(client.take()) == "gap value");
  auto& ahead = node.connect();
  ahead.subscribe("", "", after(published.log.value(), 99));
  cluster.settle();
  BOOST_TEST(words(ahead.take()) == "gap value");
}

BOOST_FIXTURE_TEST_CASE(a_crash_that_lost_memory_only_messages_is_a_gap, OneNode) {
  client.publish("", "t", "stored");
  const auto seen = client.call("publish", R"("topic":"t","data":"lost","persistent":false)");
  node.crash();
  node.start();
  auto& fan = node.connect();
  fan.subscribe("", "", after(seen));
  BOOST_TEST(fan.publish("", "u", "next").seq.value() > seen.seq.value());
  BOOST_TEST(words(fan.take()) == "gap stored next");
}

BOOST_AUTO_TEST_CASE(a_slow_reader_of_persistent_messages_misses_none_and_delays_nobody) {
  OneNode one{"limits/logMemoryBytes=64KiB"};
  auto& slow = one.node.connect();
  auto& quick = one.node.connect();
  slow.subscribe("");
  quick.subscribe("");
  slow.stall(true);
  publish_numbers(one.client, "", "t", 1, 3000);
  BOOST_TEST(words(quick.take()) == counting(1, 3000));
  BOOST_TEST(slow.events.empty());
  slow.stall(false);
  one.cluster.settle();
  BOOST_TEST(words(slow.take()) == counting(1, 3000));
}

BOOST_AUTO_TEST_CASE(a_slow_dashboard_ends_with_every_newest_value) {
  OneNode one{kShortLog};
  auto& plain = one.node.connect();
  auto& latest = one.node.connect();
  plain.subscribe("");
  latest.subscribe("", "", R"("latest":true)");
  plain.stall(true);
  latest.stall(true);
  for (int i = 1; i <= 3000; ++i) {
    one.client.tell(publish_request("", "t" + std::to_string(i % 300), std::to_string(i)));
  }
  one.cluster.settle();
  plain.stall(false);
  latest.stall(false);
  one.cluster.settle();
  BOOST_TEST(words(plain.take()) == "gap " + counting(2701, 3000));
  BOOST_TEST(words(latest.take()) == counting(2701, 3000));
}

BOOST_FIXTURE_TEST_CASE(a_durable_subscription_resumes_after_its_ack_at_any_node, Chain) {
  auto& publisher = heron.connect();
  publisher.publish("NEWS", "t", "initial");
  auto& first = bilbo.connect("ann");
  first.subscribe("NEWS", "", R"("durable":"d")");
  publish_numbers(publisher, "NEWS", "t", 1, 5);
  cluster.settle();
  BOOST_TEST(outcome(first.call(ack_for(first.events.at(2)))) == "ok");
  BOOST_TEST(words(first.take()) == "initial 1 2 3 4 5");
  first.close();
  heron.restart();
  cluster.settle();

  auto& second = frodo.connect("ann");
  second.subscribe("NEWS", "", R"("durable":"d")");
  auto& stranger = frodo.connect("joe");
  stranger.subscribe("NEWS", "", R"("durable":"d")");
  cluster.settle();
  BOOST_TEST(words(second.take()) == "3 4 5");
  BOOST_TEST(words(stranger.take()) == "5");

  second.call("unsubscribe", R"("sub":"s","drop":true)");
  const auto listed = second.call("list", R"("domain":"NEWS","kind":"durables")").items.value();
  BOOST_TEST_REQUIRE(listed.size() == 1U);
  BOOST_TEST(listed[0].user.value() == "joe");
}

BOOST_AUTO_TEST_CASE(a_durable_subscription_holds_the_log_back) {
  OneNode one{kShortLog};
  one.client.subscribe("", "t", R"("durable":"d")");
  one.client.close();
  publish_numbers(one.node.connect(), "", "t", 1, 5000);
  one.node.restart();
  one.cluster.settle();
  auto& back = one.node.connect("joe");
  back.subscribe("", "t", R"("durable":"d")");
  one.cluster.settle();
  back.call(ack_for(back.events.back()));
  BOOST_TEST(words(back.take()) == counting(1, 5000));
  one.cluster.settle();
  BOOST_TEST(one.node.disk->records.size() < 1100U);
}

BOOST_AUTO_TEST_CASE(a_durable_subscription_that_matches_nothing_holds_nothing) {
  OneNode one{std::string{kShortLog} + "limits/durableBytes=64KiB"};
  one.client.subscribe("", "rare", R"("durable":"d")");
  one.client.close();
  auto& publisher = one.node.connect();
  publish_numbers(publisher, "", "busy", 1, 8000);
  one.cluster.settle();
  BOOST_TEST(one.node.disk->records.size() < 1100U);
  BOOST_TEST(outcome(publisher.publish("", "rare", "at last")) == "ok");
  auto& back = one.node.connect("joe");
  back.subscribe("", "rare", R"("durable":"d")");
  one.cluster.settle();
  BOOST_TEST(words(back.take()) == "at last");
}

BOOST_AUTO_TEST_CASE(past_its_limit_a_durable_subscription_makes_publishes_full_by_name) {
  OneNode one{"limits/durableBytes=64KiB"};
  auto& fan = one.node.connect("ann");
  fan.subscribe("", "t", R"("durable":"audit")");
  const std::string large(40 * kKiB, 'x');
  one.client.publish("", "t", large);
  one.client.publish("", "t", large);
  const auto refused = one.client.publish("", "t", large);
  BOOST_TEST(outcome(refused) == "full");
  BOOST_TEST(mentions(refused, "'audit'"));
  BOOST_TEST(outcome(one.client.publish("", "other", large)) == "ok");
  fan.call(ack_for(fan.events.back()));
  BOOST_TEST(outcome(one.client.publish("", "t", large)) == "ok");
}

BOOST_FIXTURE_TEST_CASE(a_slave_asks_upstream_for_what_came_before_its_own_subscription, Chain) {
  auto& publisher = heron.connect();
  const auto seen = publish_numbers(publisher, "NEWS", "t", 1, 2);
  publish_numbers(publisher, "NEWS", "t", 3, 3000);
  auto& present = bilbo.connect();
  present.subscribe("NEWS");
  auto& returning = bilbo.connect();
  returning.subscribe("NEWS", "", after(seen));
  publisher.publish("NEWS", "t", "3001");
  cluster.settle();
  BOOST_TEST(words(returning.take()) == counting(3, 3001));
  BOOST_TEST(present.call("get", R"("domain":"NEWS","history":10)").messages.value().size() == 10U);
}

BOOST_AUTO_TEST_CASE(a_slave_that_was_away_too_long_passes_on_the_gap_and_the_erasures) {
  Chain chain{kShortLog};
  auto& publisher = chain.heron.connect();
  publisher.publish("NEWS", "doomed", "x");
  auto& fan = chain.bilbo.connect();
  fan.subscribe("NEWS");
  chain.cluster.settle();
  chain.cut_frodo_off();
  publisher.call("erase", R"("domain":"NEWS","topic":"doomed")");
  publish_numbers(publisher, "NEWS", "busy", 1, 5000);
  chain.cluster.settle();
  chain.heal();
  const auto got = fan.take();
  BOOST_TEST_REQUIRE(got.size() > 1000U);
  BOOST_TEST(words({got[0], got[1], got[2], got.back()}) == "x gap erased:doomed 5000");
  BOOST_TEST(words(fan.get("NEWS")) == "5000");
}

BOOST_FIXTURE_TEST_CASE(a_subscription_made_during_an_outage_misses_nothing_from_then_on, Chain) {
  cut_frodo_off();
  auto& publisher = heron.connect();
  publisher.publish("NEWS", "t", "before");
  cluster.settle();
  auto& fan = bilbo.connect();
  auto& keeper = bilbo.connect();
  BOOST_TEST(outcome(fan.subscribe("NEWS", "", R"("initial":false)")) == "ok");
  BOOST_TEST(outcome(keeper.subscribe("NEWS", "", R"("initial":false,"durable":"d")")) == "ok");
  cluster.run_for(5ms);
  publish_numbers(publisher, "NEWS", "t", 1, 20);
  heron.restart();
  heal();
  BOOST_TEST(words(fan.take()) == counting(1, 20));
  BOOST_TEST(words(keeper.take()) == counting(1, 20));
}

BOOST_FIXTURE_TEST_CASE(a_durable_subscription_stays_durable_when_its_master_is_wiped, Chain) {
  auto& first = frodo.connect("ann");
  first.subscribe("NEWS", "", R"("durable":"d")");
  first.publish("NEWS", "t", "old");
  heron.wipe();
  heron.start();
  cluster.settle();
  first.publish("NEWS", "t", "1");
  BOOST_TEST(outcome(first.call(ack_for(first.events.back()))) == "ok");
  BOOST_TEST(words(first.take()) == "old gap 1");
  first.close();
  publish_numbers(heron.connect(), "NEWS", "t", 2, 4);
  auto& second = frodo.connect("ann");
  second.subscribe("NEWS", "", R"("durable":"d")");
  cluster.settle();
  BOOST_TEST(words(second.take()) == "2 3 4");
}

BOOST_AUTO_TEST_CASE(trimmed_messages_that_were_no_values_are_a_gap_after_a_restart_too) {
  OneNode one{kShortLog};
  const auto seen = one.client.publish("", "other", "x");
  one.client.call("publish", R"("topic":"passing","data":"x","retain":false)");
  one.node.restart();
  auto& client = one.node.connect();
  publish_numbers(client, "", "busy", 1, 2000);
  one.cluster.settle();
  client.subscribe("", "passing", after(seen));
  BOOST_TEST(words(client.take()) == "gap");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
