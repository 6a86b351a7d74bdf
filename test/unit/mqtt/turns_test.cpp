// What one client asks for must not fill a turn, however much it is.

#include <boost/test/unit_test.hpp>

#include "broker/gateway/mqtt/client.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "test/support/memory_disk.hpp"
#include "test/support/mqtt_packets.hpp"
#include "test/support/mqtt_transport.hpp"
#include "test/support/seeded_host.hpp"

namespace blaster::test {
namespace {

constexpr std::size_t kFilters = 3000;

// Asks for the node's status.
struct Onlooker final : ClientSink {
  void reply(const Reply& reply) override { subscriptions = reply.counters->subscriptions; }
  void deliver(const Delivery& /*delivery*/) override {}
  void notify(const Event& /*event*/) override {}
  bool congested() const override { return false; }
  void pause(bool /*paused*/) override {}
  void dismiss(const Error& /*reason*/) override {}

  std::size_t subscriptions = 0;
};

struct ConnectedClient {
  ConnectedClient() {
    send(mqtt_connect(2, mqtt_text("device")));
    transport.login(Login{"joe"});
    loop.run();
  }

  void send(const std::string& bytes) {
    client.receive(bytes);
    client.flush();
  }
  std::size_t feeds() {
    Onlooker onlooker;
    Request status{.op = Op::status, .id = "1"};
    broker.open_connection(onlooker, {})->request(status);
    return onlooker.subscriptions;
  }
  // Returns the most that the number of feeds changes by in one turn.
  std::size_t largest_step(const std::string& packets, std::size_t goal) {
    auto before = feeds();
    std::size_t largest = 0;
    send(packets);
    for (int turns = 0; turns < 100; ++turns) {
      loop.run();
      while (disk.unsynced() > 0) disk.sync_one();
      const auto now = feeds();
      largest = std::max(largest, now > before ? now - before : before - now);
      before = now;
    }
    BOOST_TEST(feeds() == goal);
    return largest;
  }

  SeededHost host{1};
  Loop loop{host};
  MemoryDisk disk;
  Broker broker{loop, disk, nullptr, *parse_config("cluster.node.id=heron", "test"),
                Policy{{}, {}}};
  mqtt::MqttContext context{loop, broker};
  OpenTransport transport;
  mqtt::MqttClient client{context, transport};
};

std::string for_each_filter(auto&& bytes_for) {
  std::string bytes;
  for (std::size_t at = 0; at < kFilters; ++at) bytes += bytes_for("f/" + std::to_string(at));
  return bytes;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(turns, ConnectedClient)

BOOST_AUTO_TEST_CASE(a_packet_of_many_filters_takes_many_turns) {
  const auto filters = for_each_filter([](const auto& it) { return mqtt_text(it) + '\0'; });
  BOOST_TEST(largest_step(mqtt_packet(0x82, mqtt_word(1) + filters), kFilters) < 1000U);
  const auto unsubscribe = mqtt_packet(0xa2, mqtt_word(2) + for_each_filter(mqtt_text));
  BOOST_TEST(largest_step(unsubscribe, 0) < 1000U);
}

BOOST_AUTO_TEST_CASE(so_do_many_packets_in_one_read) {
  const auto packets = for_each_filter([](const auto& it) { return mqtt_subscribe(it, 0); });
  BOOST_TEST(largest_step(packets, kFilters) < 1000U);
}

BOOST_AUTO_TEST_CASE(so_does_the_end_of_a_session_that_has_them) {
  largest_step(for_each_filter([](const auto& it) { return mqtt_subscribe(it, 0); }), kFilters);
  broker.sessions().find(mqtt::kProtocolName, "device")->end({});
  BOOST_TEST(largest_step({}, 0) < 1000U);
}

BOOST_AUTO_TEST_CASE(so_does_a_new_domain_that_they_all_reach_into) {
  const auto wild = [](const auto& it) { return mqtt_subscribe("+/" + it, 0); };
  largest_step(for_each_filter(wild), kFilters);
  const auto* named =
      "cluster.node.id=heron\ncluster.node[heron]=<clusternode id='heron'><master>"
      "<key queryType='DOMAIN' domain='NEWS'/></master></clusternode>";
  BOOST_TEST_REQUIRE(!broker.reload(*parse_config(named, "test"), Policy{{}, {}}));
  context.reload();
  BOOST_TEST(largest_step({}, 2 * kFilters) < 1000U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
