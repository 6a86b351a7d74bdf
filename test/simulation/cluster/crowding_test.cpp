// Subscriptions, names and backlogs that must not stand in the way of others.

#include "test/simulation/cluster/stories.hpp"
#include "test/support/seeded_host.hpp"

namespace blaster::test {
namespace {

constexpr const char* kSmallLog = "limits/logMemoryBytes=8KiB\nlog/maxMessages=1000\n";

std::string named(int number) { return R"("sub":"s)" + std::to_string(number) + '"'; }

Reply use_and_empty(SimClient& client, const std::string& domain) {
  auto published = client.publish(domain, "t", "x");
  client.call("erase", R"("topic":"t","domain":")" + domain + '"');
  return published;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(crowding)

BOOST_AUTO_TEST_CASE(a_quiet_subscriber_gets_no_gap_after_a_trim_and_a_restart) {
  OneNode one{kSmallLog};
  const auto seen = one.client.publish("", "quiet", "old");
  publish_numbers(one.client, "", "busy", 1, 3000);
  one.cluster.settle();
  one.node.restart();
  publish_numbers(one.node.connect(), "", "quiet", 1, 3);
  const auto resume = [&](const std::string& topic) {
    auto& fan = one.node.connect();
    fan.subscribe("", topic, after(seen));
    one.cluster.settle();
    return fan.take();
  };
  BOOST_TEST(words(resume("quiet")) == "1 2 3");
  BOOST_TEST(words(resume("+/never")) == "");
  BOOST_TEST(resume("busy").at(0) == "gap");
}

BOOST_AUTO_TEST_CASE(many_quiet_durables_hold_nothing_back_and_lose_nothing) {
  OneNode one{kSmallLog};
  for (int number = 0; number < 300; ++number) {
    const auto name = std::to_string(number);
    one.client.subscribe("", "+/" + name, named(number) + R"(,"durable":"d)" + name + '"');
  }
  one.client.close();
  publish_numbers(one.node.connect(), "", "busy", 1, 8000);
  one.cluster.run_for(500ms);
  one.node.restart();
  auto& back = one.node.connect("joe");
  back.publish("", "dev/7", "at last");
  const auto listed = back.call("list", R"("kind":"durables")").items.value();
  BOOST_TEST(listed.size() == 300U);
  BOOST_TEST(one.node.disk->size_bytes() < 60 * kKiB);
  back.subscribe("", "+/7", R"("durable":"d7")");
  one.cluster.settle();
  BOOST_TEST(words(back.take()) == "at last");
}

BOOST_FIXTURE_TEST_CASE(costly_queries_take_turns_and_miss_nothing, OneNode) {
  auto& costly = node.connect();
  for (int number = 0; number < 20; ++number) {
    costly.subscribe("", "", named(number) + R"(,"xpath":"//b[preceding-sibling::a]")");
  }
  std::string meta = "<o><a/>";
  for (int count = 0; count < 2000; ++count) meta += "<b/>";
  auto first = publish_request("", "large", "1");
  first.meta = meta + "</o>";
  first.persistent = false;
  client.call(first);
  client.call("publish", R"("topic":"other","data":"no","meta":"<b/>")");
  client.call("publish", R"("topic":"small","data":"2","meta":"<a/><b/>")");
  cluster.settle();
  std::map<std::string, std::string> got;
  for (const auto& event : costly.events) got[event.sub] += event.data;
  BOOST_TEST(got.size() == 20U);
  for (const auto& [sub, data] : got) BOOST_TEST(data == "12");
}

BOOST_AUTO_TEST_CASE(work_that_waits_its_turn_is_shared_out_in_order) {
  SeededHost host{1};
  Loop loop{host};
  std::string done;
  std::list<Timer> timers;
  for (const char name : {'a', 'b', 'c'}) {
    auto self = std::make_shared<Timer*>();
    *self = &timers.emplace_back(loop, [&, name, self] {
      done += name;
      while (loop.has_time()) loop.spend(1000);
      (*self)->in_turn();
    });
    (*self)->in_turn();
  }
  for (int turn = 0; turn < 5; ++turn) loop.run();
  BOOST_TEST(done == "abcab");
}

BOOST_FIXTURE_TEST_CASE(memory_only_publishes_wait_for_a_slow_commit_outside_the_node, OneNode) {
  node.sync_time = 1000s;
  client.send(publish_request("", "t", "persistent"));
  for (int count = 0; count < 40; ++count) {
    client.tell(publish_request("", "t", std::string(kMiB, 'x')));
  }
  cluster.run_for(100ms);
  BOOST_TEST(client.paused());
}

BOOST_AUTO_TEST_CASE(an_abandoned_durable_gives_way_after_an_hour_and_is_told_of_its_loss) {
  OneNode one{"limits/durableBytes=64KiB\nlog/maxBytes=16KiB\nlimits/logMemoryBytes=8KiB"};
  auto& fan = one.node.connect("ann");
  fan.subscribe("", "t", R"("durable":"audit")");
  fan.close();
  const std::string large(40 * kKiB, 'x');
  for (int count = 0; count < 2; ++count) one.client.publish("", "t", large);
  BOOST_TEST(outcome(one.client.publish("", "t", large)) == "full");
  one.cluster.run_for(61min);
  for (int count = 0; count < 30; ++count) {
    BOOST_TEST(outcome(one.client.publish("", "t", large)) == "ok");
  }
  one.cluster.settle();
  BOOST_TEST(one.node.logged("'audit'"));
  one.node.restart();
  auto& back = one.node.connect("ann");
  BOOST_TEST(outcome(back.publish("", "t", "last")) == "ok");
  back.subscribe("", "t", R"("durable":"audit")");
  one.cluster.settle();
  const auto got = back.take();
  BOOST_TEST(words({got.at(0), got.back()}) == "gap last");
}

BOOST_AUTO_TEST_CASE(a_durable_that_was_abandoned_long_ago_gets_no_publisher_refused) {
  OneNode one{"limits/durableBytes=64KiB\n"};
  one.node.connect("ann").subscribe("", "t", R"("durable":"audit")");
  one.cluster.run_for(61min);
  for (int count = 0; count < 5; ++count) {
    BOOST_TEST(outcome(one.client.publish("", "t", std::string(40 * kKiB, 'x'))) == "ok");
  }
}

BOOST_FIXTURE_TEST_CASE(a_closed_connections_many_subscriptions_go_over_several_turns, OneNode) {
  auto& crowd = node.connect();
  for (int number = 0; number < 2000; ++number) {
    crowd.tell("subscribe", R"("domain":"","sub":"s)" + std::to_string(number) + R"(","topic":")" +
                                std::string(1000, 't') + '"');
  }
  crowd.subscribe("", "", R"("group":"g")");
  client.subscribe("", "", R"("group":"g")");
  crowd.close();
  BOOST_TEST(node.status().counters.value().subscriptions > 1);
  publish_numbers(client, "", std::string(1000, 't'), 1, 4);
  cluster.settle();
  BOOST_TEST(words(client.take()) == counting(1, 4));
  BOOST_TEST(node.status().counters.value().subscriptions == 1);
}

BOOST_AUTO_TEST_CASE(only_an_admin_drops_the_durables_of_others) {
  SimCluster cluster;
  auto& node = cluster.add("heron",
                           "security/admins=ann\nsecurity/read[joe]=*\nsecurity/read[ann]=*\n"
                           "security/read[sue]=*",
                           {"ann", "joe", "sue"});
  for (const auto* user : {"joe", "sue"}) node.connect(user).subscribe("", "", R"("durable":"d")");
  const auto drop = [&](const std::string& by, const std::string& whose) {
    Request request{.op = Op::unsubscribe, .durable = "d"};
    request.user = whose;
    return outcome(node.connect(by).call(request));
  };
  BOOST_TEST(drop("joe", "sue") == "forbidden");
  BOOST_TEST(drop("ann", "") == "conflict");
  BOOST_TEST(drop("ann", "sue") == "ok");
  const auto left = [&] { return node.connect("ann").call("list", R"("kind":"durables")").items; };
  BOOST_TEST(left().value().at(0).user.value() == "joe");
  BOOST_TEST(drop("ann", "") == "ok");
  BOOST_TEST(left().value().empty());
}

BOOST_AUTO_TEST_CASE(emptied_domains_make_room_and_their_positions_do_not_pass_for_new_ones) {
  OneNode one{"limits/domains=8"};
  one.client.publish("full", "t", "kept");
  const auto first = use_and_empty(one.client, "d0");
  for (int number = 1; number < 100; ++number) {
    BOOST_TEST(outcome(use_and_empty(one.client, "d" + std::to_string(number))) == "ok");
    one.cluster.run_for(20ms);
  }
  one.cluster.settle();
  BOOST_TEST(one.node.disk->records.size() < 40U);
  BOOST_TEST(words(one.client.get("full")) == "kept");
  publish_numbers(one.client, "d0", "t", 1, 3);
  one.client.subscribe("d0", "", after(first));
  one.cluster.settle();
  BOOST_TEST(words(one.client.take()) == "gap 3");
}

BOOST_AUTO_TEST_CASE(a_connection_that_once_pulled_in_a_domain_does_not_keep_it) {
  SimCluster cluster;
  const auto topology = clusternode("hub", master_of("*"));
  auto& hub = cluster.add("hub", "limits/domains=8\n" + topology);
  auto& edge = cluster.add("edge", topology);
  cluster.settle();
  auto& worker = edge.connect();
  const auto queue_in = [](int number) {
    return R"("queue":"q",)" + field("domain", std::to_string(number));
  };
  worker.call("worker", queue_in(0));
  for (int number = 1; number < 30; ++number) {
    BOOST_TEST(outcome(worker.call("pull", queue_in(number))) == "ok");
    cluster.run_for(5s);
  }
  BOOST_TEST(hub.status().domains.value().size() <= 10U);
  BOOST_TEST(hub.connect().call("stats", queue_in(0)).workers.value_or(0) == 1);

  // In a domain that has been reclaimed, its node is watched as before.
  hub.connect().call("enqueue", queue_in(1) + R"(,"data":"x")");
  BOOST_TEST(worker.call("pull", queue_in(1) + R"(,"lease":3600000)").jobs.value().size() == 1U);
  cluster.run_for(60s);
  BOOST_TEST(hub.connect().call("stats", queue_in(1)).leased.value() == 1);
  edge.crash();
  cluster.run_for(60s);
  BOOST_TEST(hub.connect().call("stats", queue_in(1)).leased.value() == 0);
}

BOOST_AUTO_TEST_CASE(a_reclaimed_domain_does_not_come_back_at_a_start) {
  OneNode one{"limits/domains=8"};
  for (int number = 0; number < 50; ++number) {
    auto request = publish_request("d" + std::to_string(number), "t", "x");
    request.persistent = true;
    request.retain = false;
    request.dedupe = "key";
    one.client.tell(std::move(request));
    one.cluster.run_for(200ms);
  }
  one.node.kill();
  one.node.start();
  BOOST_TEST(one.node.connect().call("status").domains.value().size() <= 10U);
}

BOOST_FIXTURE_TEST_CASE(a_large_domain_keeps_writes_in_order_while_it_loads_its_topics, OneNode) {
  constexpr int kTopics = 300'000;
  for (int number = 0; number < kTopics; ++number) {
    auto request = publish_request("", "t/" + std::to_string(number), "old");
    request.persistent = true;
    client.tell(std::move(request));
  }
  const auto last = client.publish("", "last", "old");
  cluster.settle();
  node.restart();
  auto& back = node.connect();
  back.tell(publish_request("", "t/299999", "new"));
  BOOST_TEST(outcome(node.connect().call("erase", R"("topic":"t/0")")) == "ok");
  back.subscribe("", "", after(last));
  const auto values = back.call("get", R"("domain":"","topic":"t/299999","history":5)").messages;
  BOOST_TEST(words({values.value().at(0).data, values.value().at(1).data}) == "new old");
  BOOST_TEST(words(back.take()) == "new erased:t/0");
  BOOST_TEST(words(back.get("", "t/1")) == "old");
}

BOOST_FIXTURE_TEST_CASE(a_wrong_clock_does_not_stay_in_time, OneNode) {
  client.subscribe("");
  for (const auto offset : {0h, 24h, 0h}) {
    node.wall_offset = offset;
    client.publish("", "t", "x");
  }
  cluster.settle();
  BOOST_TEST(std::abs(client.events.at(2).time - client.events.at(0).time) < 60'000);
}

BOOST_FIXTURE_TEST_CASE(a_ttl_counts_the_time_for_which_the_node_was_down, OneNode) {
  client.call("publish", R"("topic":"a","data":"brief","ttl":8000)");
  client.call("publish", R"("topic":"b","data":"lasting","ttl":3600000)");
  node.kill();
  cluster.run_for(9s);
  node.start();
  cluster.run_for(100ms);
  BOOST_TEST(words(node.connect().get("")) == "lasting");
  const auto commits = node.status().counters.value().commits;
  cluster.run_for(10min);
  BOOST_TEST(node.status().counters.value().commits == commits);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
