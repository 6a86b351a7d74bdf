// How long a domain's log and values are kept.

#include "test/simulation/sharing/members.hpp"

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

}  // namespace blaster::test
