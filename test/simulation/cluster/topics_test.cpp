// Publishing, subscribing and reading at one node.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(topics, OneNode)

BOOST_AUTO_TEST_CASE(a_subscriber_gets_current_values_then_each_message) {
  client.publish("NEWS", "a", "old");
  const auto reply = client.publish("NEWS", "a", "current");
  BOOST_TEST(reply.state.value() == "committed");
  BOOST_TEST(reply.seq.value() == 2U);

  auto& fan = node.connect();
  fan.subscribe("NEWS");
  client.publish("NEWS", "b", "new");
  BOOST_TEST_REQUIRE(fan.events.size() == 2U);
  BOOST_TEST(fan.events[0].initial);
  BOOST_TEST(fan.events[1].sender == "joe");
  BOOST_TEST(fan.events[1].log == reply.log.value());
  BOOST_TEST(words(fan.take()) == "current new");
}

BOOST_AUTO_TEST_CASE(wildcards_match_whole_levels) {
  const std::map<std::string, std::string> expected{
      {"a/+", "a/ a/b"}, {"a/#", "a a/ a/b a/b/c"},       {"+", "a ab"}, {"+/+/c", "a/b/c x/b/c"},
      {"a/b", "a/b"},    {"#", "a a/ a/b a/b/c ab x/b/c"}};
  std::map<std::string, SimClient*> fans;
  for (const auto& [pattern, topics] : expected)
    (fans[pattern] = &node.connect())->subscribe("", pattern);
  for (const auto* topic : {"a", "a/", "a/b", "a/b/c", "ab", "x/b/c"})
    client.publish("", topic, topic);
  for (const auto& [pattern, topics] : expected) {
    BOOST_TEST(words(fans[pattern]->take()) == topics);
    BOOST_TEST(words(client.get("", pattern)) == topics);
    auto& late = node.connect();
    late.subscribe("", pattern);
    BOOST_TEST(words(late.take()) == topics);
  }
}

BOOST_AUTO_TEST_CASE(a_subscription_without_a_domain_covers_domains_made_later) {
  client.publish("A", "t", "before");
  auto& fan = node.connect();
  fan.call("subscribe", R"("sub":"s")");
  client.publish("B", "t", "after");
  BOOST_TEST(words(fan.take()) == "before after");
}

BOOST_AUTO_TEST_CASE(xpath_sees_the_key_which_a_topic_keeps_until_another_is_given) {
  auto& fan = node.connect();
  fan.subscribe("", "", R"("xpath":"//team[@name='blue']")");
  client.call("publish", R"("topic":"t","data":"1","meta":"<team name='blue'/>")");
  client.call("publish", R"("topic":"t","data":"2")");
  client.call("publish", R"("topic":"t","data":"3","meta":"<team name='red'/>")");
  client.call("publish", R"("topic":"u","data":"4","meta":"<team name='blue'/>")");
  client.call("erase", R"("topic":"u")");
  BOOST_TEST(words(fan.take()) == "1 2 4 erased:u");
}

BOOST_AUTO_TEST_CASE(get_pages_through_history_newest_first) {
  publish_numbers(client, "", "a", 1, 12);
  publish_numbers(client, "", "b", 13, 14);
  BOOST_TEST(all_pages(client, R"("history":99,"limit":5)") == "12 11 10 9 8 7 6 5 4 3 14 13");
}

BOOST_AUTO_TEST_CASE(a_get_over_many_topics_finds_the_one_that_matches) {
  for (int i = 0; i < 20'000; ++i) client.tell(publish_request("", "t/" + std::to_string(i), "x"));
  client.publish("", "z/last", "found");
  BOOST_TEST(words(client.get("", "+/last")) == "found");
}

BOOST_AUTO_TEST_CASE(pipelined_requests_on_a_topic_take_effect_in_order) {
  client.send("publish", R"("topic":"t","data":"stored")");
  client.tell("publish", R"("topic":"t","data":"in memory")");
  const auto first = client.send("get", R"("topic":"t")");
  client.send("subscribe", R"("sub":"s","topic":"t")");
  const auto erased = client.send("erase", R"("topic":"t")");
  const auto second = client.send("get", R"("topic":"t")");
  BOOST_TEST(client.wait_for(first).messages.value().at(0).data == "in memory");
  BOOST_TEST(client.wait_for(erased).erased.value() == 1);
  BOOST_TEST(client.wait_for(second).messages.value().empty());
  BOOST_TEST(words(client.take()) == "in memory erased:t");
}

BOOST_AUTO_TEST_CASE(a_message_that_is_not_retained_leaves_the_value_alone) {
  client.subscribe("", "t");
  client.publish("", "t", "kept");
  client.call("publish", R"("topic":"t","data":"passing","retain":false)");
  BOOST_TEST(words(client.take()) == "kept passing");
  node.restart();
  BOOST_TEST(words(node.connect().get("", "t")) == "kept");
}

BOOST_AUTO_TEST_CASE(a_value_expires_on_time_whatever_the_wall_clock_does) {
  client.subscribe("");
  client.call("publish", R"("topic":"t","data":"brief","ttl":5000)");
  client.call("publish", R"("topic":"u","data":"replaced","ttl":5000)");
  client.publish("", "u", "lasting");
  node.step_clock(1h);
  cluster.run_for(4900ms);
  BOOST_TEST(words(client.get("")) == "brief lasting");
  cluster.run_for(200ms);
  BOOST_TEST(words(client.take()) == "brief replaced lasting erased:t");
  BOOST_TEST(words(client.get("")) == "lasting");
}

BOOST_AUTO_TEST_CASE(a_value_that_expired_while_the_node_was_down_is_gone) {
  client.call("publish", R"("topic":"t","data":"brief","ttl":5000)");
  node.crash();
  cluster.run_for(6s);
  node.start();
  cluster.run_for(10ms);
  BOOST_TEST(node.connect().get("").empty());
}

BOOST_AUTO_TEST_CASE(what_was_acknowledged_survives_a_power_loss_with_its_numbers) {
  const auto last = publish_numbers(client, "NEWS", "t", 1, 3);
  client.publish("NEWS", "gone", "x");
  client.call("erase", R"("domain":"NEWS","topic":"gone")");
  node.crash();
  node.start();
  auto& again = node.connect();
  BOOST_TEST(words(again.get("NEWS")) == "3");
  const auto next = again.publish("NEWS", "t", "4");
  BOOST_TEST(next.log.value() == last.log.value());
  BOOST_TEST(next.seq.value() > 5U);
}

BOOST_AUTO_TEST_CASE(a_repeat_under_a_dedupe_key_gets_the_first_answer_after_a_restart_too) {
  const auto* once = R"("topic":"t","data":"x","dedupe":"k")";
  const auto first = client.call("publish", once);
  node.restart();
  BOOST_TEST(node.connect("joe").call("publish", once).seq.value() == first.seq.value());
  BOOST_TEST(node.connect("ann").call("publish", once).seq.value() > first.seq.value());
}

BOOST_AUTO_TEST_CASE(the_dedupe_window_and_its_records_are_bounded) {
  OneNode small{"log/dedupeKeys=1000\nlog/maxMessages=10"};
  const auto keyed = [](int key) {
    return R"("topic":"t","data":"x","dedupe":")" + std::to_string(key) + '"';
  };
  for (int key = 1; key < 9000; ++key) small.client.send("publish", keyed(key));
  small.client.call("publish", keyed(9000));
  small.cluster.settle();
  BOOST_TEST(small.node.disk->size_bytes() < 60'000U);
  small.node.restart();
  auto& again = small.node.connect("joe");
  BOOST_TEST(again.call("publish", keyed(8001)).seq.value() == 8001U);
  BOOST_TEST(again.call("publish", keyed(1)).seq.value() > 9000U);
}

BOOST_AUTO_TEST_CASE(bad_requests_are_refused_and_change_nothing) {
  const std::vector<std::array<std::string, 3>> cases{
      {"publish", R"("topic":"a/#","data":"x")", "bad_request"},
      {"publish", R"("topic":"","data":"x")", "bad_request"},
      {"publish", R"("topic":"t","data":"x","priority":10)", "bad_request"},
      {"publish", R"("topic":"t","data":"x","ttl":0)", "bad_request"},
      {"publish", R"("topic":"t","data":"x","meta":"<open>")", "bad_request"},
      {"publish", R"("topic":"t","data":"x","domain":"*")", "bad_request"},
      {"publish", R"("topic":"t","data":"x","domain":"__node/heron/socket")", "forbidden"},
      {"publish", R"("data":"x","topic":")" + std::string(1025, 't') + '"', "too_large"},
      {"subscribe", R"("sub":"s","topic":"a/b#")", "bad_request"},
      {"subscribe", R"("sub":"s","xpath":"//[")", "bad_request"},
      {"subscribe", R"("sub":"s","durable":"d")", "bad_request"},
      {"unsubscribe", R"("sub":"unknown")", "not_found"},
      {"get", R"("limit":0)", "bad_request"},
      {"get", R"("page":"nonsense")", "bad_request"},
      {"erase", R"("topic":"#")", "bad_request"},
      {"send", R"("to":"joe","topic":"t","data":"x")", "bad_request"}};
  for (const auto& [op, fields, code] : cases) {
    BOOST_TEST(outcome(client.call(op, fields)) == code, op << ' ' << fields.substr(0, 80));
  }
  BOOST_TEST(client.call("get").messages.value().empty());
  client.subscribe("");
  BOOST_TEST(outcome(client.subscribe("")) == "conflict");
}

BOOST_AUTO_TEST_CASE(a_full_disk_refuses_persistent_writes_only_and_recovers_unaided) {
  client.subscribe("", "t", R"("durable":"d")");
  const auto kept = client.publish("", "t", "kept");
  node.disk->is_full = true;
  const auto refused = client.publish("", "t", "refused");
  BOOST_TEST(outcome(refused) == "full");
  BOOST_TEST(mentions(refused, "store/maxBytes"));
  BOOST_TEST(words(client.get("")) == "kept");
  BOOST_TEST(outcome(client.call("ack", R"("sub":"s","seq":1,"log":")" + kept.log.value() + '"')) ==
             "ok");
  BOOST_TEST(outcome(client.call("publish", R"("topic":"t","data":"light","persistent":false)")) ==
             "ok");
  BOOST_TEST(client.call("erase", R"("topic":"t")").erased.value() == 1);
  node.disk->is_full = false;
  BOOST_TEST(outcome(client.publish("", "t", "again")) == "ok");
}

BOOST_AUTO_TEST_CASE(a_publisher_faster_than_the_disk_is_slowed_and_loses_nothing) {
  node.sync_time = 2s;
  const std::string large(64 * kKiB, 'x');
  SimClient::Id last = 0;
  for (int i = 0; i < 800; ++i) last = client.send(publish_request("", "t", large));
  BOOST_TEST(cluster.run_until([&] { return client.paused(); }));
  BOOST_TEST(client.wait_for(last).seq.value() == 800U);
}

BOOST_AUTO_TEST_CASE(erasing_makes_room_for_topics) {
  OneNode small{"limits/topics=2"};
  for (const auto* topic : {"a", "b"}) small.client.publish("", topic, "x");
  BOOST_TEST(outcome(small.client.publish("", "c", "x")) == "full");
  small.client.call("erase", R"("topic":"a")");
  BOOST_TEST(outcome(small.client.publish("", "c", "x")) == "ok");
}

BOOST_AUTO_TEST_CASE(a_key_that_messages_inherit_counts_as_their_memory) {
  OneNode small{"limits/logMemoryBytes=1MiB"};
  auto keyed = publish_request("", "t", "x");
  keyed.meta = "<k>" + std::string(60'000, 'x') + "</k>";
  const auto seen = small.client.call(keyed);
  small.client.ends_block = [] { return true; };
  for (int i = 0; i < 100; ++i) small.client.tell(publish_request("", "t", "x"));
  small.client.subscribe("", "t", after(seen));
  small.cluster.settle();
  BOOST_TEST(small.client.take().at(0) == "gap");
}

BOOST_AUTO_TEST_CASE(a_subscription_to_all_domains_counts_once_for_each) {
  OneNode small{"limits/subscriptions=6"};
  for (const auto* domain : {"A", "B", "C"}) small.client.publish(domain, "t", "x");
  BOOST_TEST(outcome(small.client.call("subscribe", R"("sub":"first")")) == "ok");
  BOOST_TEST(mentions(small.client.call("subscribe", R"("sub":"second")"), "limits/subscriptions"));
}

BOOST_AUTO_TEST_CASE(the_limit_on_domains_never_shuts_out_one_that_a_rule_names) {
  OneNode small{"limits/domains=2\n" + clusternode("heron", master_of("NAMED"))};
  for (const auto* domain : {"A", "B"}) small.client.publish(domain, "t", "x");
  BOOST_TEST(outcome(small.client.publish("C", "t", "x")) == "full");
  BOOST_TEST(outcome(small.client.publish("NAMED", "t", "x")) == "ok");
}

BOOST_AUTO_TEST_CASE(values_that_ran_out_while_the_node_was_down_are_never_shown) {
  OneNode one;
  for (int i = 0; i < 1000; ++i) {
    auto request = publish_request("NEWS", std::to_string(i), "old");
    request.ttl = 5'000;
    one.client.send(request);
  }
  one.client.publish("NEWS", "lasting", "kept");
  one.node.kill();
  one.cluster.run_for(10s);
  one.node.sync_time = 1s;
  one.node.start();
  auto& fan = one.node.connect();
  fan.subscribe("NEWS");
  BOOST_TEST(words(one.node.connect().get("NEWS")) == "kept");
  one.cluster.run_for(10s);
  BOOST_TEST(!holds(fan.take(), "old"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
