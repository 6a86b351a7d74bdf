// How long a domain's log and values are kept.

#include "broker/base/keys.hpp"
#include "test/simulation/sim/stories.hpp"

namespace blaster::test {
namespace {

struct Aging : OneNode {
  Aging() : OneNode{"queue/history/maxEntries=1\nlog/maxAge[RADAR]=10s\n"} {}

  std::string resumed(const std::string& domain, const Reply& from) {
    auto& reader = node.connect();
    reader.subscribe(domain, "t", after(from));
    cluster.run_for(100ms);
    reader.close();
    return words(reader.take());
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(retention, Aging)

BOOST_AUTO_TEST_CASE(a_domains_log_forgets_what_is_older_than_its_own_max_age) {
  const auto radar = client.publish("RADAR", "t", "0");
  const auto news = client.publish("NEWS", "t", "0");
  for (const auto* domain : {"RADAR", "NEWS"}) publish_numbers(client, domain, "t", 1, 3);
  cluster.run_for(6s);
  publish_numbers(client, "RADAR", "t", 4, 5);
  cluster.run_for(3s);
  BOOST_TEST(resumed("RADAR", radar) == counting(1, 5));
  cluster.run_for(2s);
  BOOST_TEST(resumed("RADAR", radar) == "gap 4 5");
  node.restart();
  cluster.run_for(6s);
  BOOST_TEST(resumed("RADAR", radar) == "gap 5");
  BOOST_TEST(resumed("NEWS", news) == counting(1, 3));
  node.connect().publish("RADAR", "t", "6");
  node.restart();
  BOOST_TEST(words(node.connect().get("RADAR")) == "6");
}

BOOST_AUTO_TEST_CASE(a_durable_subscription_outlasts_the_age_and_shows_its_lag) {
  client.subscribe("RADAR", "t", R"("durable":"d")");
  client.close();
  publish_numbers(node.connect(), "RADAR", "t", 1, 3);
  publish_numbers(node.connect(), "RADAR", "other", 1, 3);
  cluster.run_for(30s);
  auto& back = node.connect("joe");
  BOOST_TEST(back.call("list", R"("kind":"durables","domain":"RADAR")").items->at(0).lag.value() ==
             3);
  back.subscribe("RADAR", "t", R"("durable":"d")");
  cluster.settle();
  BOOST_TEST(words(back.take()) == counting(1, 3));
}

BOOST_AUTO_TEST_CASE(a_reload_changes_one_domains_settings) {
  const auto first = client.publish("", "t", "0");
  publish_numbers(client, "", "t", 1, 3);
  client.publish("NEWS", "t", "0");
  BOOST_TEST(!node.reload(node.properties +
                          "log/maxAge[(default)]=1s\nqueue/history/maxEntries[NEWS]=3\n"));
  publish_numbers(client, "NEWS", "t", 1, 5);
  cluster.settle();
  BOOST_TEST(resumed("", first) == "gap 3");
  BOOST_TEST(client.call("get", R"("domain":"NEWS","history":9)").messages->size() == 3U);
  BOOST_TEST(node.reload("log/maxAge[R*]=1h\n").has_value());
  BOOST_TEST(node.reload("log/maxBytes[NEWS]=soon\n").has_value());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(slaves_forget_what_is_older_than_their_masters_max_age) {
  for (const bool by_reload : {false, true}) {
    const std::string age = "log/maxAge[NEWS]=10s\n";
    Chain chain{"queue/history/maxEntries=1\n" + (by_reload ? "" : age)};
    chain.bilbo.connect().subscribe("NEWS");
    const auto first = chain.heron.connect().publish("NEWS", "t", "0");
    publish_numbers(chain.heron.connect(), "NEWS", "t", 1, 3);
    chain.cluster.settle();
    if (by_reload) BOOST_TEST(!chain.heron.reload(chain.heron.properties + age));
    chain.cluster.run_for(10s);
    for (auto* slave : {&chain.frodo, &chain.bilbo}) {
      auto& reader = slave->connect();
      reader.subscribe("NEWS", "", after(first));
      chain.cluster.settle();
      BOOST_TEST(words(reader.take()) == "gap 3");
    }
  }
}

BOOST_AUTO_TEST_CASE(messages_that_are_no_values_give_a_gap_only_to_those_who_select_them) {
  OneNode one{"log/maxMessages=10\nlimits/logMemoryBytes=4KiB\n"};
  const auto first = one.client.publish("", "alarms/fire", "0");
  for (int number = 0; number < 2000; ++number) {
    auto request = publish_request("", "radar/north/" + std::to_string(number), "blip");
    request.retain = false;
    request.persistent = number % 2 == 0;
    one.client.tell(std::move(request));
  }
  one.client.publish("", "alarms/fire", "1");
  one.cluster.settle();
  const auto first_event = [&](const std::string& topic) {
    auto& reader = one.node.connect();
    reader.subscribe("", topic, after(first));
    one.cluster.settle();
    const auto events = reader.take();
    return events.empty() ? "nothing" : events.front();
  };
  for (const auto* quiet : {"alarms/fire", "alarms/#"}) BOOST_TEST(first_event(quiet) == "1");
  BOOST_TEST(first_event("radar/south/+") == "nothing");
  for (const auto* loser : {"radar/north/7", "radar/#", "+/north/7", ""}) {
    BOOST_TEST(first_event(loser) == "gap");
  }
}

BOOST_AUTO_TEST_CASE(what_reclaimed_domains_leave_on_disk_is_bounded) {
  OneNode one{"limits/domains=20\n"};
  for (int number = 0; number < 400; ++number) {
    auto request = publish_request("D" + std::to_string(number), "t", "x");
    request.dedupe = "key";
    BOOST_TEST_REQUIRE(outcome(one.client.call(request)) == "ok");
    one.client.call("erase", R"("topic":"t","domain":")" + *request.domain + '"');
    one.cluster.run_for(61s);
  }
  BOOST_TEST(stored_domains(*one.node.disk).size() <= 120U);
  auto repeat = publish_request("D350", "t", "x");
  repeat.dedupe = "key";
  one.client.call(repeat);
  BOOST_TEST(one.client.get("D350").empty());
}

}  // namespace blaster::test
