// A master that serves while it loads a large domain.

#include "test/simulation/sharing/members.hpp"

namespace blaster::test {
namespace {

// As the SOCKET gateway publishes.
Request with_options(const std::string& topic, const std::string& meta, TopicOptions options = {}) {
  auto request = publish_request("NEWS", topic, topic);
  request.meta = meta;
  options.keep_key = options.rising_time = true;
  request.options = std::move(options);
  return request;
}

// heron has more in NEWS than it loads before it serves.
struct Large : Chain {
  static constexpr int kMessages = 330;

  explicit Large(bool plain = true) : Chain{"queue/history/maxEntries=1\n"} {
    auto& publisher = heron.connect();
    for (int number = 0; number < kMessages; ++number) {
      auto request = with_options("t/large", "");
      if (plain) request.options.reset();
      request.data = std::string(kMiB, 'x');
      publisher.call(std::move(request));
    }
  }

  bool loading() {
    auto& reader = heron.connect();
    const auto get = reader.send("get", R"("domain":"NEWS","topic":"none")");
    heron.connect().call("ping");
    heron.connect().call("ping");
    return !reader.replies.contains(get);
  }
  std::string with_key(const std::string& colour) {
    cluster.settle();
    Names found;
    const auto reply =
        heron.connect().call("get", R"("domain":"NEWS","topic":"+","xpath":"//)" + colour + '"');
    for (const auto& value : reply.messages.value()) found.push_back(value.data);
    return words(found);
  }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(loading)

BOOST_FIXTURE_TEST_CASE(plain_publishes_are_taken_at_once_and_inherit_their_keys, Large) {
  auto& client = heron.connect();
  for (const std::string topic : {"kept", "changed", "erased"}) {
    client.call("publish",
                R"("domain":"NEWS","meta":"<blue/>","data":"old","topic":")" + topic + '"');
  }
  client.call("erase", R"("domain":"NEWS","topic":"erased")");
  client.call(with_options("legacy", "<blue/>"));
  heron.restart();

  auto& back = heron.connect();
  back.tell("publish", R"("domain":"NEWS","topic":"changed","meta":"<red/>","data":"unstored")");
  back.tell("publish", R"("domain":"NEWS","topic":"fresh","meta":"<blue/>","data":"unstored")");
  for (const auto* topic : {"kept", "changed", "erased", "fresh", "legacy"}) {
    back.tell(publish_request("NEWS", topic, topic));
  }
  BOOST_TEST(loading());
  BOOST_TEST(with_key("blue") == "fresh kept legacy");
  BOOST_TEST(with_key("red") == "changed");
}

BOOST_AUTO_TEST_CASE(xmlblasters_publishes_are_taken_at_once_and_keep_their_keys_and_rules) {
  Large large{false};
  auto& client = large.heron.connect();
  client.call(with_options("blue", "<blue/>"));
  client.call(with_options("bare", ""));
  large.heron.restart();

  auto& back = large.heron.connect();
  for (const auto* topic : {"blue", "bare", "fresh"}) {
    back.tell(with_options(topic, "<red/>", {.readonly = true}));
  }
  BOOST_TEST(large.loading());
  BOOST_TEST(large.with_key("blue") == "blue");
  BOOST_TEST(large.with_key("red") == "fresh");
  BOOST_TEST(outcome(back.publish("NEWS", "bare", "again")) == "ok");
  BOOST_TEST(outcome(back.publish("NEWS", "fresh", "again")) == "conflict");
}

BOOST_FIXTURE_TEST_CASE(a_write_that_needs_the_values_waits_and_holds_up_nobody, Large) {
  const auto first = heron.connect().call(with_options("same", ""));
  heron.restart();
  auto& local = heron.connect();
  const auto unchanged = local.send(with_options("same", "", {.if_changed = true}));
  const auto behind = local.send(publish_request("NEWS", "same", "behind"));
  BOOST_TEST(loading());
  BOOST_TEST((local.wait_for(unchanged).seq == first.seq));
  BOOST_TEST(outcome(local.wait_for(behind)) == "ok");
  BOOST_TEST(words(local.get("NEWS", "same")) == "behind");
}

BOOST_FIXTURE_TEST_CASE(waiting_writes_outlast_their_connection_and_hold_up_nobody, Large) {
  heron.restart();
  auto& leaver = heron.connect();
  cluster.run_for(Duration{1});
  leaver.tell(with_options("alone", "", {.if_changed = true}));
  leaver.tell(with_options("followed", "", {.if_changed = true}));
  leaver.close();
  cluster.run_for(Duration{70});
  auto& next = heron.connect();
  const auto later = next.send(publish_request("NEWS", "followed", "later"));
  BOOST_TEST(loading());
  BOOST_TEST(outcome(next.wait_for(later)) == "ok");
  BOOST_TEST(words(next.get("NEWS", "alone")) == "alone");
  BOOST_TEST(words(next.get("NEWS", "followed")) == "later");
}

BOOST_FIXTURE_TEST_CASE(once_much_waits_for_clients_that_have_gone_more_is_refused, Large) {
  heron.restart();
  auto waiting = with_options("", "", {.if_changed = true});
  waiting.data = std::string(6 * kMiB, 'x');
  for (const auto* topic : {"a", "b", "c"}) {
    auto& leaver = heron.connect();
    cluster.run_for(Duration{1});
    waiting.topic = topic;
    leaver.tell(waiting);
    leaver.close();
  }
  cluster.run_for(Duration{70});
  auto& next = heron.connect();
  const auto refused = next.send(with_options("e", "", {.if_changed = true}));
  const auto plain = next.send(publish_request("NEWS", "plain", "x"));
  BOOST_TEST(outcome(next.wait_for(refused)) == "unavailable");
  BOOST_TEST(outcome(next.wait_for(plain)) == "ok");
  cluster.settle();
  for (const auto* topic : {"a", "b", "c"}) BOOST_TEST(next.get("NEWS", topic).size() == 1U);
  BOOST_TEST(outcome(next.call(with_options("e", "", {.if_changed = true}))) == "ok");
}

BOOST_AUTO_TEST_CASE(a_rule_holds_before_the_rules_have_been_loaded) {
  Large large{false};  // NEWS uses up the time that a start gives to loading.
  const auto at_radar = [](const std::string& topic, TopicOptions options = {}) {
    auto request = with_options(topic, "", std::move(options));
    request.domain = "RADAR";
    request.persistent = true;
    return request;
  };
  auto& client = large.heron.connect();
  for (int number = 0; number < 5'000; ++number) {
    client.tell(at_radar("r/" + std::to_string(number), {.history = 2, .configure_only = true}));
  }
  for (int round = 0; round < 4; ++round) client.call(at_radar("z/deep", {.history = 3}));
  client.call(at_radar("z/fixed", {.readonly = true}));
  large.heron.restart();
  large.heron.freeze(Millis{1});  // The publish arrives in the first turn.

  auto& back = large.heron.connect();
  BOOST_TEST(outcome(back.call(at_radar("z/fixed"))) == "conflict");
  large.cluster.settle();
  const auto deep = back.call("get", R"("domain":"RADAR","topic":"z/deep","history":9)");
  BOOST_TEST(deep.messages.value().size() == 3U);
}

BOOST_FIXTURE_TEST_CASE(an_erase_at_the_master_waits_and_is_not_overtaken, Large) {
  heron.connect().publish("NEWS", "same", "before");
  heron.restart();
  auto& local = heron.connect();
  const auto erase = local.send("erase", R"("domain":"NEWS","topic":"same")");
  const auto behind = local.send(publish_request("NEWS", "same", "behind"));
  BOOST_TEST(loading());
  BOOST_TEST(local.wait_for(erase).erased.value_or(0) == 1);
  BOOST_TEST(outcome(local.wait_for(behind)) == "ok");
  BOOST_TEST(words(local.get("NEWS", "same")) == "behind");
}

BOOST_AUTO_TEST_CASE(a_long_log_is_trimmed_and_read_whole_after_a_restart) {
  OneNode one{"log/maxBytes=40MiB\nqueue/history/maxEntries=1\n"};
  const auto publish = [&](int count) {
    Reply last;
    for (; count > 0; --count) last = one.node.connect().publish("", "t", std::string(kMiB, 'x'));
    one.cluster.settle();
    return last;
  };
  const auto first = publish(1);
  publish(35);
  one.node.restart();
  auto& reader = one.node.connect();
  reader.subscribe("", "t", after(first));
  one.cluster.settle();
  BOOST_TEST(reader.events.size() == 35U);
  reader.close();
  publish(30);
  BOOST_TEST(one.node.disk->size_bytes() / kMiB == 40U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
