// Consumer groups, one promise at a time.

#include "test/simulation/sharing/members.hpp"

namespace blaster::test {
namespace {

std::vector<Item> groups_at(SimNode& node, const std::string& user = "joe") {
  return node.connect(user).call("list", R"("kind":"groups","domain":"NEWS")").items.value();
}

Item only_group(SimNode& node) {
  const auto groups = groups_at(node);
  BOOST_TEST_REQUIRE(groups.size() == 1U);
  return groups.front();
}

void publish_round(SimClient& client, int topics, int round) {
  SimClient::Id last = 0;
  for (int topic = 0; topic < topics; ++topic) {
    last = client.send(publish_request("NEWS", "t" + std::to_string(topic), std::to_string(round)));
  }
  client.wait_for(last);
}

std::map<std::string, std::string> by_topic(SimClient& client) {
  std::map<std::string, std::string> rounds;
  for (const auto& event : std::exchange(client.events, {})) {
    if (event.kind == Event::Kind::message) rounds[event.topic] += event.data;
  }
  return rounds;
}

constexpr std::string_view kThreeReaders =
    "security/read[ann]=NEWS[ann/#],NEWS[both/#]\nsecurity/read[bob]=NEWS[bob/#],NEWS[both/#]\n"
    "security/read[joe]=*\nsecurity/write[joe]=*\n";

// A durable group whose members join, acknowledge and leave at random, while its master restarts.
class MixedRights {
 public:
  explicit MixedRights(std::uint64_t seed)
      : cluster_{seed},
        node_{cluster_.add("heron", std::string{kThreeReaders}, {"ann", "bob", "joe"})},
        options_{R"(,"durable":"d","max":3)" + std::string{seed % 2 == 0 ? kOrdered : ""}} {
    join(node_, options_).close();
  }

  void run() {
    for (int step = 0; step < 80; ++step) act();
    drain({"ann", "bob"});
    for (const auto& [data, topic] : owed_) BOOST_TEST(topic == "joe/t", data << " is held up");
    BOOST_TEST(only_group(node_).lag.value() == std::ssize(owed_));
    drain({"joe"});
    BOOST_TEST(owed_.empty());
    BOOST_TEST(only_group(node_).lag.value() == 0);
  }

 private:
  void act() {
    const Names levels{"ann", "bob", "joe", "both"};
    const auto& user = levels.at(cluster_.below(cluster_.chance(20) ? 3 : 2));
    auto& publisher = node_.connect("joe");
    for (auto left = cluster_.below(4); left > 0; --left) {
      const auto data = std::to_string(++last_);
      publisher.publish("NEWS", owed_[data] = levels.at(cluster_.below(4)) + "/t", data);
    }
    if (cluster_.chance(5)) node_.restart();
    if (auto& member = member_for(user); cluster_.chance(user == "joe" ? 30 : 70))
      acknowledge(member);
    if (cluster_.chance(user == "joe" ? 80 : 30)) member_for(user).close();
  }

  SimClient& member_for(const std::string& user) {
    auto*& member = members_[user];
    if (member == nullptr || !member->open()) member = &join(node_, options_, user);
    cluster_.run_for(20ms);
    return *member;
  }

  bool acknowledge(SimClient& member) {
    const auto events = std::exchange(member.events, {});
    for (const auto& event : events) {
      BOOST_TEST(owed_.erase(event.data) == 1U, event.data << " came again after its ack");
    }
    return !events.empty() && outcome(member.call(ack_for(events.back()))) == "ok";
  }

  void drain(const Names& users) {
    for (const auto& [user, member] : members_) member->close();
    for (bool more = true; std::exchange(more, false);) {
      for (const auto& user : users) more |= acknowledge(member_for(user));
    }
  }

  SimCluster cluster_;
  SimNode& node_;
  std::string options_;
  std::map<std::string, SimClient*> members_;  // By user.
  std::map<std::string, std::string> owed_;    // The topics of the payloads not yet acknowledged.
  int last_ = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(consumer_groups, Chain)

BOOST_AUTO_TEST_CASE(members_at_any_node_share_evenly_and_others_still_get_all) {
  auto& publisher = frodo.connect();
  publisher.publish("NEWS", "t", "before");
  auto& near = join(heron);
  auto& middle = join(frodo);
  auto& far = join(bilbo);
  auto& plain = bilbo.connect();
  plain.subscribe("NEWS", "#", R"("initial":false)");
  auto& rival = bilbo.connect();
  rival.subscribe("NEWS", "#", R"("group":"other")");
  publish_numbers(publisher, "NEWS", "t", 1, 900);
  cluster.settle();
  for (auto* member : {&near, &middle, &far}) BOOST_TEST(member->events.size() > 250U);
  BOOST_TEST(near.longest_run > 1U);
  BOOST_TEST(together({&near, &middle, &far}) == counting(1, 900));
  BOOST_TEST(words(plain.take()) == counting(1, 900));
  BOOST_TEST(words(rival.take()) == counting(1, 900));
}

BOOST_AUTO_TEST_CASE(a_stalled_member_holds_up_nobody_and_what_it_was_not_sent_is_not_lost) {
  for (auto* node : {&heron, &bilbo}) {
    auto& quick = join(frodo);
    auto& stalled = join(*node);
    stalled.stall(true);
    auto& publisher = heron.connect();
    publish_numbers(publisher, "NEWS", "t", 1, 10);
    cluster.settle();
    publish_numbers(publisher, "NEWS", "t", 11, 100);
    cluster.settle();
    BOOST_TEST(quick.events.size() >= 90U);
    stalled.close();
    cluster.settle();
    BOOST_TEST(together({&quick}) == counting(1, 100));
    quick.close();
  }
}

BOOST_AUTO_TEST_CASE(a_group_that_is_not_durable_ends_with_its_last_member) {
  join(bilbo).close();
  cluster.settle();
  heron.connect().publish("NEWS", "t", "unheard");
  BOOST_TEST(groups_at(heron).empty());
  auto& next = join(bilbo);
  cluster.settle();
  BOOST_TEST(next.take().empty());
}

BOOST_AUTO_TEST_CASE(a_member_that_was_cut_off_is_told_and_goes_on) {
  auto& member = join(bilbo);
  auto& publisher = heron.connect();
  publisher.publish("NEWS", "t", "1");
  cluster.settle();
  cut_frodo_off();
  cluster.settle();
  publisher.publish("NEWS", "t", "2");
  heal();
  cluster.settle();
  BOOST_TEST(words(member.take()) == "1 gap 2");
}

BOOST_AUTO_TEST_CASE(a_member_may_join_while_the_master_is_out_of_reach) {
  cut_frodo_off();
  auto& member = join(bilbo, kDurable);
  cluster.settle();
  heron.connect().publish("NEWS", "t", "meanwhile");
  heal();
  cluster.settle();
  BOOST_TEST(words(member.take()) == "meanwhile");
}

BOOST_AUTO_TEST_CASE(a_topic_stays_with_its_member_until_that_leaves) {
  auto& first = join(heron, kOrdered);
  auto& second = join(bilbo, kOrdered);
  auto& publisher = frodo.connect();
  constexpr int kTopics = 3000;
  publish_round(publisher, kTopics, 1);
  auto& late = join(frodo, kOrdered);
  publish_round(publisher, kTopics, 2);
  cluster.settle();
  const auto firsts = by_topic(first);
  const auto seconds = by_topic(second);
  BOOST_TEST(firsts.size() + seconds.size() == std::size_t{kTopics});
  BOOST_TEST(std::min(firsts.size(), seconds.size()) > 1300U);
  for (const auto& [topic, rounds] : firsts) BOOST_TEST_REQUIRE(rounds == "12");
  BOOST_TEST(late.events.empty());

  second.close();
  cluster.settle();
  publish_round(publisher, kTopics, 3);
  cluster.settle();
  const auto then = by_topic(first);
  for (const auto& [topic, rounds] : firsts) BOOST_TEST_REQUIRE(then.contains(topic));
  BOOST_TEST(late.events.size() > 500U);
  BOOST_TEST(then.size() + late.events.size() == std::size_t{kTopics});
  BOOST_TEST(outcome(heron.connect().subscribe("NEWS", "#", R"("group":"g")")) == "conflict");
}

BOOST_AUTO_TEST_CASE(a_member_that_blocks_an_ordered_group_is_put_out) {
  auto& quick = join(heron, kOrdered);
  auto& stuck = join(heron, kOrdered);
  stuck.stall(true);
  auto& publisher = heron.connect();
  for (int number = 0; number < 200; ++number) {
    publisher.publish("NEWS", number % 2 == 0 ? "a" : "b", std::string(100'000, 'x'));
  }
  cluster.run_for(45s);
  BOOST_TEST(quick.events.size() == 200U);
  BOOST_TEST(words(stuck.take()) == "error:full");
}

BOOST_AUTO_TEST_CASE(what_a_departed_member_had_not_acknowledged_goes_to_another) {
  auto& leaver = join(bilbo, kDurable);
  auto& publisher = heron.connect();
  publish_numbers(publisher, "NEWS", "t", 1, 5);
  cluster.settle();
  BOOST_TEST(outcome(leaver.call(ack_for(leaver.events.at(1)))) == "ok");
  auto& heir = join(frodo, kDurable);
  publish_numbers(publisher, "NEWS", "t", 6, 7);
  cluster.settle();
  const auto own = heir.events.at(0);
  leaver.close();
  cluster.settle();
  BOOST_TEST(heir.events.size() == 5U);

  // That came first, so its `ack` does not cover the lower numbers that followed.
  heir.call(ack_for(own));
  heir.close();
  auto& last = join(heron, kDurable);
  cluster.settle();
  BOOST_TEST(together({&last}) == (own.data == "6" ? "3 4 5 7" : "3 4 5 6"));
}

BOOST_AUTO_TEST_CASE(a_crash_repeats_only_what_was_not_acknowledged) {
  auto& idle = join(heron, R"(,"durable":"d","max":1)");
  auto& publisher = heron.connect();
  publisher.publish("NEWS", "t", "1");
  auto& busy = join(heron, kDurable);
  publish_numbers(publisher, "NEWS", "t", 2, 50);
  cluster.settle();
  BOOST_TEST(words(idle.take()) == "1");
  busy.call(ack_for(busy.events.at(47)));
  heron.crash();
  heron.start();
  heron.connect().publish("NEWS", "t", "51");
  BOOST_TEST(only_group(heron).lag.value() == 3);
  auto& next = join(heron, kDurable);
  cluster.settle();
  BOOST_TEST(words(next.take()) == "1 50 51");
}

BOOST_AUTO_TEST_CASE(an_ack_that_fails_during_an_outage_still_takes_effect) {
  auto& member = join(bilbo, kDurable);
  publish_numbers(heron.connect(), "NEWS", "t", 1, 3);
  cluster.settle();
  cut_frodo_off();
  cluster.settle();
  BOOST_TEST(outcome(member.call(ack_for(member.events.at(1)))) == "unavailable");
  member.take();
  heal();
  cluster.settle();
  BOOST_TEST(words(member.take()) == "3");
}

BOOST_AUTO_TEST_CASE(a_group_is_listed_with_its_lag_until_it_is_dropped) {
  auto& member = bilbo.connect("joe");
  member.subscribe("NEWS", "t", R"("group":"g","durable":"d","max":4)");
  auto& publisher = heron.connect();
  publish_numbers(publisher, "NEWS", "t", 1, 10);
  publish_numbers(publisher, "NEWS", "other", 1, 10);
  cluster.settle();
  member.call(ack_for(member.events.at(2)));
  cluster.settle();
  const auto item = only_group(frodo);
  BOOST_TEST(words({item.name, *item.topic, *item.user}) == "g t joe");
  BOOST_TEST((*item.durable && !*item.ordered && *item.members == 1 && *item.bytes > 0));
  BOOST_TEST(*item.leased == 4);
  BOOST_TEST(*item.lag == 7);
  BOOST_TEST(heron.connect().call("list", R"("kind":"durables","domain":"NEWS")").items->empty());

  auto& other = heron.connect("joe");
  other.subscribe("NEWS", "t", R"("group":"g","durable":"d")");
  cluster.settle();
  member.take();
  other.take();
  BOOST_TEST(outcome(member.call("unsubscribe", R"("sub":"s","drop":true)")) == "ok");
  cluster.settle();
  BOOST_TEST(member.take().empty());
  BOOST_TEST(words(other.take()) == "error:not_found");
  heron.restart();
  BOOST_TEST(groups_at(heron).empty());
}

BOOST_AUTO_TEST_CASE(options_that_make_no_sense_are_refused) {
  auto& client = heron.connect();
  for (const auto* more :
       {R"("ordered":true)", R"("group":"g","max":5)", R"("group":"g","durable":"d","max":0)"}) {
    BOOST_TEST(outcome(client.subscribe("NEWS", "t", more)) == "bad_request");
  }
  BOOST_TEST(outcome(join(heron).call("ack", R"("sub":"s","log":"l","seq":1)")) == "bad_request");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(a_durable_group_without_members_holds_the_log_back) {
  OneNode one{"log/maxMessages=10\nlimits/logMemoryBytes=4KiB\n"};
  join(one.node, kDurable).close();
  publish_numbers(one.client, "NEWS", "t", 1, 900);
  one.cluster.settle();
  one.node.restart();
  auto& member = join(one.node, kDurable);
  one.cluster.settle();
  BOOST_TEST(words(member.take()) == counting(1, 900));
}

BOOST_AUTO_TEST_CASE(a_member_gets_only_what_it_may_read_and_the_rest_waits) {
  SimCluster cluster;
  const auto settings = clusternode("heron", master_of("NEWS")) +
                        "security/read[ann]=NEWS[open/#]\nsecurity/read[joe]=*\n"
                        "security/write[joe]=*\nsecurity/read[frodo]=*\n";
  auto& heron = cluster.add("heron", settings + waited_for("frodo"), {"ann", "joe", "frodo"});
  auto& frodo = cluster.add("frodo", settings, {"ann", "joe"});
  cluster.settle();
  join(heron, kDurable).close();
  auto& ann = join(frodo, kDurable, "ann");
  auto& publisher = heron.connect("joe");
  for (const auto* topic : {"secret/1", "open/2", "secret/3", "open/4"}) {
    publisher.publish("NEWS", topic, topic);
  }
  BOOST_TEST(outcome(publisher.call(
                 "request", R"("domain":"NEWS","topic":"secret/1","data":"")")) == "not_found");
  cluster.settle();
  BOOST_TEST(words(ann.take()) == "open/2 open/4");
  BOOST_TEST(groups_at(frodo, "ann").empty());
  BOOST_TEST(outcome(ann.call("unsubscribe", R"("group":"g","domain":"NEWS")")) == "forbidden");
  auto& joe = join(heron, kDurable);
  cluster.settle();
  BOOST_TEST(words(joe.take()) == "secret/1 secret/3");
}

BOOST_AUTO_TEST_CASE(what_no_present_member_may_read_holds_up_nobody_however_much_it_is) {
  SimCluster cluster;
  auto& node = cluster.add("heron", std::string{kThreeReaders}, {"ann", "bob", "joe"});
  auto& leaver = join(node, kDurable);
  auto& publisher = node.connect("joe");
  const std::string large(kMiB, 'x');
  for (int number = 0; number < 5; ++number) publisher.publish("NEWS", "joe/held", large);
  auto& ann = join(node, kDurable, "ann");
  leaver.close();
  for (int number = 1; number <= 10; ++number) {
    publisher.publish("NEWS", "joe/skipped", large);
    publisher.publish("NEWS", "ann/t", std::to_string(number));
  }
  cluster.settle();
  BOOST_TEST_REQUIRE(ann.events.size() == 10U);
  ann.call(ack_for(ann.events.at(8)));
  node.restart();
  auto& back = join(node, kDurable, "ann");
  cluster.settle();
  BOOST_TEST(words(back.take()) == "10");
}

BOOST_AUTO_TEST_CASE(a_late_ack_counts_though_a_restarted_master_has_passed_over_its_message) {
  SimCluster cluster;
  const auto topology = clusternode("heron", master_of("NEWS"));
  auto& master = cluster.add("heron", topology);
  auto& relay = cluster.add("frodo", topology);
  const auto with_users = [&](const std::string& name, const std::string& rules) -> SimNode& {
    return cluster.add(name, rules + std::string{kThreeReaders}, {"ann", "bob", "joe"});
  };
  auto& below = with_users("bilbo", clusternode("frodo", master_of("NEWS", "stratum='1'")));
  auto& beside = with_users("golan", topology);
  cluster.settle();
  join(master, kDurable).close();
  auto& ann = join(below, kDurable, "ann");
  join(beside, kDurable, "bob");
  master.connect().publish("NEWS", "ann/t", "once");
  cluster.settle();
  BOOST_TEST_REQUIRE(ann.events.size() == 1U);

  master.kill();
  cluster.network.cut(relay, master);
  master.start();
  cluster.run_for(10s);
  cluster.network.heal();
  // This gets through before the member's next try to join.
  const auto ack = ack_for(ann.events.front());
  for (int tries = 0; outcome(ann.call(ack)) != "ok"; ++tries) BOOST_TEST_REQUIRE(tries < 100'000);
  cluster.settle();
  BOOST_TEST(words(ann.take()) == "once");
}

BOOST_AUTO_TEST_CASE(members_with_different_rights_come_and_go_and_each_message_is_done_once) {
  for_each_seed(30, [](std::uint64_t seed) { MixedRights{seed}.run(); });
}

BOOST_AUTO_TEST_CASE(a_group_that_is_made_durable_keeps_only_what_its_members_may_read) {
  SimCluster cluster;
  auto& node = cluster.add("heron",
                           "security/read[ann]=NEWS[open/#]\nsecurity/read[bob]=NEWS[other/"
                           "#]\nsecurity/write[joe]=*\nlimits/durableBytes=1MiB\n",
                           {"ann", "bob", "joe"});
  auto& first = join(node, {}, "ann");
  BOOST_TEST(outcome(node.connect("bob").subscribe("NEWS", "#", R"("group":"g","durable":"d")")) ==
             "conflict");
  auto& second = join(node, kDurable, "ann");
  auto& publisher = node.connect("joe");
  const auto secret = publish_request("NEWS", "secret", std::string(kMiB, 'x'));
  for (int number = 0; number < 8; ++number) BOOST_TEST(outcome(publisher.call(secret)) == "ok");
  publisher.publish("NEWS", "open/1", "1");
  cluster.settle();
  BOOST_TEST(together({&first, &second}) == "1");
}

BOOST_FIXTURE_TEST_CASE(topics_keep_their_members_through_a_failover, Replicated) {
  auto& first = join(cluster["bilbo"], kOrdered);
  auto& second = join(cluster["golan"], kOrdered);
  auto& publisher = cluster["golan"].connect();
  publish_round(publisher, 20, 1);
  cluster.settle();
  const auto before = by_topic(first);
  second.take();
  cluster.leader().kill();
  for (int topic = 19; topic >= 0; --topic)
    publisher.publish("NEWS", "t" + std::to_string(topic), "1");
  cluster.run_for(10s);
  BOOST_TEST(before.size() == 10U);
  BOOST_TEST((by_topic(first) == before));
  BOOST_TEST(by_topic(second).size() == 10U);
}

}  // namespace blaster::test
