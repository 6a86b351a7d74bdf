// Links and nodes that fail.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(outages, Chain)

BOOST_AUTO_TEST_CASE(queued_publishes_survive_the_edges_crash_and_arrive_once_in_order) {
  auto& fan = heron.connect();
  fan.subscribe("NEWS");
  cut_frodo_off();
  BOOST_TEST(publish_numbers(frodo.connect(), "NEWS", "t", 1, 100).state.value() == "queued");
  frodo.crash();
  frodo.start();
  publish_numbers(frodo.connect(), "NEWS", "t", 101, 200);
  BOOST_TEST(link_at(frodo, "heron").queued == 200);
  BOOST_TEST(link_at(frodo, "heron").state == "down");
  heal();
  BOOST_TEST(words(fan.take()) == counting(1, 200));
  BOOST_TEST(link_at(frodo, "heron").queued == 0);
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_AUTO_TEST_CASE(a_relay_keeps_nothing_so_wiping_it_loses_nothing) {
  auto& fan = heron.connect();
  fan.subscribe("NEWS");
  cut_frodo_off();
  BOOST_TEST(publish_numbers(bilbo.connect(), "NEWS", "t", 1, 50).state.value() == "queued");
  frodo.wipe();
  frodo.start();
  heal();
  BOOST_TEST(words(fan.take()) == counting(1, 50));
}

BOOST_AUTO_TEST_CASE(a_wiped_edge_is_not_taken_for_a_repeat_of_its_former_self) {
  publish_numbers(frodo.connect(), "NEWS", "t", 1, 5);
  frodo.wipe();
  frodo.start();
  cluster.settle();
  BOOST_TEST(frodo.connect().publish("NEWS", "t", "6").seq.value() == 6U);
}

BOOST_AUTO_TEST_CASE(a_link_that_keeps_dropping_mid_backlog_repeats_nothing) {
  cluster.network.line(frodo, heron).bytes_per_second = 20'000;
  auto& above = heron.connect();
  auto& beside = frodo.connect();
  above.subscribe("NEWS");
  beside.subscribe("NEWS");
  cut_frodo_off();
  publish_numbers(frodo.connect(), "NEWS", "t", 1, 3000);
  int drops = 0;
  for (; beside.events.size() < 3000 && drops < 500; ++drops) {
    cluster.network.heal();
    cluster.run_for(250ms + cluster.up_to(50ms));
    cut_frodo_off();
  }
  BOOST_TEST(drops > 3);
  BOOST_TEST(words(above.take()) == counting(1, 3000));
  BOOST_TEST(words(beside.take()) == counting(1, 3000));
}

BOOST_AUTO_TEST_CASE(a_write_whose_answer_was_lost_is_not_taken_again_by_a_restarted_master) {
  auto& fan = heron.connect();
  fan.subscribe("NEWS");
  auto& client = frodo.connect();
  const auto id = client.send(publish_request("NEWS", "t", "once"));
  cluster.run_until([&] { return !fan.events.empty(); });
  cut_frodo_off();
  heron.restart();
  BOOST_TEST(client.wait_for(id).state.value() == "queued");
  heal();
  client.publish("NEWS", "t", "next");
  BOOST_TEST(client.call("get", R"("domain":"NEWS","history":9)").messages.value().size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_dedupe_key_holds_across_nodes) {
  const auto* once = R"("domain":"NEWS","topic":"t","data":"x","dedupe":"k")";
  const auto first = bilbo.connect("joe").call("publish", once);
  BOOST_TEST(heron.connect("joe").call("publish", once).seq.value() == first.seq.value());
  cut_frodo_off();
  BOOST_TEST(frodo.connect("joe").call("publish", once).state.value() == "queued");
  heal();
  BOOST_TEST(heron.connect().publish("NEWS", "t", "next").seq.value() == 2U);
}

BOOST_AUTO_TEST_CASE(slaves_subscribe_again_when_the_master_restarts) {
  auto& fan = bilbo.connect();
  fan.subscribe("NEWS");
  heron.connect().publish("NEWS", "t", "1");
  heron.crash();
  heron.start();
  heron.connect().publish("NEWS", "t", "2");
  cluster.run_for(15s);
  BOOST_TEST(words(fan.take()) == "1 2");
}

BOOST_AUTO_TEST_CASE(a_wiped_master_is_a_gap_and_its_old_values_go) {
  auto& fan = bilbo.connect();
  fan.subscribe("NEWS");
  fan.publish("NEWS", "old", "1");
  heron.wipe();
  heron.start();
  publish_numbers(heron.connect(), "NEWS", "new", 2, 3);
  cluster.settle();
  BOOST_TEST(words(fan.take()) == "1 gap 2 3");
  BOOST_TEST(words(fan.get("NEWS")) == "3");
}

BOOST_AUTO_TEST_CASE(a_value_erased_during_an_outage_stays_erased) {
  auto& fan = bilbo.connect();
  fan.subscribe("NEWS", "score");
  heron.connect().publish("NEWS", "score", "3:0");
  cluster.settle();
  cut_frodo_off();
  heron.connect().call("erase", R"("domain":"NEWS","topic":"score")");
  cluster.settle();
  BOOST_TEST(words(fan.get("NEWS", "score")) == "3:0 (stale)");
  heal();
  BOOST_TEST(words(fan.take()) == "3:0 erased:score");
  BOOST_TEST(fan.get("NEWS", "score").empty());
}

BOOST_AUTO_TEST_CASE(a_node_that_knows_no_value_says_so_rather_than_go_backwards) {
  auto& client = frodo.connect();
  client.publish("NEWS", "t", "1");
  cut_frodo_off();
  BOOST_TEST(words(client.get("NEWS", "t")) == "unavailable");
  BOOST_TEST(mentions(client.call("erase", R"("domain":"NEWS","topic":"t")"), "no link to heron"));
}

BOOST_AUTO_TEST_CASE(a_lagging_cache_never_answers_with_less_than_was_read_before) {
  cluster.network.line(frodo, heron).bytes_per_second = 250'000;
  auto& reader = frodo.connect();
  reader.subscribe("NEWS");
  auto& publisher = heron.connect();
  publisher.publish("NEWS", "t", "old");
  for (int i = 0; i < 200; ++i)
    publisher.send(publish_request("NEWS", "bulk", std::string(50'000, 'x')));
  publisher.publish("NEWS", "t", "new");
  cluster.settle();
  BOOST_TEST(words(reader.get("NEWS", "t")) == "new");
  cut_frodo_off();
  BOOST_TEST(words(reader.get("NEWS", "t")) == "unavailable");
}

BOOST_AUTO_TEST_CASE(an_erase_does_not_overtake_the_queued_publish_before_it) {
  cut_frodo_off();
  auto& client = bilbo.connect();
  client.publish("NEWS", "t", "queued");
  BOOST_TEST(outcome(client.call("erase", R"("domain":"NEWS","topic":"t")")) == "unavailable");
  heal();
  client.tell(publish_request("NEWS", "t", "pipelined"));
  BOOST_TEST(client.call("erase", R"("domain":"NEWS","topic":"t")").erased.value() == 1);
  BOOST_TEST(client.get("NEWS").empty());
}

BOOST_AUTO_TEST_CASE(over_a_silent_link_every_request_is_answered_within_ten_seconds) {
  cluster.network.silence(frodo, heron);
  auto& client = frodo.connect();
  const auto start = cluster.now();
  const auto subscribed = client.send("subscribe", R"("sub":"s","domain":"NEWS")");
  const auto erased = client.send("erase", R"("domain":"NEWS","topic":"u")");
  const auto published = client.send(publish_request("NEWS", "t", "x"));
  BOOST_TEST(words(client.get("NEWS")) == "unavailable");
  BOOST_TEST(outcome(client.wait_for(subscribed)) == "ok");
  BOOST_TEST(outcome(client.wait_for(erased)) == "timeout");
  BOOST_TEST(client.wait_for(published).state.value() == "queued");
  BOOST_TEST((cluster.now() - start < 10s));
}

BOOST_AUTO_TEST_CASE(a_reconnecting_edge_replaces_its_half_open_link_at_once) {
  auto& fan = frodo.connect();
  fan.subscribe("NEWS");
  cluster.network.forget(frodo, heron);
  cluster.run_for(500ms);
  BOOST_TEST(fan.publish("NEWS", "t", "x").state.value() == "committed");
  BOOST_TEST(words(fan.take()) == "x");
  BOOST_TEST(heron.status().counters.value().subscriptions == 1);
}

BOOST_AUTO_TEST_CASE(a_damaged_row_costs_its_own_writes_and_no_others) {
  for (const bool restarts : {true, false}) {
    Chain chain;
    auto& fan = chain.heron.connect();
    fan.subscribe("NEWS");
    chain.cut_frodo_off();
    auto& publisher = chain.frodo.connect();
    for (int number = 1; number <= 16; ++number) {
      publisher.publish("NEWS", "t", std::to_string(number) + std::string(kMiB, ' '));
    }
    auto& records = chain.frodo.disk->records;
    chain.frodo.disk->damaged.insert(std::prev(records.lower_bound("p"), 2)->first);
    if (restarts) chain.frodo.restart();
    chain.heal();
    chain.frodo.connect().publish("NEWS", "t", "17");
    chain.cluster.settle();
    Names heard;
    for (const auto& data : fan.take()) heard.push_back(data.substr(0, data.find(' ')));
    BOOST_TEST(words(heard) == counting(1, 14) + " 16 17");
    BOOST_TEST(chain.frodo.logged("queued writes in them are lost"));
    BOOST_TEST(link_at(chain.frodo, "heron").queued == 0);
  }
}

BOOST_AUTO_TEST_CASE(a_publisher_whose_last_row_is_damaged_is_not_kept_waiting_for_it) {
  cut_frodo_off();
  auto& publisher = frodo.connect();
  for (int number = 1; number <= 16; ++number) {
    publisher.publish("NEWS", "t", std::string(kMiB, ' '));
  }
  frodo.disk->damaged.insert(std::prev(frodo.disk->records.lower_bound("p"))->first);
  heal();
  BOOST_TEST(frodo.logged("queued writes in them are lost"));
  BOOST_TEST(outcome(publisher.call("erase", R"("domain":"NEWS","topic":"t")")) == "ok");
}

BOOST_AUTO_TEST_CASE(a_thin_link_under_overload_stays_up_and_its_backlog_goes_to_disk) {
  cluster.network.line(frodo, heron).bytes_per_second = 250'000;
  auto& fan = heron.connect();
  fan.subscribe("NEWS");
  auto& publisher = frodo.connect();
  const std::string padding(20'000, ' ');
  for (int number = 1; number <= 1500; ++number) {
    publisher.tell(publish_request("NEWS", "t", std::to_string(number) + padding));
    cluster.run_for(20ms);
  }
  BOOST_TEST(link_at(frodo, "heron").queued > 1000);
  BOOST_TEST(frodo.disk->records.size() > 900U);
  const auto asked = cluster.now();
  BOOST_TEST(frodo.connect().get("RADAR").empty());
  BOOST_TEST((cluster.now() - asked < 2s));

  cluster.run_for(100s);
  BOOST_TEST(!frodo.logged("is down"));
  BOOST_TEST_REQUIRE(fan.events.size() == 1500U);
  for (int i = 0; i < 1500; ++i) BOOST_TEST_REQUIRE(std::stoi(fan.events[i].data) == i + 1);
}

BOOST_AUTO_TEST_CASE(one_message_longer_than_the_link_timeout_gets_through) {
  cluster.network.line(frodo, heron).bytes_per_second = 100'000;
  frodo.connect().publish("NEWS", "t", std::string(3'000'000, 'x'));
  cluster.run_for(35s);
  BOOST_TEST(heron.connect().get("NEWS").at(0).size() == 3'000'000U);
  BOOST_TEST(!frodo.logged("is down"));
}

BOOST_AUTO_TEST_CASE(a_queued_write_that_the_master_refuses_is_kept_with_the_reason) {
  Chain strict{"limits/messageBytes=1KiB"};
  auto& client = strict.frodo.connect();
  const std::string large(2000, 'x');
  BOOST_TEST(outcome(client.publish("NEWS", "t", large)) == "too_large");
  strict.cut_frodo_off();
  client.publish("NEWS", "t", large);
  client.publish("NEWS", "t", "fits");
  // The refusal itself is lost, so the master has to remember it.
  auto& fan = strict.heron.connect();
  fan.subscribe("NEWS");
  strict.cluster.network.heal();
  strict.cluster.run_until([&] { return !fan.events.empty(); });
  strict.cut_frodo_off();
  strict.heron.restart();
  strict.heal();

  const auto kept = undelivered_at(strict.frodo);
  BOOST_TEST_REQUIRE(kept.size() == 1U);
  BOOST_TEST(kept[0].data == large);
  BOOST_TEST(kept[0].reason.value().find("limits/messageBytes") != std::string::npos);
  BOOST_TEST(words(client.get("NEWS")) == "fits");
}

BOOST_AUTO_TEST_CASE(queued_writes_wait_out_a_full_master_and_waiting_clients_are_told) {
  auto& client = frodo.connect();
  heron.disk->is_full = true;
  BOOST_TEST(outcome(client.publish("NEWS", "t", "refused")) == "full");
  cut_frodo_off();
  client.publish("NEWS", "t", "queued");
  frodo.disk->is_full = true;
  BOOST_TEST(outcome(client.publish("NEWS", "t", "no room here")) == "full");
  heal();
  BOOST_TEST(link_at(frodo, "heron").queued == 1);
  heron.disk->is_full = false;
  cluster.settle();
  BOOST_TEST(words(client.get("NEWS")) == "queued");
  BOOST_TEST(undelivered_at(frodo).empty());
}

BOOST_AUTO_TEST_CASE(a_node_that_is_told_to_stop_keeps_even_its_memory_only_backlog) {
  cluster.network.silence(frodo, heron);
  auto& client = frodo.connect();
  client.tell(publish_request("NEWS", "a", "1"));
  const auto waiting = client.send(publish_request("NEWS", "b", "2"));
  cluster.run_for(1ms);
  frodo.stop();
  BOOST_TEST(client.replies.at(waiting).state.value() == "queued");
  frodo.start();
  heal();
  BOOST_TEST(words(heron.connect().get("NEWS")) == "1 2");
}

BOOST_AUTO_TEST_CASE(a_write_whose_refusal_on_the_way_was_lost_does_not_pass_for_a_repeat) {
  Chain strict{"", "limits/metaBytes=1KiB"};
  auto& client = strict.bilbo.connect();
  strict.cluster.network.cut(strict.bilbo, strict.frodo);
  auto wordy = publish_request("NEWS", "a", "1");
  wordy.meta = "<k>" + std::string(2000, 'x') + "</k>";
  client.call(wordy);
  client.publish("NEWS", "b", "2");
  // Long enough for both to reach frodo, and too short for its answer to get back.
  strict.cluster.network.line(strict.bilbo, strict.frodo).delay = 200ms;
  strict.cluster.network.heal();
  strict.cluster.run_until([&] { return link_at(strict.bilbo, "frodo").state == "up"; });
  strict.cluster.run_for(300ms);
  strict.cluster.network.cut(strict.bilbo, strict.frodo);
  BOOST_TEST(!strict.frodo.reload(clusternode("heron", rules(0))));
  strict.heal();
  BOOST_TEST(words(strict.heron.connect().get("NEWS")) == "1 2");
}

BOOST_AUTO_TEST_CASE(a_refusal_on_the_way_holds_up_no_later_write) {
  Chain strict{"", "limits/metaBytes=1KiB"};
  auto& client = strict.bilbo.connect();
  auto wordy = publish_request("NEWS", "a", "1");
  wordy.meta = "<k>" + std::string(2000, 'x') + "</k>";
  const auto refused = client.send(wordy);
  BOOST_TEST(client.publish("NEWS", "b", "2").state.value() == "committed");
  BOOST_TEST(outcome(client.wait_for(refused)) == "too_large");
}

BOOST_AUTO_TEST_CASE(sends_to_nodes_that_do_not_exist_take_no_room_from_domains) {
  auto& edge = cluster.add("edge", "limits/domains=8\n" + clusternode("heron", master_of("*")));
  cluster.settle();
  auto& client = edge.connect();
  for (int i = 0; i < 12; ++i) {
    client.call("send", R"("topic":"t","data":"x","to":"/node/typo)" + std::to_string(i) +
                            R"(/client/joe")");
  }
  for (int i = 0; i < 5; ++i)
    BOOST_TEST(outcome(client.publish(std::to_string(i), "t", "x")) == "ok");
}

BOOST_AUTO_TEST_CASE(a_wrong_clock_does_not_empty_the_cache_of_a_slave_that_is_cut_off) {
  frodo.connect().subscribe("NEWS");
  auto request = publish_request("NEWS", "t", "fresh");
  request.ttl = 60'000;
  heron.connect().call(request);
  cluster.settle();
  cut_frodo_off();
  frodo.step_clock(1h);
  cluster.settle();
  BOOST_TEST(words(frodo.connect().get("NEWS")) == "fresh (stale)");
  cluster.run_for(60s);
  BOOST_TEST(words(frodo.connect().get("NEWS")) == "(stale)");
}

BOOST_AUTO_TEST_CASE(an_inbox_that_is_stopped_gives_back_what_was_on_its_way) {
  auto& first = frodo.connect("joe");
  first.call("inbox", R"("domain":"NEWS","lease":3600000)");
  cluster.settle();
  first.stall(true);
  heron.connect().call("send", R"("domain":"NEWS","to":"client/joe","topic":"t","data":"1")");
  cluster.settle();
  first.send("inbox", R"("stop":true)");
  first.stall(false);
  heron.connect().call("send", R"("domain":"NEWS","to":"client/joe","topic":"t","data":"2")");
  auto& second = heron.connect("joe");
  second.call("inbox", R"("domain":"NEWS")");
  cluster.settle();
  auto heard = first.take();
  for (const auto& word : second.take()) heard.push_back(word);
  BOOST_TEST(words(heard) == "1 2");
}

BOOST_AUTO_TEST_CASE(a_slave_writes_to_any_number_of_domains_whose_writes_do_not_wait) {
  const auto topology = clusternode("hub", master_of("*"));
  auto& hub = cluster.add("hub", topology);
  auto& edge = cluster.add("edge", "limits/domains=4\n" + topology);
  cluster.settle();
  auto& fan = hub.connect();
  fan.subscribe("0");
  auto& client = edge.connect();
  for (int i = 0; i < 30; ++i) {
    const auto reply = client.publish(std::to_string(i % 10), "t", std::to_string(i));
    BOOST_TEST(reply.state.value_or("") == "committed");
  }
  BOOST_TEST(words(fan.take()) == "0 10 20");
  BOOST_TEST(!edge.logged("does not remember"));

  cluster.network.cut(edge, hub);
  for (const auto* domain : {"0", "1", "2", "3"}) client.publish(domain, "t", "waits");
  BOOST_TEST(outcome(client.publish("4", "t", "x")) == "full");
  edge.restart();
  heal();
  BOOST_TEST(words(fan.take()) == "waits");
  BOOST_TEST(outcome(edge.connect().publish("4", "t", "x")) == "ok");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
