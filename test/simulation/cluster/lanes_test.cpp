// What goes first on a thin line, and how it gets across one that breaks.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

// The thin line is between frodo and heron, so for bilbo's writes it is the second hop.
struct ThinUplink : Chain {
  ThinUplink() { fan.subscribe("NEWS"); }

  void thin(std::uint64_t bytes_per_second, Duration delay = 300ms) {
    auto& line = cluster.network.line(frodo, heron);
    line.bytes_per_second = bytes_per_second;
    line.delay = delay;
  }
  static void tell(SimClient& client, const std::string& topic, const std::string& data,
                   std::int64_t priority = kDefaultPriority) {
    auto request = publish_request("NEWS", topic, data);
    request.priority = priority;
    client.tell(std::move(request));
  }
  static void flood(SimClient& client, const std::string& topic, int count, std::int64_t priority) {
    for (int number = 0; number < count; ++number) {
      tell(client, topic, std::to_string(number) + std::string(200, ' '), priority);
    }
  }
  std::ptrdiff_t heard(const std::string& topic) const {
    return std::ranges::count(fan.events, topic, &Event::topic);
  }
  Duration time_of_an_alarm(SimClient& client) {
    const auto start = cluster.now();
    tell(client, "alarm", "fire", 9);
    cluster.run_until([&] { return heard("alarm") > 0; });
    return cluster.now() - start;
  }

  SimClient& fan = heron.connect();
};

}  // namespace

BOOST_AUTO_TEST_SUITE(lanes)

BOOST_AUTO_TEST_CASE(an_alarm_passes_an_hour_of_backlog_at_any_hop_and_of_any_lower_priority) {
  for (const auto& [edge, priority] : {std::pair{"frodo", 5}, {"bilbo", 5}, {"frodo", 8}}) {
    ThinUplink story;
    story.cut_frodo_off();
    story.thin(1'200);
    auto& client = story.cluster[edge].connect();
    story.flood(client, "log", 21'000, priority);
    story.heal();
    story.cluster.run_for(30s);
    BOOST_TEST(story.time_of_an_alarm(client) / 1ms < 5'000, edge << ' ' << priority);
    BOOST_TEST(story.heard("log") > 100);
  }
}

BOOST_AUTO_TEST_CASE(an_alarm_passes_a_large_message_that_is_on_its_way) {
  for (const auto* edge : {"frodo", "bilbo"}) {
    ThinUplink story;
    story.cut_frodo_off();
    story.thin(1'200);
    story.heal();
    auto& client = story.cluster[edge].connect();
    const std::string film(100'000, 'x');
    story.tell(client, "film", film);
    story.cluster.run_for(20s);
    BOOST_TEST(story.time_of_an_alarm(client) / 1ms < 5'000, edge);
    BOOST_TEST_REQUIRE(story.cluster.run_until([&] { return story.heard("film") > 0; }, 90s));
    BOOST_TEST((story.fan.events.back().data == film));
  }
}

BOOST_FIXTURE_TEST_CASE(a_topic_keeps_its_order_whatever_the_priorities_and_restarts, ThinUplink) {
  cut_frodo_off();
  thin(5'000);
  for (int number = 1; number <= 60; ++number) {
    auto request = publish_request("NEWS", "t", std::to_string(number));
    request.priority = number % 10;
    frodo.connect().call(std::move(request));
    if (number % 20 == 0) frodo.restart();
  }
  heal();
  cluster.run_for(10s);
  BOOST_TEST(words(fan.take()) == counting(1, 60));
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_topic_whose_writes_are_on_disk_alone_keeps_its_order, ThinUplink) {
  cut_frodo_off();
  auto& client = frodo.connect();
  for (int number = 0; number < 14; ++number) tell(client, "film", std::string(kMiB, 'x'));
  tell(client, "t", "first");
  tell(client, "t", "second", 9);
  cluster.settle();
  heal();
  cluster.run_until([&] { return heard("t") == 2; });
  BOOST_TEST(fan.events.back().data == "second");
}

BOOST_FIXTURE_TEST_CASE(an_urgent_job_passes_the_jobs_of_another_queue, ThinUplink) {
  cut_frodo_off();
  thin(1'200);
  auto& client = frodo.connect();
  const auto bulk = R"("domain":"NEWS","queue":"bulk","data":")" + std::string(200, 'x') + '"';
  for (int number = 0; number < 1'000; ++number) client.tell("enqueue", bulk);
  client.call("enqueue", R"("domain":"NEWS","queue":"help","data":"now","priority":1)");
  heal();
  const auto pulled = fan.call("pull", R"("domain":"NEWS","queue":"help","wait":8000)");
  BOOST_TEST(pulled.jobs.value().size() == 1U);
}

BOOST_FIXTURE_TEST_CASE(urgent_writes_get_most_of_the_line_and_starve_no_others, ThinUplink) {
  cut_frodo_off();
  thin(20'000);
  auto& client = frodo.connect();
  flood(client, "low", 10'000, 0);
  flood(client, "normal", 10'000, 5);
  flood(client, "urgent", 10'000, 9);
  heal();
  cluster.run_for(60s);
  BOOST_TEST(heard("urgent") > 2 * heard("normal"));
  BOOST_TEST(heard("normal") > heard("low"));
  BOOST_TEST(heard("low") > 100);
}

BOOST_AUTO_TEST_CASE(of_two_backlogs_the_more_urgent_gets_more_of_the_line) {
  for (const auto& [high, low] : {std::pair{9, 7}, {4, 2}}) {
    ThinUplink story;
    story.cut_frodo_off();
    story.thin(5'000);
    story.flood(story.frodo.connect(), "low", 1'500, low);
    story.flood(story.frodo.connect(), "high", 1'500, high);
    story.heal();
    story.cluster.run_for(60s);
    BOOST_TEST(story.heard("high") > 2 * story.heard("low"), story.heard("high")
                                                                 << ' ' << story.heard("low"));
    BOOST_TEST(story.heard("low") > 100);
  }
}

BOOST_FIXTURE_TEST_CASE(large_messages_take_no_more_than_their_lanes_share, ThinUplink) {
  cut_frodo_off();
  thin(250'000);
  auto& client = frodo.connect();
  for (int number = 0; number < 8; ++number) tell(client, "film", std::string(kMiB, 'x'), 6);
  flood(client, "urgent", 20'000, 9);
  heal();
  cluster.run_for(20s);
  BOOST_TEST(heard("urgent") * 200 > 10 * 250'000);
}

BOOST_AUTO_TEST_CASE(a_publish_that_expires_on_its_way_goes_no_further_and_leaves_the_value) {
  for (const auto* edge : {"frodo", "bilbo"}) {
    for (const std::int64_t ttl : {500, 10'000}) {
      ThinUplink story;
      story.cut_frodo_off();
      story.thin(5'000, 50ms);
      story.heal();
      auto& client = story.cluster[edge].connect();
      client.publish("NEWS", "t", "old");
      auto late = publish_request("NEWS", "t", std::string(200'000, 'x'));
      late.ttl = ttl;
      BOOST_TEST(client.call(late).state.value() == "queued");
      client.publish("NEWS", "u", "next");
      story.cluster.run_for(60s);
      BOOST_TEST((words(story.fan.take()) == "old next"), edge << ' ' << ttl);
      BOOST_TEST(story.frodo.status().counters->expired == 1);
      BOOST_TEST(story.cluster.network.bytes(story.frodo, story.heron) < 80'000U);
    }
  }
}

BOOST_AUTO_TEST_CASE(nine_tenths_of_a_slow_or_distant_line_carry_payload) {
  for (const auto& [edge, rate] :
       {std::pair{"frodo", 1'200}, {"frodo", 250'000}, {"bilbo", 250'000}}) {
    ThinUplink story;
    story.cut_frodo_off();
    story.thin(rate);
    story.flood(story.cluster[edge].connect(), "log", rate / 6 + 100, kDefaultPriority);
    story.heal();
    story.cluster.run_for(8s);
    const auto before = story.heard("log");
    story.cluster.run_for(20s);
    BOOST_TEST((story.heard("log") - before) * 202 > rate * 18, edge << ' ' << rate);
  }
}

BOOST_AUTO_TEST_CASE(a_large_message_goes_on_where_it_stopped_even_after_a_restart) {
  for (const auto* edge : {"frodo", "bilbo"}) {
    ThinUplink story;
    story.cut_frodo_off();
    story.thin(20'000, 50ms);
    const std::string film(400'000, 'x');
    story.cluster[edge].connect().publish("NEWS", "film", film);
    for (int breaks = 0; breaks < 12 && story.fan.events.empty(); ++breaks) {
      story.heal();
      story.cluster.run_for(3s);
      breaks == 2 ? story.cluster[edge].restart() : story.cut_frodo_off();
    }
    BOOST_TEST_REQUIRE(story.fan.events.size() == 1U);
    BOOST_TEST((story.fan.events[0].data == film));
    BOOST_TEST(story.cluster.network.bytes(story.frodo, story.heron) < 550'000U, edge);
  }
}

BOOST_FIXTURE_TEST_CASE(after_an_outage_the_most_urgent_goes_first, ThinUplink) {
  cut_frodo_off();
  for (const int priority : {0, 5, 7, 3, 9}) {
    tell(frodo.connect(), std::to_string(priority), std::to_string(priority), priority);
  }
  cluster.settle();
  heal();
  BOOST_TEST(words(fan.take()) == "9 7 5 3 0");
}

BOOST_FIXTURE_TEST_CASE(a_backlog_costs_the_line_to_a_relay_nothing_while_it_must_wait,
                        ThinUplink) {
  cut_frodo_off();
  bilbo.connect().publish("NEWS", "t", std::string(5'000, 'x'));
  const auto before = cluster.network.bytes(bilbo, frodo);
  cluster.run_for(120s);
  BOOST_TEST(cluster.network.bytes(bilbo, frodo) - before < 2'000U);
  heal();
  BOOST_TEST(heard("t") == 1);
}

BOOST_FIXTURE_TEST_CASE(a_write_that_waits_for_a_full_master_leaves_the_line_to_others,
                        ThinUplink) {
  cut_frodo_off();
  thin(10'000);
  heron.disk->is_full = true;
  frodo.connect().publish("NEWS", "t", std::string(50'000, 'x'));
  heal();
  cluster.run_for(200s);
  BOOST_TEST(cluster.network.bytes(frodo, heron) < 600'000U);
  heron.disk->is_full = false;
  BOOST_TEST(cluster.run_until([&] { return heard("t") == 1; }));
}

BOOST_FIXTURE_TEST_CASE(a_pull_does_not_overtake_its_connections_job_at_a_relay, ThinUplink) {
  cut_frodo_off();
  thin(50'000, 10ms);
  heal();
  auto& client = bilbo.connect();
  client.send("enqueue",
              R"("domain":"NEWS","queue":"q","data":")" + std::string(60'000, 'x') + '"');
  BOOST_TEST(client.call("pull", R"("domain":"NEWS","queue":"q")").jobs.value().size() == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
