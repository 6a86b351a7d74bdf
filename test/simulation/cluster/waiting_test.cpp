// What time and newer values do to the writes that wait in an outbox.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

struct CutOff : Chain {
  CutOff() {
    fan.subscribe("NEWS");
    cluster.settle();
    cut_frodo_off();
  }

  Reply publish(const std::string& topic, const std::string& data, const std::string& more) {
    return frodo.connect().call(
        "publish", R"("domain":"NEWS","topic":")" + topic + R"(","data":")" + data + "\"," + more);
  }
  static Request position(int topic, const std::string& data) {
    auto request = publish_request("NEWS", "ship/" + std::to_string(topic), data);
    request.latest = true;
    return request;
  }
  // Each of ten topics gets every tenth number.
  static void report(SimClient& client, int from, int to) {
    SimClient::Id last = 0;
    for (int number = from; number <= to; ++number) {
      last = client.send(position(number % 10, std::to_string(number)));
    }
    client.wait_for(last);
  }
  OutboxStatus backlog() { return frodo.status().outboxes.value().at(0); }
  Counters counters() { return frodo.status().counters.value(); }

  SimClient& fan = heron.connect();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(waiting, CutOff)

BOOST_AUTO_TEST_CASE(an_expired_publish_is_counted_and_leaves_the_disk_without_crossing) {
  publish("a", "kept", R"("ttl":60000)");
  publish("b", "stale", R"("ttl":5000)");
  cluster.run_for(6s);
  BOOST_TEST(backlog().queued == 1);
  BOOST_TEST(backlog().expired == 1);
  BOOST_TEST(outbox_rows(frodo) == 1U);
  heal();
  BOOST_TEST(words(fan.take()) == "kept");
  BOOST_TEST(counters().expired == 1);
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_AUTO_TEST_CASE(of_one_block_only_the_expired_are_dropped) {
  auto& client = frodo.connect();
  for (int number = 1; number <= 6; ++number) {
    auto request = publish_request("NEWS", "t", std::to_string(number));
    if (number % 3 != 0) request.ttl = 1'000;
    client.tell(std::move(request));
  }
  cluster.settle();
  heal();
  BOOST_TEST(words(fan.take()) == "3 6");
  BOOST_TEST(counters().expired == 4);
}

BOOST_AUTO_TEST_CASE(a_publish_that_went_into_a_silent_link_expires_too) {
  heal();
  cluster.network.silence(frodo, heron);
  BOOST_TEST(publish("t", "stale", R"("ttl":4000)").state.value() == "queued");
  cluster.run_for(120s);
  heal();
  BOOST_TEST(publish("t", "fresh", R"("priority":9)").state.value() == "committed");
  BOOST_TEST(words(fan.take()) == "fresh");
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_AUTO_TEST_CASE(the_master_keeps_a_value_for_what_is_left_whatever_the_clocks_say) {
  publish("t", "x", R"("ttl":20000)");
  frodo.step_clock(1h);
  cluster.run_for(10s);
  heal();
  heron.restart();
  cluster.run_for(6s);
  BOOST_TEST(words(heron.connect().get("NEWS")) == "x");
  cluster.run_for(3s);
  BOOST_TEST(heron.connect().get("NEWS").empty());
}

BOOST_AUTO_TEST_CASE(a_ttl_runs_while_the_edge_is_down) {
  publish("a", "stale", R"("ttl":5000)");
  publish("b", "kept", R"("ttl":60000)");
  frodo.kill();
  cluster.run_for(6s);
  frodo.start();
  heal();
  BOOST_TEST(words(fan.take()) == "kept");
}

BOOST_AUTO_TEST_CASE(an_expired_dirty_read_is_corrected) {
  auto& local = frodo.connect();
  heal();
  local.subscribe("RADAR");
  local.publish("RADAR", "t", "old");
  cut_frodo_off();
  local.call("publish", R"("domain":"RADAR","topic":"t","data":"stale","ttl":1000)");
  cluster.settle();
  heal();
  BOOST_TEST(words(local.take()) == "old stale correct:old");
}

// The master has the first copy, whose entry comes down while the withdrawal is unconfirmed.
BOOST_AUTO_TEST_CASE(a_withdrawal_is_not_taken_for_the_entry_of_its_number) {
  auto& line = cluster.network.line(frodo, heron);
  line.bytes_per_second = 5'000;
  line.delay = 300ms;
  heal();
  auto& local = frodo.connect();
  local.subscribe("RADAR");
  cluster.run_for(5s);
  fan.publish("RADAR", "film", std::string(40'000, 'x'));
  local.send("publish", R"("domain":"RADAR","topic":"t","data":"brief","ttl":1000)");
  cluster.run_for(450ms);
  cut_frodo_off();
  cluster.run_for(2s);
  heron.sync_time = 30s;
  fan.tell(publish_request("NEWS", "slow", "x"));
  heal();
  cluster.run_for(90s);
  BOOST_TEST(std::ranges::count(local.events, "film", &Event::topic) == 1);
  BOOST_TEST(std::ranges::none_of(local.events, [](const Event& event) {
    return event.kind == Event::Kind::message && event.topic.empty();
  }));
}

BOOST_AUTO_TEST_CASE(a_job_falls_due_or_dies_by_the_time_that_it_waited) {
  auto& client = bilbo.connect();
  for (const std::string more : {R"("delay":8000)", R"("delay":60000)", R"("ttl":8000)"}) {
    client.call("enqueue", R"("domain":"NEWS","queue":"q","data":"x",)" + more);
  }
  cluster.run_for(9s);
  heal();
  const auto stats = fan.call("stats", R"("domain":"NEWS","queue":"q")");
  BOOST_TEST(stats.ready.value() == 1);
  BOOST_TEST(stats.delayed.value() == 1);
  BOOST_TEST(stats.dead.value() == 1);
}

BOOST_AUTO_TEST_CASE(only_a_message_that_has_waited_says_when_it_was_sent) {
  publish("a", "late", R"("retain":true)");
  cluster.run_for(30s);
  frodo.restart();
  heal();
  publish("b", "prompt", R"("retain":true)");
  const auto late = fan.events.at(0);
  BOOST_TEST(std::abs(late.time - late.sent.value() - 30'000) < 1'000);
  BOOST_TEST(!fan.events.at(1).sent);
  heron.restart();
  cluster.settle();
  const auto kept = bilbo.connect().call("get", R"("domain":"NEWS","topic":"a")");
  BOOST_TEST(kept.messages.value().at(0).sent.value() == late.sent.value());
}

BOOST_AUTO_TEST_CASE(status_tells_a_backlogs_messages_bytes_and_age_across_a_restart) {
  publish("a", "12345", R"("priority":1)");
  cluster.run_for(20s);
  publish("b", "678", R"("priority":9)");
  for (int run = 0; run < 2; ++run, frodo.restart()) {
    BOOST_TEST(backlog().queued == 2);
    BOOST_TEST(backlog().bytes == 8);
    BOOST_TEST(backlog().oldest / 1000 == 20);
  }
}

BOOST_AUTO_TEST_CASE(positions_cost_one_message_a_topic_across_restarts) {
  report(frodo.connect(), 1, 1'000);
  BOOST_TEST(backlog().replaced == 990);
  frodo.crash();
  frodo.start();
  report(frodo.connect(), 1'001, 2'000);
  BOOST_TEST(backlog().queued == 10);
  BOOST_TEST(outbox_rows(frodo) <= 11U);
  heal();
  BOOST_TEST(words(fan.take()) == counting(1'991, 2'000));
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_AUTO_TEST_CASE(positions_are_replaced_below_a_relay_that_is_cut_off) {
  auto& client = bilbo.connect();
  for (int number = 0; number < 200; number += 10) {
    report(client, number + 1, number + 10);
    cluster.run_for(1s);
  }
  BOOST_TEST(bilbo.status().outboxes.value().at(0).queued <= 11);
  heal();
  BOOST_TEST(words(fan.take()) == counting(191, 200));
}

BOOST_AUTO_TEST_CASE(positions_are_replaced_behind_a_backlog_that_is_on_disk_alone) {
  auto& client = frodo.connect();
  for (int number = 0; number < 14; ++number) {
    client.publish("NEWS", "film", std::string(kMiB, 'x'));
  }
  report(client, 1, 100);
  BOOST_TEST(backlog().queued == 24);
  BOOST_TEST(backlog().bytes == static_cast<std::int64_t>(14 * kMiB + 21));
  heal();
  cluster.run_until([&] { return frodo.status().outboxes->empty(); });
  std::erase_if(fan.events, [](const Event& event) { return event.topic == "film"; });
  BOOST_TEST(words(fan.take()) == counting(91, 100));
}

BOOST_AUTO_TEST_CASE(only_a_publish_with_latest_is_replaced_and_only_by_its_like) {
  publish("t", "plain", R"("retain":true)");
  publish("t", "keyed", R"("latest":true,"meta":"<k/>")");
  publish("t", "replaced", R"("latest":true)");
  publish("t", "value", R"("latest":true)");
  publish("t", "passing", R"("latest":true,"retain":false)");
  heal();
  BOOST_TEST(words(fan.take()) == "plain keyed value passing");
}

BOOST_AUTO_TEST_CASE(a_busy_topic_is_not_starved_by_its_own_replacements) {
  cluster.network.line(frodo, heron).bytes_per_second = 2'000;
  heal();
  auto& client = frodo.connect();
  for (int tick = 0; tick < 600; ++tick) {
    client.tell(position(0, std::to_string(tick)));
    client.tell(position(1 + tick % 100, std::string(500, 'x')));
    cluster.run_for(100ms);
    if (tick == 300) fan.events.clear();
  }
  BOOST_TEST(std::ranges::count(fan.events, "ship/0", &Event::topic) > 0);
  BOOST_TEST(backlog().queued < 270);
}

BOOST_AUTO_TEST_CASE(a_large_position_gets_across_a_line_that_keeps_breaking) {
  cluster.network.line(frodo, heron).bytes_per_second = 20'000;
  for (char pass = 'a'; pass < 'm' && fan.events.empty(); ++pass) {
    frodo.connect().call(position(0, std::string(200'000, pass)));
    heal();
    cluster.settle();
    cut_frodo_off();
  }
  BOOST_TEST(!fan.events.empty());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
