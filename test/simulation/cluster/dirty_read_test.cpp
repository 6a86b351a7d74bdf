#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(dirty_reads, Chain)

BOOST_AUTO_TEST_CASE(a_subscriber_beside_the_publisher_does_not_wait_for_a_dead_link) {
  auto& above = heron.connect();
  above.subscribe("RADAR");
  cut_frodo_off();
  auto& beside = frodo.connect();
  auto& below = bilbo.connect();
  beside.subscribe("RADAR");
  below.subscribe("RADAR");
  frodo.connect().publish("RADAR", "t", "blip");
  cluster.settle();
  const auto seen = beside.events.at(0);
  BOOST_TEST((seen.dirty && seen.log.empty() && seen.seq == 0));
  BOOST_TEST(words(seen.route) == "frodo");
  BOOST_TEST(below.events.at(0).dirty);
  BOOST_TEST(words(beside.get("RADAR")) == "blip (stale)");

  heal();
  BOOST_TEST(!seen.mid.empty());
  BOOST_TEST(above.events.at(0).mid == seen.mid);
  for (auto* fan : {&above, &beside, &below}) BOOST_TEST(words(fan->take()) == "blip");
  const auto cached = below.call("get", R"("domain":"RADAR")").messages.value().at(0);
  BOOST_TEST((cached.seq == 1 && !cached.dirty && cached.mid == seen.mid));
  BOOST_TEST(words(cached.route) == "frodo heron");
}

BOOST_AUTO_TEST_CASE(the_master_sends_back_a_small_fraction_of_what_an_echo_costs) {
  const auto bytes_back = [&](const std::string& domain) {
    auto& fan = bilbo.connect();
    fan.subscribe(domain);
    cluster.settle();
    const auto before = cluster.network.bytes(heron, frodo) + cluster.network.bytes(frodo, bilbo);
    auto& publisher = bilbo.connect();
    for (int i = 0; i < 200; ++i) publisher.publish(domain, "t", std::string(128, 'x'));
    cluster.settle();
    BOOST_TEST(fan.events.size() == 200U);
    return cluster.network.bytes(heron, frodo) + cluster.network.bytes(frodo, bilbo) - before;
  };
  BOOST_TEST(bytes_back("RADAR") * 25 < bytes_back("NEWS"));
}

BOOST_AUTO_TEST_CASE(a_radar_feed_fits_a_two_megabit_line_for_a_minute) {
  auto& line = cluster.network.line(frodo, heron);
  line.bytes_per_second = 250'000;
  line.delay = 40ms;
  auto& beside = frodo.connect();
  beside.subscribe("RADAR");
  auto& radar = frodo.connect();
  for (int tick = 0; tick < 600; ++tick) {
    for (int i = 0; i < 120; ++i) {
      radar.tell(publish_request("RADAR", "track/" + std::to_string(i), std::string(180, 'x')));
    }
    cluster.run_for(100ms);
    BOOST_TEST_REQUIRE(beside.take().size() == 120U);
    if (tick % 50 == 0) BOOST_TEST_REQUIRE(link_at(frodo, "heron").queued <= 240);
  }
}

BOOST_AUTO_TEST_CASE(a_subscriber_is_corrected_when_the_master_ordered_another_message_first) {
  auto& fan = frodo.connect();
  fan.subscribe("RADAR");
  cluster.network.line(frodo, heron).delay = 100ms;
  frodo.connect().send(publish_request("RADAR", "t", "mine"));
  heron.connect().publish("RADAR", "t", "theirs");
  cluster.settle();
  BOOST_TEST(fan.events.back().seq == 2U);
  BOOST_TEST(words(fan.take()) == "mine theirs correct:mine");
}

BOOST_AUTO_TEST_CASE(a_refused_dirty_read_is_corrected_here_and_below) {
  Chain strict{"limits/messageBytes=1KiB"};
  const std::string large(2000, 'x');
  auto& publisher = strict.frodo.connect();
  publisher.publish("RADAR", "known", "true");
  std::vector<SimClient*> fans{&strict.frodo.connect(), &strict.bilbo.connect()};
  for (auto* fan : fans) fan->subscribe("RADAR", "", R"("initial":false)");
  strict.cluster.settle();
  BOOST_TEST(outcome(publisher.publish("RADAR", "known", large)) == "too_large");
  BOOST_TEST(outcome(publisher.publish("RADAR", "new", large)) == "too_large");
  strict.cluster.settle();
  for (auto* fan : fans) {
    BOOST_TEST(words(fan->take()) == words({large, large, "correct:true", "correct:none"}));
    BOOST_TEST(words(fan->get("RADAR")) == "true");
  }
}

BOOST_AUTO_TEST_CASE(a_dirty_read_that_a_crash_took_is_corrected_below) {
  auto& fan = bilbo.connect();
  fan.subscribe("RADAR");
  heron.connect().publish("RADAR", "t", "true");
  cluster.settle();
  cluster.network.silence(frodo, heron);
  frodo.connect().tell(publish_request("RADAR", "t", "lost"));
  cluster.run_for(100ms);
  frodo.restart();
  cluster.network.heal();
  cluster.run_for(10s);
  BOOST_TEST(words(fan.take()) == "true lost correct:true");
}

BOOST_AUTO_TEST_CASE(a_retry_under_its_dedupe_key_is_not_delivered_again) {
  auto& client = bilbo.connect("joe");
  auto& above = frodo.connect();
  client.subscribe("RADAR");
  above.subscribe("RADAR");
  for (int i = 0; i < 2; ++i) {
    client.call("publish", R"("domain":"RADAR","topic":"t","data":"once","dedupe":"k")");
  }
  cluster.settle();
  BOOST_TEST(words(client.take()) == "once");
  BOOST_TEST(words(above.take()) == "once");
}

BOOST_AUTO_TEST_CASE(one_dedupe_key_on_two_topics_makes_two_dirty_reads) {
  auto& client = bilbo.connect("joe");
  client.subscribe("RADAR");
  client.call("publish", R"("domain":"RADAR","topic":"a","data":"1","dedupe":"k")");
  client.call("publish", R"("domain":"RADAR","topic":"b","data":"2","dedupe":"k")");
  cluster.settle();
  BOOST_TEST_REQUIRE(client.events.size() == 2U);
  BOOST_TEST((client.events[1].dirty && client.events[0].mid != client.events[1].mid));
}

BOOST_AUTO_TEST_CASE(a_subscriber_that_falls_behind_keeps_the_publishers_order) {
  auto& fan = frodo.connect();
  fan.subscribe("RADAR");
  auto& publisher = frodo.connect();
  for (int number = 1; number <= 600; ++number) {
    if (number % 50 == 0) fan.stall(number % 100 == 50);
    publisher.tell(publish_request("RADAR", "t", std::to_string(number)));
    cluster.run_for(1ms);
  }
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 600));
}

BOOST_AUTO_TEST_CASE(a_subscriber_that_reconnects_during_an_outage_goes_on_with_dirty_reads) {
  auto& publisher = frodo.connect();
  auto& first = frodo.connect();
  first.subscribe("RADAR");
  const auto early = publisher.publish("RADAR", "t", "1");
  const auto seen = publisher.publish("RADAR", "t", "2");
  cut_frodo_off();
  first.close();
  publisher.publish("RADAR", "t", "3");
  auto& again = frodo.connect();
  again.subscribe("RADAR", "", after(seen));
  // This one is owed a message that only the master has, and must not get later ones before it.
  auto& owed = frodo.connect();
  owed.subscribe("RADAR", "t", after(early));
  publisher.publish("RADAR", "t", "4");
  BOOST_TEST(words(again.take()) == "3 4");
  BOOST_TEST(owed.events.empty());
  heal();
  BOOST_TEST(again.take().empty());
  BOOST_TEST(words(owed.take()) == "2 3 4");
}

BOOST_AUTO_TEST_CASE(an_expired_write_that_the_master_had_taken_does_not_follow_a_later_one) {
  const auto start = heron.connect().publish("RADAR", "t", "start");
  cluster.network.line(frodo, heron).delay = 200ms;
  auto& publisher = frodo.connect();
  publisher.send("publish", R"("domain":"RADAR","topic":"t","data":"old","ttl":60000)");
  cluster.run_for(300ms);
  cut_frodo_off();
  cluster.run_for(1s);
  auto& above = heron.connect();
  BOOST_TEST(words(above.get("RADAR")) == "old");
  cluster.run_for(61s);
  auto& fan = frodo.connect();
  fan.subscribe("RADAR", "", after(start));
  publisher.publish("RADAR", "t", "new");
  BOOST_TEST(words(fan.take()) == "old new");
  heal();
  cluster.run_for(10s);
  BOOST_TEST(words(fan.take()) == "erased:t correct:new");
}

BOOST_AUTO_TEST_CASE(writes_that_expire_in_an_outage_keep_nobody_from_going_on) {
  auto& first = frodo.connect();
  first.subscribe("RADAR");
  auto& publisher = frodo.connect();
  const auto seen = publisher.publish("RADAR", "t", "start");
  cut_frodo_off();
  publisher.call("publish", R"("domain":"RADAR","topic":"t","data":"brief","ttl":1000)");
  cluster.run_for(3s);
  first.close();
  auto& again = frodo.connect();
  again.subscribe("RADAR", "", after(seen));
  publisher.publish("RADAR", "t", "next");
  BOOST_TEST(words(again.take()) == "next");
}

BOOST_AUTO_TEST_CASE(a_restarted_node_shows_a_resuming_subscriber_no_part_of_its_earlier_run) {
  const auto start = heron.connect().publish("RADAR", "t", "start");
  auto& publisher = frodo.connect();
  publisher.publish("RADAR", "t", "1");
  cut_frodo_off();
  publisher.call("publish", R"("domain":"RADAR","topic":"u","data":"brief","ttl":1000)");
  publisher.publish("RADAR", "t", "2");
  frodo.restart();
  auto& fan = frodo.connect();
  fan.subscribe("RADAR", "t", after(start));
  BOOST_TEST(fan.events.empty());
  heal();
  BOOST_TEST(words(fan.take()) == "1 2");
}

BOOST_AUTO_TEST_CASE(a_relay_does_not_show_what_a_rolled_back_edge_sends_again) {
  cluster.network.cut(bilbo, frodo);
  publish_numbers(bilbo.connect(), "RADAR", "t", 1, 500);
  const auto copy = bilbo.snapshot();
  heal();
  auto& fan = frodo.connect();
  fan.subscribe("RADAR", "", R"("initial":false)");
  cluster.network.line(bilbo, frodo).bytes_per_second = 1'200;
  bilbo.roll_back(copy);
  cluster.run_for(1min);
  BOOST_TEST(outbox_rows(bilbo) == 0U);
  BOOST_TEST(words(fan.take()) == "");
}

BOOST_AUTO_TEST_CASE(the_first_dirty_read_waits_for_what_was_published_while_they_were_off) {
  const auto declaring = frodo.properties;
  BOOST_TEST(!frodo.reload(clusternode("heron", master_of("RADAR"))));
  auto& fan = frodo.connect();
  fan.subscribe("RADAR");
  cut_frodo_off();
  auto& publisher = frodo.connect();
  publisher.publish("RADAR", "t", "1");
  BOOST_TEST(!frodo.reload(declaring));
  publisher.publish("RADAR", "t", "2");
  heal();
  publisher.publish("RADAR", "t", "3");
  BOOST_TEST(fan.events.back().dirty);
  BOOST_TEST(words(fan.take()) == "1 2 3");
}

BOOST_AUTO_TEST_CASE(a_publish_if_changed_is_not_overtaken_and_holds_up_no_other_topic) {
  std::vector<SimClient*> fans{&bilbo.connect(), &frodo.connect()};
  for (auto* fan : fans) fan->subscribe("RADAR");
  cluster.network.line(frodo, heron).delay = 200ms;
  auto& publisher = bilbo.connect();
  auto conditional = publish_request("RADAR", "t", "1");
  conditional.options = TopicOptions{.if_changed = true};
  publisher.send(conditional);
  publisher.send(conditional);
  publisher.send(publish_request("RADAR", "t", "2"));
  publisher.send(publish_request("RADAR", "u", "other"));
  cluster.run_for(2s);
  for (auto* fan : fans) BOOST_TEST(words(fan->take()) == "other 1 2");
}

BOOST_AUTO_TEST_CASE(a_durable_subscription_waits_for_the_master_so_that_it_can_acknowledge) {
  auto& fan = frodo.connect();
  fan.subscribe("RADAR", "", R"("durable":"d")");
  frodo.connect().publish("RADAR", "t", "blip");
  BOOST_TEST_REQUIRE(fan.events.size() == 1U);
  BOOST_TEST(fan.events[0].seq == 1U);
}

BOOST_AUTO_TEST_CASE(it_is_off_and_says_so_unless_every_level_above_declares_it) {
  auto& keen =
      cluster.add("keen", clusternode("frodo", master_of("NEWS", "stratum='1' dirtyRead='true'")));
  cluster.settle();
  auto& client = keen.connect();
  client.subscribe("NEWS");
  client.publish("NEWS", "t", "x");
  BOOST_TEST(!client.events.at(0).dirty);
  const auto route = keen.status().routes.value().back();
  BOOST_TEST(!route.dirty_read);
  BOOST_TEST(route.problem.value().find("keen > frodo > heron") != std::string::npos);
  BOOST_TEST(keen.logged("dirtyRead is off"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
