// Slow, distant, breaking and metered lines.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

constexpr std::uint64_t kModem = 1200;  // Bytes a second: 9.6 kbit/s.
constexpr std::uint64_t kSatellite = 250'000;
constexpr std::size_t kFilmBytes = 400'000;
const std::string kQueue = R"("domain":"NEWS","queue":"q")";

std::string filler(std::size_t size, char letter = 'x') {
  return std::string(size, letter);  // NOLINT(modernize-return-braced-init-list)
}

struct ThinChain : Chain {
  void shape(const SimNode& near, std::uint64_t rate, Duration round_trip) {
    auto& line = cluster.network.line(near, &near == &bilbo ? frodo : heron);
    line.bytes_per_second = rate;
    line.delay = round_trip / 2;
    cluster.network.cut(near, &near == &bilbo ? frodo : heron);
    heal();
    cluster.run_for(3 * round_trip);
  }
  std::uint64_t crossed() {
    return cluster.network.bytes(frodo, heron) + cluster.network.bytes(heron, frodo);
  }
  // The clients' workers wait for `ready`, and pull four times an hour besides.
  std::uint64_t crossed_in_a_day(SimClient* worker = nullptr) {
    const auto before = crossed();
    for (int quarter = 0; quarter < 24 * 4; ++quarter) {
      if (worker != nullptr) worker->send("pull", R"("domain":"NEWS","queues":["q"],"max":1)");
      cluster.run_for(15min);
    }
    BOOST_TEST_MESSAGE("bytes in a day: " << crossed() - before);
    return crossed() - before;
  }
  Duration time_until(const std::function<bool()>& done, Duration limit) {
    const auto began = cluster.now();
    BOOST_TEST_REQUIRE(cluster.run_until(done, limit));
    return cluster.now() - began;
  }
  // For longer than any story.
  Job hold_a_job(SimClient& worker) {
    heron.connect().call("enqueue", kQueue + R"(,"data":"x")");
    return worker.call("pull", kQueue + R"(,"lease":900000)").jobs.value().at(0);
  }
  Reply slow_call(SimClient& client, std::string_view op, std::string_view fields) {
    const auto id = client.send(op, fields);
    time_until([&] { return client.replies.contains(id); }, 1h);
    return client.replies.at(id);
  }
  // Of the line's capacity, while a backlog of about a minute crosses it.
  double share_of_payload(SimNode& from, SimNode& to, std::uint64_t rate, std::size_t size) {
    auto& reader = to.connect("ann");
    reader.subscribe("NEWS", from.name, R"("initial":false)");
    auto& writer = from.connect("joe");
    const auto count = rate * 60 / size;
    for (std::size_t sent = 0; sent < count; ++sent) {
      writer.send(publish_request("NEWS", from.name, filler(size)));
    }
    const auto took = time_until([&] { return reader.events.size() == count; }, 10min);
    return 60s / std::chrono::duration<double>{took};
  }
  // What each line carries towards a subscriber, which resumes if it has to, until it has a film.
  std::pair<std::uint64_t, std::uint64_t> bytes_through_a_crash(bool up, const std::string& victim,
                                                                Duration at) {
    for (auto* near : {&bilbo, &frodo}) shape(*near, 2'000, 200ms);
    auto &from = up ? bilbo : heron, &to = up ? heron : bilbo;
    const auto resume = after(heron.connect().publish("NEWS", "film", "start"));
    auto* reader = &to.connect("ann");
    reader->subscribe("NEWS", "", resume);
    from.connect("joe").send(publish_request("NEWS", "film", filler(kFilmBytes)));
    cluster.run_for(at);
    cluster[victim].crash();
    cluster[victim].start();
    if (!reader->open()) (reader = &to.connect("ann"))->subscribe("NEWS", "", resume);
    time_until([&] { return !reader->events.empty(); }, 20min);
    BOOST_TEST((reader->take() == Names{filler(kFilmBytes)}));
    cluster.run_for(1min);
    return {cluster.network.bytes(from, frodo), cluster.network.bytes(frodo, to)};
  }
};

double in_seconds(Duration time) { return std::chrono::duration<double>{time}.count(); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(lines, ThinChain)

BOOST_AUTO_TEST_CASE(a_backlog_fills_any_line_either_way_and_its_rate_is_measured) {
  for (const auto& [rate, round_trip, size] :
       {std::tuple{kModem, 600ms, 200}, {kModem, 2000ms, 200}, {kSatellite, 600ms, 4000}}) {
    shape(frodo, rate, round_trip);
    const auto since = link_at(frodo, "heron").since;
    BOOST_TEST(share_of_payload(frodo, heron, rate, size) > 0.9);
    BOOST_TEST(share_of_payload(heron, frodo, rate, size) > 0.9);
    cluster.run_for(10s);
    const auto link = link_at(frodo, "heron");
    BOOST_TEST((link.since == since));
    for (const auto measured : {link.rate.value(), link.rate_in.value()}) {
      BOOST_TEST(static_cast<double>(measured) / static_cast<double>(rate) == 1.0,
                 boost::test_tools::tolerance(0.2));
    }
    for (auto* node : {&frodo, &heron}) node->restart();
  }
}

BOOST_AUTO_TEST_CASE(a_line_whose_route_gets_longer_is_filled_again) {
  shape(frodo, kSatellite, 20ms);
  cluster.network.line(frodo, heron).delay = 700ms;
  BOOST_TEST(share_of_payload(heron, frodo, kSatellite, 20'000) > 0.3);
}

BOOST_AUTO_TEST_CASE(another_subscription_and_a_call_pass_a_large_message_on_its_way_down) {
  shape(frodo, kModem, 600ms);
  auto &charts = frodo.connect("ann"), &alarms = frodo.connect("bob");
  charts.subscribe("NEWS", "chart");
  alarms.subscribe("NEWS", "alarm");
  auto& writer = heron.connect("joe");
  writer.publish("NEWS", "chart", filler(200'000));
  writer.publish("NEWS", "chart", "next");
  cluster.run_for(30s);
  writer.publish("NEWS", "alarm", "fire");
  BOOST_TEST(in_seconds(time_until([&] { return !alarms.events.empty(); }, 1min)) < 5);
  BOOST_TEST(outcome(alarms.call("list", R"("domain":"NEWS","kind":"queues")")) == "ok");
  BOOST_TEST(charts.events.empty());
  time_until([&] { return charts.events.size() == 2; }, 150s);
  BOOST_TEST((charts.take() == Names{filler(200'000), "next"}));
}

BOOST_AUTO_TEST_CASE(a_large_message_goes_on_after_each_break_in_both_directions) {
  shape(frodo, 10'000, 200ms);
  for (const auto& [from, to] : {std::pair{&heron, &frodo}, {&frodo, &heron}}) {
    auto& reader = to->connect("ann");
    reader.subscribe("NEWS", to->name);
    const auto data = "\"quoted\"\n" + filler(400'000, to->name.front());
    const auto before = crossed();
    from->connect("joe").send(publish_request("NEWS", to->name, data));
    for (int breaks = 0; breaks < 20 && reader.events.empty(); ++breaks) {
      cluster.run_for(5s);
      cut_frodo_off();
      heal();
    }
    BOOST_TEST((reader.take() == Names{data}));
    BOOST_TEST(crossed() - before < 600'000U);
  }
}

BOOST_AUTO_TEST_CASE(a_large_message_goes_on_after_a_crash_of_any_node_on_its_way) {
  for (const bool up : {true, false}) {
    for (const auto* victim : {"bilbo", "frodo", "heron"}) {
      for (const auto at : {80s, 280s}) {
        BOOST_TEST_INFO_SCOPE((up ? "up, " : "down, ") << victim << " at " << at.count());
        ThinChain chain;
        const auto [near, far] = chain.bytes_through_a_crash(up, victim, at);
        BOOST_TEST(near < kFilmBytes * 5 / 4);
        BOOST_TEST(far < kFilmBytes * 5 / 4);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_relay_keeps_a_large_write_for_as_long_as_it_is_on_its_way_further) {
  shape(bilbo, 10'000, 200ms);
  shape(frodo, kModem, 200ms);
  auto& reader = heron.connect("ann");
  reader.subscribe("NEWS");
  bilbo.connect("joe").send(publish_request("NEWS", "film", filler(1'000'000)));
  cluster.run_for(12min);
  cut_frodo_off();
  cluster.run_for(10min);
  heal();
  time_until([&] { return !reader.events.empty(); }, 20min);
  BOOST_TEST(cluster.network.bytes(frodo, heron) < 1'100'000U);
  BOOST_TEST(cluster.network.bytes(bilbo, frodo) < 1'100'000U);
  cluster.run_for(7min);
  for (auto* node : {&frodo, &heron}) BOOST_TEST(!node->disk->first_key(starting_with("p")));
}

BOOST_AUTO_TEST_CASE(a_large_message_crosses_once_for_two_subscriptions) {
  shape(frodo, 10'000, 200ms);
  auto& reader = frodo.connect("ann");
  reader.subscribe("NEWS", "chart");
  reader.subscribe("NEWS", "#", R"("sub":"all")");
  const auto before = crossed();
  heron.connect("joe").publish("NEWS", "chart", filler(100'000));
  time_until([&] { return reader.events.size() == 2; }, 1min);
  BOOST_TEST(crossed() - before < 110'000U);
}

BOOST_AUTO_TEST_CASE(a_job_that_outlasts_its_lease_on_the_way_is_still_the_workers) {
  for (auto* slow_from : {&frodo, &bilbo}) {
    shape(frodo, 0, 2ms);
    shape(*slow_from, kModem, 2s);
    auto &worker = bilbo.connect("ann"), &rival = heron.connect("bob");
    rival.call("enqueue", kQueue + R"(,"data":")" + filler(100'000) + '"');
    const auto jobs = slow_call(worker, "pull", kQueue + R"(,"lease":20000)").jobs.value();
    BOOST_TEST_REQUIRE(jobs.size() == 1U);
    BOOST_TEST(rival.call("pull", kQueue).jobs->empty());
    BOOST_TEST(outcome(worker.call("done", receipt_of(jobs[0]))) == "ok");
  }
}

BOOST_AUTO_TEST_CASE(a_large_value_is_read_through_a_relay) {
  shape(frodo, kModem, 2s);
  heron.connect("joe").publish("NEWS", "chart", filler(50'000));
  const auto reply = slow_call(bilbo.connect("ann"), "get", R"("domain":"NEWS","topic":"chart")");
  BOOST_TEST((reply.messages.value().at(0).data == filler(50'000)));
}

BOOST_AUTO_TEST_CASE(leases_outlast_large_transfers_both_ways) {
  shape(frodo, kModem, 2s);
  auto &worker = frodo.connect("ann"), &rival = heron.connect("bob");
  const auto job = hold_a_job(worker);
  frodo.connect("cy").subscribe("NEWS", "chart");
  rival.publish("NEWS", "chart", filler(200'000));
  auto& writer = frodo.connect("joe");
  writer.send(publish_request("NEWS", "film", filler(100'000)));
  for (int count = 0; count < 500; ++count)
    writer.send(publish_request("NEWS", "log", filler(200)));
  cluster.run_for(200s);
  BOOST_TEST(rival.call("pull", kQueue).jobs->empty());
  BOOST_TEST(outcome(worker.call("done", receipt_of(job))) == "ok");
}

BOOST_AUTO_TEST_CASE(a_lease_outlasts_a_line_that_slows_down_with_minutes_of_bytes_on_it) {
  shape(frodo, kSatellite, 600ms);
  auto &worker = frodo.connect("ann"), &rival = heron.connect("bob");
  const auto job = hold_a_job(worker);
  frodo.connect("joe").send(publish_request("NEWS", "film", filler(4'000'000)));
  cluster.run_for(8s);
  cluster.network.line(frodo, heron).bytes_per_second = kModem;
  cluster.run_for(8min);
  BOOST_TEST(rival.call("pull", kQueue).jobs->empty());
  const auto began = cluster.now();
  BOOST_TEST(outcome(worker.call("done", receipt_of(job))) == "ok");
  BOOST_TEST(in_seconds(cluster.now() - began) < 5);
}

BOOST_AUTO_TEST_CASE(latest_skips_at_the_far_end_of_a_line_and_takes_nothing_from_others) {
  shape(frodo, 10'000, 200ms);
  auto &current = bilbo.connect("ann"), &thorough = bilbo.connect("bob");
  current.subscribe("NEWS", "radar", R"("latest":true)");
  thorough.subscribe("NEWS", "radar");
  auto& writer = heron.connect("joe");
  for (int number = 1; number <= 300; ++number) {
    writer.publish("NEWS", "radar", std::to_string(number) + filler(4000));
    cluster.run_for(100ms);
  }
  BOOST_TEST(std::stoi(current.events.back().data) > 270);
  BOOST_TEST(thorough.events.size() < 100U);
  time_until([&] { return thorough.events.size() == 300; }, 3min);
  BOOST_TEST(std::stoi(current.events.back().data) == 300);
}

BOOST_AUTO_TEST_CASE(an_idle_link_costs_little) { BOOST_TEST(crossed_in_a_day() < 30'000U); }

BOOST_AUTO_TEST_CASE(an_idle_link_with_an_idle_worker_costs_little_and_still_brings_a_job) {
  auto& worker = frodo.connect("ann");
  worker.call("worker", kQueue);
  BOOST_TEST(crossed_in_a_day(&worker) < 60'000U);

  auto& boss = heron.connect("joe");
  BOOST_TEST(boss.call("stats", kQueue).workers.value() == 1);
  boss.call("enqueue", kQueue + R"(,"data":"x")");
  time_until([&] { return !worker.events.empty(); }, 1s);
  BOOST_TEST(worker.call("pull", kQueue + R"(,"lease":900000)").jobs->size() == 1U);
  cluster.run_for(1min);
  BOOST_TEST(boss.call("pull", kQueue).jobs->empty());
  cluster.network.silence(frodo, heron);
  cluster.run_for(12s);
  BOOST_TEST(boss.call("pull", kQueue).jobs->size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_lease_and_an_ephemeral_id_cost_an_idle_link_little_and_still_go) {
  auto &worker = frodo.connect("ann"), &boss = heron.connect("joe");
  const std::string registry = R"("domain":"NEWS","registry":"r")";
  const auto registered = [&] {
    return words(boss.call("query", registry + R"(,"where":{"set":"S"})").ids.value());
  };
  worker.call("worker", kQueue);
  worker.send("inbox", R"("domain":"NEWS")");
  worker.call("register", registry + R"(,"set":"S","ids":["ann"],"ephemeral":true)");
  boss.call("enqueue", kQueue + R"(,"data":"x")");
  BOOST_TEST(worker.call("pull", kQueue + R"(,"lease":172800000)").jobs->size() == 1U);
  BOOST_TEST(crossed_in_a_day() < 120'000U);
  BOOST_TEST(registered() == "ann");
  BOOST_TEST(boss.call("pull", kQueue).jobs->empty());

  cut_frodo_off();
  cluster.run_for(5s);
  heal();
  cluster.run_for(1min);
  BOOST_TEST(boss.call("pull", kQueue).jobs->empty());
  cluster.network.silence(frodo, heron);
  cluster.run_for(12s);
  BOOST_TEST(registered() == "");
  BOOST_TEST(boss.call("pull", kQueue).jobs->size() == 1U);
  heal();
  cluster.run_for(1min);
  BOOST_TEST(registered() == "ann");
}

BOOST_AUTO_TEST_CASE(ephemeral_values_cost_an_idle_link_little_and_still_go_and_return) {
  auto& watcher = heron.connect("joe");
  watcher.subscribe("NEWS");
  const auto come = [this](const std::string& name) -> SimClient& {
    auto& client = bilbo.connect("ann");
    auto request = publish_request("NEWS", name, name);
    request.ephemeral = true;
    request.persistent = false;
    client.call(request);
    return client;
  };
  const auto seen_within = [&](Duration time) {
    cluster.run_for(time);
    return words(watcher.take());
  };
  come("ada");
  auto& leaver = come("bob");
  BOOST_TEST(seen_within(1min) == "ada bob");
  const auto before = crossed();
  BOOST_TEST(seen_within(20min) == "");
  BOOST_TEST((crossed() - before) * 72 < 120'000U);
  leaver.close();
  BOOST_TEST(seen_within(1s) == "erased:bob");

  for (auto* near : {&frodo, &bilbo}) {
    BOOST_TEST(seen_within(1min) == "");
    cluster.network.silence(*near, near == &frodo ? heron : frodo);
    BOOST_TEST(seen_within(9s) == "");
    BOOST_TEST(seen_within(8s) == "erased:ada");
    cluster.network.heal();
    BOOST_TEST(seen_within(1min) == "ada");
  }
  cut_frodo_off();
  heal();
  BOOST_TEST(seen_within(1min) == "");
  heron.restart();
  cluster.run_for(20s);
  BOOST_TEST(words(heron.connect("joe").get("NEWS")) == "ada");
}

BOOST_AUTO_TEST_CASE(a_resting_link_that_dies_is_found_out_at_once_by_work) {
  cluster.run_for(95s);
  cluster.network.silence(frodo, heron);
  frodo.connect("joe").send(publish_request("NEWS", "t", "x"));
  cluster.run_for(11s);
  BOOST_TEST(link_at(frodo, "heron").state == "down");
  cluster.run_for(30s);
  BOOST_TEST(link_at(heron, "frodo").state == "down");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
