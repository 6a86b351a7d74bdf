#include "test/unit/client/scripted_node.hpp"

namespace blaster::client::detail {
namespace {

using namespace std::chrono_literals;

class Publishing : public ScriptedNode {
 public:
  explicit Publishing(const Options& options = {}) : ScriptedNode{options} { let_in(); }

  // "ok", or the code with which it is refused.
  std::string publish(const UnconfirmedPublish& publish) {
    const auto fault = engine->publish_unconfirmed(publish, WhenFull::refuse);
    net->pass();
    return fault ? std::string{name_of(fault->code)} : "ok";
  }

  void flush() {
    engine->flush([this](const Fault& fault) { note(fault); });
    net->pass();
  }
};

void publish_while_offline(Publishing& node) {
  node.net->hang_up();
  node.publish({.topic = "t"});
  node.flush();
  node.net->pass(2s);
  node.let_in();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(unconfirmed)

BOOST_AUTO_TEST_CASE(every_field_reaches_the_node_and_no_id_or_key) {
  Publishing node;
  const Headers headers{{"k", "v"}};
  node.publish({"D", "t", "", "x/y", headers, "<m/>", false, 5s, 0});
  const auto sent = node.expect(Op::publish);
  BOOST_TEST((sent.domain == "D" && sent.topic == "t" && sent.data == ""));
  BOOST_TEST((sent.content_type == "x/y" && sent.headers == headers && sent.meta == "<m/>"));
  BOOST_TEST((sent.retain == false && sent.ttl == 5000 && sent.priority == 0));
  BOOST_TEST((sent.id.empty() && sent.dedupe.empty() && !sent.persistent));
}

BOOST_AUTO_TEST_CASE(they_count_against_the_bounds_until_the_node_has_read_them) {
  Publishing node{{.max_calls = 2}};
  for (const auto* outcome : {"ok", "ok", "full"}) BOOST_TEST(node.publish({"", "t"}) == outcome);
  node.flush();
  node.net->pass(10min);
  BOOST_TEST(node.publish({"", "t"}) == "full");
  node.expect(Op::publish);
  const auto ping = node.expect(Op::ping);
  node.expect(Op::publish);
  node.accept(ping);
  BOOST_TEST(node.outcomes == "");
  node.accept(node.expect(Op::ping));
  BOOST_TEST(node.outcomes == "ok");
  for (const auto* outcome : {"ok", "ok", "full"}) BOOST_TEST(node.publish({"", "t"}) == outcome);
}

BOOST_AUTO_TEST_CASE(a_lost_connection_repeats_none_and_is_reported_once) {
  Publishing node{{.max_calls = 2}};
  node.publish({.topic = "t"});
  node.publish({.topic = "t"});
  node.reconnect();
  BOOST_TEST(node.is_quiet());
  node.flush();
  node.flush();
  BOOST_TEST(node.outcomes == "timeout ok");
  for (int i = 0; i < 2; ++i) BOOST_TEST(node.publish({.topic = "t"}) == "ok");
}

BOOST_AUTO_TEST_CASE(a_refusal_fails_the_flush) {
  Publishing node;
  node.publish({.topic = "t"});
  node.flush();
  node.refuse(node.expect(Op::publish), Code::forbidden);
  node.accept(node.expect(Op::ping));
  BOOST_TEST(node.outcomes == "forbidden");
}

BOOST_AUTO_TEST_CASE(one_made_while_offline_waits_for_the_next_connection) {
  Publishing node;
  publish_while_offline(node);
  const auto sent = node.expect(Op::publish);
  BOOST_TEST((sent.persistent == false));
  BOOST_TEST(node.outcomes == "");
  node.accept(sent);
  BOOST_TEST(node.outcomes == "ok");
}

BOOST_AUTO_TEST_CASE(one_made_while_offline_is_not_sent_twice_either) {
  Publishing node;
  publish_while_offline(node);
  node.expect(Op::publish);
  node.reconnect();
  BOOST_TEST(node.is_quiet());
  BOOST_TEST(node.outcomes == "timeout");
}

BOOST_AUTO_TEST_CASE(one_waits_behind_a_write_that_is_being_retried) {
  Publishing node;
  node.call(Publish{.topic = "t", .data = "1"});
  node.refuse(node.expect(Op::publish), Code::unavailable);
  node.publish({.topic = "t", .data = "2"});
  node.net->pass(1s);
  for (const auto* data : {"1", "2"}) BOOST_TEST(*node.expect(Op::publish).data == data);
}

BOOST_AUTO_TEST_CASE(a_write_that_one_has_overtaken_is_not_retried) {
  Publishing node;
  node.call(Publish{.topic = "t"});
  node.call(Publish{.topic = "other"});
  node.publish({.topic = "t"});
  for (int i = 0; i < 2; ++i) node.refuse(node.expect(Op::publish), Code::unavailable);
  node.expect(Op::publish);
  node.expect(Op::ping);
  node.net->pass(1s);
  BOOST_TEST(node.expect(Op::publish).topic == "other");
  BOOST_TEST(node.outcomes == "unavailable");
}

BOOST_AUTO_TEST_CASE(a_closed_client_takes_none) {
  Publishing node;
  node.engine->close();
  BOOST_TEST(node.publish({.topic = "t"}) == "ok");  // It has yet to hear of the closing.
  BOOST_TEST(node.publish({.topic = "t"}) == "unavailable");
  node.flush();
  BOOST_TEST(node.outcomes == "unavailable");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::client::detail
