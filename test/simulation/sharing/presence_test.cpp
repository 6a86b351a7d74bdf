// Ephemeral values.

#include "test/simulation/sim/stories.hpp"

namespace blaster::test {
namespace {

Request online(const std::string& name, bool persistent = true) {
  auto request = publish_request("NEWS", "online/" + name, name);
  request.ephemeral = true;
  request.persistent = persistent;
  return request;
}

struct Watched : Chain {
  Watched() : Chain{"cluster/grace=5s\n", "cluster/grace=5s\n"} {
    watcher.subscribe("NEWS", "online/+");
  }
  std::string seen_within(Duration time) {
    cluster.run_for(time);
    return words(watcher.take());
  }

  SimClient& watcher = heron.connect();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(presence, Watched)

BOOST_AUTO_TEST_CASE(a_value_stays_while_its_connection_does_and_goes_at_once_with_it) {
  for (auto* node : {&heron, &frodo, &bilbo}) {
    auto& client = node->connect();
    client.call(online("ann"));
    client.publish("NEWS", "online/plain", "plain");
    BOOST_TEST(seen_within(30s) == "ann plain");
    client.close();
    BOOST_TEST(seen_within(50ms) == "erased:online/ann");
  }
}

BOOST_AUTO_TEST_CASE(a_value_goes_even_if_its_connection_ends_before_it_is_synced) {
  heron.sync_time = 500ms;
  auto& client = heron.connect();
  client.call("ping");
  client.tell(online("ann"));
  client.close();
  BOOST_TEST(seen_within(2s) == "ann erased:online/ann");
}

BOOST_AUTO_TEST_CASE(a_value_belongs_to_who_published_last) {
  auto& first = frodo.connect();
  auto& second = bilbo.connect();
  first.call(online("ann"));
  first.call(online("bob"));
  second.call(online("ann"));
  second.publish("NEWS", "online/bob", "plain");
  first.close();
  BOOST_TEST(seen_within(20s) == "ann bob ann plain");
  second.close();
  BOOST_TEST(seen_within(1s) == "erased:online/ann");
}

BOOST_AUTO_TEST_CASE(a_value_outlives_its_connection_for_the_sessions_linger) {
  constexpr std::string_view kHello = R"("session":"s","linger":8000)";
  auto& first = frodo.connect();
  first.call("hello", kHello);
  first.call(online("ann"));
  first.close();
  BOOST_TEST(seen_within(7s) == "ann");
  auto& second = frodo.connect();
  second.call("hello", kHello);
  BOOST_TEST(seen_within(20s) == "");
  second.close();
  BOOST_TEST(seen_within(7900ms) == "");
  BOOST_TEST(seen_within(200ms) == "erased:online/ann");
}

BOOST_AUTO_TEST_CASE(a_lost_nodes_values_go_after_the_grace_and_return_with_its_link) {
  auto& stayer = frodo.connect();
  auto& leaver = frodo.connect();
  stayer.call(online("ann"));
  stayer.call(online("erased"));
  stayer.call("erase", R"("domain":"NEWS","topic":"online/erased")");
  leaver.call(online("bob"));
  seen_within(3s);
  cut_frodo_off();
  BOOST_TEST(seen_within(3s) == "");
  BOOST_TEST(seen_within(4s) == "erased:online/ann erased:online/bob");
  leaver.close();
  cluster.network.heal();
  BOOST_TEST(seen_within(20s) == "ann");
}

BOOST_AUTO_TEST_CASE(a_queued_value_whose_publisher_has_gone_does_not_stay) {
  cut_frodo_off();
  auto& client = frodo.connect();
  BOOST_TEST(client.call(online("ann")).state.value() == "queued");
  client.close();
  cluster.run_for(10s);
  cluster.network.heal();
  BOOST_TEST(seen_within(20s) == "ann erased:online/ann");
}

BOOST_AUTO_TEST_CASE(a_masters_restart_keeps_those_who_are_still_there) {
  frodo.connect().call(online("stored"));
  frodo.connect().call(online("unstored", false));
  heron.connect().call(online("local"));
  heron.restart();
  cluster.run_for(20s);
  BOOST_TEST(words(heron.connect().get("NEWS")) == "stored unstored");
}

BOOST_AUTO_TEST_CASE(a_value_that_another_has_erased_does_not_return_with_a_restart) {
  auto& owner = frodo.connect();
  auto& other = heron.connect();
  for (const auto* name : {"stored", "unstored", "again"}) {
    owner.call(online(name, name == std::string{"stored"}));
    other.call("erase", R"("domain":"NEWS","topic":"online/)" + std::string{name} + '"');
  }
  owner.call(online("again", false));
  heron.restart();
  cluster.run_for(20s);
  BOOST_TEST(words(heron.connect().get("NEWS")) == "again");
}

BOOST_AUTO_TEST_CASE(a_value_that_another_took_over_and_left_does_not_return_with_a_restart) {
  frodo.connect().call(online("ann", false));
  frodo.connect().call(online("bob", false));
  auto& second = heron.connect();
  second.call(online("ann", false));
  second.close();
  cluster.run_for(5s);
  heron.restart();
  cluster.run_for(20s);
  BOOST_TEST(words(heron.connect().get("NEWS")) == "bob");
}

BOOST_AUTO_TEST_CASE(it_needs_a_connection_and_has_a_limit) {
  BOOST_TEST(outcome(heron.connect("joe", false).call(online("ann"))) == "bad_request");
  auto& client = heron.connect();
  auto large = online("1", false);
  large.data = std::string(9 * kMiB, 'x');
  BOOST_TEST(outcome(client.call(large)) == "ok");
  BOOST_TEST(outcome(client.call(large)) == "ok");
  large.topic = "online/2";
  BOOST_TEST(outcome(client.call(large)) == "full");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
