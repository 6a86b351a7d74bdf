// Writes that arrive together travel as a block. Nobody may be able to tell.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

void tell_numbers(SimClient& client, const std::string& domain, const std::string& topic, int from,
                  int to) {
  for (int number = from; number <= to; ++number) {
    client.tell(publish_request(domain, topic, std::to_string(number)));
  }
}

std::string history_of(SimClient& client, const std::string& topic) {
  const auto reply = client.call("get", R"("domain":"NEWS","history":99,"topic":")" + topic + '"');
  Names values;
  for (const auto& message : reply.messages.value()) values.push_back(message.data);
  std::sort(values.begin(), values.end());
  return words(values);
}

std::string resuming_after(const Event& seen) {
  return R"("initial":false,)" + after(seen.log, seen.seq);
}

// Memory-only messages wait for the disk until their domain has reserved numbers.
struct WarmNode : OneNode {
  explicit WarmNode(const std::string& settings = {}) : OneNode{settings} {
    client.tell(publish_request("NEWS", "first", "first"));
    cluster.settle();
    client.call("erase", R"("domain":"NEWS","topic":"first")");
  }
};

// Random runs of topics from each node of a chain, to subscribers of every kind at each.
class Traffic : Chain {
 public:
  explicit Traffic(std::uint64_t seed) : random_{seed} {
    for (auto* node : {&heron, &frodo, &bilbo}) {
      publishers_.push_back(&node->connect());
      for (const auto* terms :
           {R"("topic":"t/0")", R"("topic":"t/#")", R"("xpath":"//key[@oid='t/0']")"}) {
        auto& fan = node->connect();
        fan.call("subscribe", R"("sub":"s","domain":"NEWS",)" + std::string{terms});
        fans_.emplace_back(&fan, std::string_view{terms}.find('#') == std::string_view::npos);
      }
    }
  }

  void run() {
    for (int step = 0; step < 25; ++step) {
      fans_[random_() % fans_.size()].first->stall(random_() % 2 == 0);
      if (random_() % 8 == 0) cut_frodo_off();
      if (random_() % 4 == 0) cluster.network.heal();
      publish_some(random_() % publishers_.size());
      cluster.run_for(Duration{random_() % 3'000});
    }
    for (const auto& fan : fans_) fan.first->stall(false);
    heal();
    cluster.run_for(10s);
  }

  void check() {
    const auto& log = fans_[1].first->events;
    Sent by_publisher;
    for (std::size_t at = 0; at < log.size(); ++at) {
      BOOST_TEST_REQUIRE(log[at].seq == at + 1);
      by_publisher[{log[at].data.at(0), log[at].topic}].push_back(describe(log[at], false));
    }
    BOOST_TEST_REQUIRE((by_publisher == sent_));
    for (const auto& [fan, selective] : fans_) {
      BOOST_TEST_REQUIRE((all_of(fan->events, false) == all_of(log, selective)));
    }
    const auto counters = publishers_[0]->call("status").counters.value();
    BOOST_TEST(counters.published == counts_[0]);
  }

 private:
  using Sent = std::map<std::pair<char, std::string>, Names>;  // By publisher and topic.

  static std::string describe(const Event& event, bool whole) {
    const auto own = event.topic + ' ' + event.data + ' ' + std::to_string(event.priority.value());
    if (!whole) return own;
    return own + ' ' + std::to_string(event.seq) + ' ' + std::to_string(event.time) + ' ' +
           words(event.route);
  }

  static Names all_of(const std::vector<Event>& events, bool first_topic_only) {
    Names described;
    for (const auto& event : events) {
      if (!first_topic_only || event.topic == "t/0") described.push_back(describe(event, true));
    }
    return described;
  }

  void publish_some(std::size_t publisher) {
    const auto name = static_cast<char>('0' + publisher);
    Event next{.topic = "t/0", .priority = random_() % 2};
    const auto run_length = 1 + random_() % 30;
    for (auto count = 1 + random_() % 80; count > 0; --count) {
      if (random_() % run_length == 0) next.topic = "t/" + std::to_string(random_() % 3);
      next.data = name + std::to_string(counts_.at(publisher)++);
      auto request = publish_request("NEWS", next.topic, next.data);
      request.priority = next.priority;
      request.persistent = random_() % 200 == 0;
      publishers_[publisher]->tell(std::move(request));
      sent_[{name, next.topic}].push_back(describe(next, false));
    }
  }

  std::mt19937_64 random_;
  std::vector<SimClient*> publishers_;
  std::vector<std::pair<SimClient*, bool>> fans_;  // And whether it selects one topic.
  Sent sent_;
  std::array<std::int64_t, 3> counts_{};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(blocks, WarmNode)

BOOST_AUTO_TEST_CASE(values_that_replace_each_other_fit_however_many_wait_for_the_disk) {
  OneNode tight{"limits/valueBytes=55000\n"};
  auto& client = tight.client;
  int accepted = 0;
  for (int number = 0; number < 30; ++number) {
    client.send(publish_request("NEWS", "t", std::string(4000, 'x')),
                [&](const Reply& reply) { accepted += reply.error ? 0 : 1; });
  }
  tight.cluster.run_for(1s);
  BOOST_TEST(accepted == 30);
}

BOOST_AUTO_TEST_CASE(every_subscriber_gets_each_message_once_and_in_order) {
  for_each_seed(40, [](std::uint64_t seed) {
    Traffic traffic{seed};
    traffic.run();
    traffic.check();
  });
}

BOOST_AUTO_TEST_CASE(a_subscriber_is_handed_runs_wherever_they_were_published) {
  Chain chain;
  auto& fan = chain.heron.connect();
  fan.subscribe("NEWS");
  tell_numbers(fan, "NEWS", "t", 0, 0);
  chain.cluster.settle();
  fan.take();
  for (auto* entry : {&chain.heron, &chain.frodo, &chain.bilbo}) {
    tell_numbers(entry->connect(), "NEWS", "t", 1, 50);
    chain.cluster.settle();
    BOOST_TEST(words(fan.take()) == counting(1, 50));
    BOOST_TEST(std::exchange(fan.longest_run, 0) > 10U, entry->name);
  }
}

BOOST_AUTO_TEST_CASE(publishers_that_are_ahead_of_the_link_are_slowed_and_nothing_is_stored) {
  for (const auto& [publishers, headers] : {std::pair{64, 0}, std::pair{1, 40}}) {
    Chain chain;
    auto& fan = chain.heron.connect();
    fan.subscribe("NEWS");
    fan.on_event = [](const Event& /*event*/) {};
    chain.frodo.disk->is_full = true;
    auto request = publish_request("NEWS", "t", "x");
    for (int name = 0; name < headers; ++name) request.headers.push_back({std::to_string(name)});
    std::vector<SimClient*> clients;
    for (int made = 0; made < publishers; ++made) {
      clients.push_back(&chain.frodo.connect());
      for (int count = 0; count < 1'000; ++count) clients.back()->tell(request);
    }
    chain.cluster.settle();
    for (const auto* client : clients) BOOST_TEST(client->errors.size() == 0U);
    BOOST_TEST(chain.heron.status().counters->delivered == publishers * 1'000);
  }
}

BOOST_AUTO_TEST_CASE(the_rest_that_waits_is_written_though_its_client_has_gone) {
  Chain chain;
  auto& fan = chain.heron.connect();
  fan.subscribe("NEWS", "t");
  auto& flood = chain.frodo.connect();
  for (int count = 0; count < 20; ++count) {
    flood.tell(publish_request("NEWS", "other", std::string(kMiB, 'x')));
  }
  BOOST_TEST_REQUIRE(chain.cluster.run_until([&] { return flood.paused(); }));
  auto& hasty = chain.frodo.connect();
  tell_numbers(hasty, "NEWS", "t", 1, 200);
  BOOST_TEST_REQUIRE(chain.cluster.run_until([&] { return hasty.paused(); }));
  hasty.close();
  chain.cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 200));
}

BOOST_AUTO_TEST_CASE(a_node_that_is_stopping_refuses_each_write_of_a_block) {
  node.turn([&] { node.broker().drain([] {}); });
  tell_numbers(client, "NEWS", "a", 1, 20);
  cluster.settle();
  BOOST_TEST_REQUIRE(client.errors.size() == 20U);
  BOOST_TEST((client.errors.back().code == Code::unavailable));
}

BOOST_AUTO_TEST_CASE(topics_keep_their_last_values) {
  tell_numbers(client, "NEWS", "a", 10, 50);
  tell_numbers(client, "NEWS", "b", 60, 62);
  tell_numbers(client, "NEWS", "a", 70, 71);
  BOOST_TEST(history_of(client, "a") == counting(43, 50) + " 70 71");
  BOOST_TEST(history_of(client, "b") == counting(60, 62));
}

BOOST_AUTO_TEST_CASE(a_subscriber_resumes_from_the_middle_of_a_block) {
  auto& fan = node.connect();
  fan.subscribe("NEWS");
  tell_numbers(client, "NEWS", "a", 1, 40);
  cluster.settle();
  auto& back = node.connect();
  back.subscribe("NEWS", "a", resuming_after(fan.events.at(16)));
  cluster.settle();
  BOOST_TEST(words(back.take()) == counting(18, 40));
}

BOOST_AUTO_TEST_CASE(a_block_that_has_left_memory_is_a_gap) {
  WarmNode small{"limits/logMemoryBytes=16KiB\nqueue/history/maxEntries=1\n"};
  auto& fan = small.node.connect();
  fan.subscribe("NEWS", "a");
  fan.stall(true);
  tell_numbers(small.client, "NEWS", "b", 0, 0);
  tell_numbers(small.client, "NEWS", "a", 1, 40);
  small.cluster.settle();
  tell_numbers(small.client, "NEWS", "b", 1, 5'000);
  small.cluster.settle();
  fan.stall(false);
  small.cluster.settle();
  BOOST_TEST(words(fan.take()) == "gap 40");
}

BOOST_AUTO_TEST_CASE(a_small_log_keeps_the_newest_of_a_large_block) {
  WarmNode small{"limits/logMemoryBytes=4KiB\n"};
  auto& fan = small.node.connect();
  fan.subscribe("NEWS");
  tell_numbers(small.client, "NEWS", "a", 1, 1'000);
  small.cluster.settle();
  auto& back = small.node.connect();
  back.subscribe("NEWS", "a", resuming_after(fan.events.at(994)));
  small.cluster.settle();
  BOOST_TEST(words(back.take()) == counting(996, 1'000));
}

BOOST_AUTO_TEST_CASE(time_moves_on_where_the_last_six_digits_of_seq_wrap) {
  constexpr Seq kWrap = 1'000'000;
  Seq seq = 0;
  while (seq % kWrap < kWrap - 30'000) {
    node.restart();  // Skips the numbers that were reserved.
    auto& writer = node.connect();
    writer.tell(publish_request("NEWS", "a", ""));
    seq = writer.publish("NEWS", "a", "").seq.value();
  }
  auto& fan = node.connect();
  fan.subscribe("NEWS", "", R"("initial":false)");
  tell_numbers(fan, "NEWS", "a", 1, static_cast<int>(kWrap - seq % kWrap) + 5);
  cluster.settle();
  const auto wrapped = fan.events.end() - 6;
  BOOST_TEST_REQUIRE(wrapped->seq % kWrap == 0U);
  BOOST_TEST(wrapped->time > std::prev(wrapped)->time);
}

BOOST_AUTO_TEST_CASE(a_bad_publish_among_good_ones_is_refused_alone) {
  WarmNode strict{"limits/messageBytes=1KiB\n"};
  auto& fan = strict.node.connect();
  fan.subscribe("NEWS");
  const std::vector<std::pair<std::string, std::string>> bad{{"a/+", "x"},
                                                             {"", "x"},
                                                             {std::string{"a\0", 2}, "x"},
                                                             {std::string(1'025, 't'), "x"},
                                                             {"a", std::string(1'025, 'x')}};
  for (const auto& [topic, data] : bad) {
    for (const int before : {0, 5}) {
      tell_numbers(strict.client, "NEWS", "a", 1, before);
      strict.client.tell(publish_request("NEWS", topic, data));
      tell_numbers(strict.client, "NEWS", "a", before + 1, 9);
      strict.cluster.settle();
      BOOST_TEST(words(fan.take()) == counting(1, 9));
      BOOST_TEST(std::exchange(strict.client.errors, {}).size() == 1U);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_limit_on_topics_holds) {
  WarmNode small{"limits/topics=20\n"};
  for (int topic = 0; topic < 30; ++topic) {
    small.client.tell(publish_request("NEWS", std::to_string(topic), "x"));
  }
  BOOST_TEST(small.client.get("NEWS").size() == 20U);
  BOOST_TEST(small.client.errors.size() == 10U);
}

BOOST_AUTO_TEST_CASE(the_limit_on_values_holds) {
  WarmNode small{"limits/valueBytes=16KiB\n"};
  for (int topic = 0; topic < 30; ++topic) {
    small.client.tell(publish_request("NEWS", std::to_string(topic), std::string(1'000, 'x')));
  }
  const auto kept = small.client.get("NEWS").size();
  BOOST_TEST(kept <= 16U);
  BOOST_TEST(small.client.errors.size() == 30 - kept);
}

BOOST_AUTO_TEST_CASE(a_new_value_ends_the_ttl_of_the_old_and_keeps_its_key) {
  client.call("publish", R"("domain":"NEWS","topic":"a","data":"old","ttl":1000)");
  tell_numbers(client, "NEWS", "b", 0, 0);
  tell_numbers(client, "NEWS", "a", 1, 5);
  cluster.settle();
  BOOST_TEST(words(client.get("NEWS", "a")) == "5");

  client.call("publish", R"("domain":"NEWS","topic":"a","data":"old","meta":"<team/>")");
  auto& fan = node.connect();
  fan.subscribe("NEWS", "", R"("initial":false,"xpath":"//team")");
  tell_numbers(client, "NEWS", "b", 0, 0);
  tell_numbers(client, "NEWS", "a", 1, 5);
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 5));
}

BOOST_AUTO_TEST_CASE(no_block_overtakes_a_message_that_waits_for_the_disk) {
  auto& fan = node.connect();
  fan.subscribe("NEWS");
  client.send(publish_request("NEWS", "a", "1"));
  tell_numbers(client, "NEWS", "a", 2, 30);
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 30));
}

BOOST_AUTO_TEST_CASE(each_message_follows_the_rule_for_its_own_topic) {
  const auto rule = clusternode("avalon", "<master><key queryType='EXACT' oid='far'/></master>");
  SimCluster split;
  auto& avalon = split.add("avalon", rule);
  auto& heron = split.add("heron", rule);
  auto& frodo = split.add("frodo", clusternode("heron",
                                               "<master acceptOtherDefault='true'>"
                                               "<key domain='*'/></master>"));
  split.settle();
  auto& fan = heron.connect();
  fan.subscribe("");
  for (auto* entry : {&heron, &heron, &frodo}) {
    auto& publisher = entry->connect();
    tell_numbers(publisher, "", "near", 1, 5);
    tell_numbers(publisher, "", "far", 1, 5);
    split.settle();
  }
  BOOST_TEST_REQUIRE(fan.events.size() == 30U);
  for (const auto& event : fan.events) {
    BOOST_TEST(event.route.back() == (event.topic == "far" ? avalon : heron).name);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
