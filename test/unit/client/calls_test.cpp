#include "client/detail/lease_renewer.hpp"
#include "test/unit/client/scripted_node.hpp"

namespace blaster::client::detail {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<LeaseRenewer> lease_of_nine_seconds(const ScriptedNode& node) {
  std::shared_ptr<LeaseRenewer> renewer;
  LeaseRenewer::acquire(
      node.engine, request_of(Elect{.name = "n", .candidate = "c", .lease = 9s}),
      [&](Reply&, std::shared_ptr<LeaseRenewer> granted) { renewer = std::move(granted); });
  Reply won;
  won.receipt = "r";
  node.accept(node.expect(Op::elect), won);
  return renewer;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(calls)

BOOST_AUTO_TEST_CASE(unanswered_writes_are_sent_again_in_order_under_the_same_keys) {
  ScriptedNode node;
  node.let_in();
  node.call(Publish{.topic = "t", .data = "1"});
  node.call(Enqueue{.queue = "q", .data = "2", .dedupe = "mine"});
  const auto first = node.expect(Op::publish);
  node.reconnect();
  const auto again = node.expect(Op::publish);
  BOOST_TEST(!first.dedupe.empty());
  BOOST_TEST(again.dedupe == first.dedupe);
  BOOST_TEST(node.expect(Op::enqueue).dedupe == "mine");
  node.accept(again);
  BOOST_TEST(node.outcomes == "ok");
}

BOOST_AUTO_TEST_CASE(two_clients_never_share_a_key) {
  const auto first_key = [] {
    ScriptedNode node;
    node.let_in();
    node.call(Publish{.topic = "t"});
    return node.expect(Op::publish).dedupe;
  };
  BOOST_TEST(first_key() != first_key());
}

BOOST_AUTO_TEST_CASE(a_refused_write_holds_back_its_own_topic_only) {
  ScriptedNode node;
  node.let_in();
  node.call(Publish{.topic = "t", .data = "1"});
  node.call(Publish{.topic = "t", .data = "2"});
  const auto first = node.expect(Op::publish);
  const auto second = node.expect(Op::publish);
  node.refuse(first, Code::unavailable);
  node.call(Publish{.topic = "t", .data = "3"});
  node.call(Publish{.topic = "other"});
  BOOST_TEST(node.expect(Op::publish).topic == "other");
  node.net->pass(1s);
  BOOST_TEST(node.is_quiet());

  node.refuse(second, Code::timeout);
  node.net->pass(1s);
  for (const auto* data : {"1", "2", "3"}) BOOST_TEST(*node.expect(Op::publish).data == data);
  BOOST_TEST(node.outcomes == "");
}

BOOST_AUTO_TEST_CASE(a_write_that_was_overtaken_fails_rather_than_change_the_order) {
  ScriptedNode node;
  node.let_in();
  node.call(Publish{.topic = "t", .data = "old"});
  node.call(Publish{.topic = "t", .data = "new"});
  node.refuse(node.expect(Op::publish), Code::unavailable);
  node.accept(node.expect(Op::publish));
  node.net->pass(1s);
  BOOST_TEST(node.is_quiet());
  BOOST_TEST(node.outcomes == "ok unavailable");
}

BOOST_AUTO_TEST_CASE(an_erase_that_may_have_been_done_is_not_repeated) {
  ScriptedNode node;
  node.let_in();
  node.call(Erase{.topic = "t"});
  node.reconnect();
  BOOST_TEST(node.is_quiet());
  BOOST_TEST(node.outcomes == "timeout");
}

BOOST_AUTO_TEST_CASE(giving_up_tells_perhaps_done_from_not_done) {
  ScriptedNode node{{.timeout = 3s}};
  node.let_in();
  node.call(Publish{.topic = "sent"});
  node.net->hang_up();
  node.call(Publish{.topic = "never sent"});
  node.net->pass(2900ms);
  BOOST_TEST(node.outcomes == "");
  node.net->pass(400ms);
  BOOST_TEST(node.outcomes == "timeout unavailable");
}

BOOST_AUTO_TEST_CASE(calls_past_a_bound_are_refused_unsent) {
  ScriptedNode node{{.max_calls = 2}};
  Reply hello;
  hello.limits = ClientLimits{.message_bytes = 3};
  node.accept(node.expect(Op::hello), hello);
  for (const auto* data : {"abcd", "abc", "a"}) node.call(Publish{.topic = "t", .data = data});
  node.accept(node.expect(Op::publish));
  node.net->pass(1s);
  BOOST_TEST(node.is_quiet());
  BOOST_TEST(node.outcomes == "full ok too_large");
}

BOOST_AUTO_TEST_CASE(every_url_is_tried_before_a_first_call_fails) {
  ScriptedNode node{{.urls = {"ws://localhost:1", "ws://localhost:2"}}};
  node.call(Ping{});
  node.net->hang_up();
  BOOST_TEST(node.outcomes == "");
  node.net->pass(5s);
  BOOST_TEST(node.outcomes == "unavailable");
  BOOST_TEST(node.net->dialled == (Names{"1", "2"}), boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_refused_login_is_not_tried_again) {
  ScriptedNode node{{.user = "joe", .password = "wrong", .wait_for_node = true}};
  node.refuse(node.expect(Op::hello), Code::unauthenticated);
  node.net->pass(60s);
  node.call(Ping{});
  BOOST_TEST(node.outcomes == "unauthenticated");
  BOOST_TEST(node.net->dialled.size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_spare_node_that_refuses_the_login_does_not_end_the_client) {
  ScriptedNode node{{.urls = {"ws://localhost:1", "ws://localhost:2"}}};
  node.let_in();
  node.net->hang_up();
  node.net->pass(1s);
  node.refuse(node.expect(Op::hello), Code::unauthenticated);
  node.reconnect();
  node.call(Ping{});
  node.accept(node.expect(Op::ping));
  BOOST_TEST(node.outcomes == "ok");
}

BOOST_AUTO_TEST_CASE(ephemeral_ids_are_registered_again_unless_withdrawn) {
  ScriptedNode node;
  node.let_in();
  node.call(Register{.registry = "r", .set = "s", .ids = {"a", "ab"}, .ephemeral = true});
  node.accept(node.expect(Op::register_ids));
  node.call(Unregister{.registry = "r", .ids = {"a"}});
  node.accept(node.expect(Op::unregister_ids));
  node.reconnect();
  const auto again = node.expect(Op::register_ids);
  BOOST_TEST((again.ids == Names{"ab"} && again.set == "s" && again.ephemeral));
  BOOST_TEST(node.is_quiet());
}

BOOST_AUTO_TEST_CASE(ephemeral_values_that_have_expired_are_let_go_so_none_is_held_at_the_close) {
  ScriptedNode node;
  node.let_in();
  const auto publish = [&](const std::string& topic) {
    node.call(Publish{.topic = topic, .ttl = 1s, .ephemeral = true});
    node.accept(node.expect(Op::publish));
  };
  for (int i = 0; i < 1024; ++i) publish(std::to_string(i));
  node.net->pass(1s);
  publish("last");
  node.call(Erase{.topic = "last"});
  node.accept(node.expect(Op::erase));
  node.engine->close();
  BOOST_TEST(node.is_quiet());
}

BOOST_AUTO_TEST_CASE(a_lease_counts_from_when_its_extension_was_sent) {
  ScriptedNode node;
  node.let_in();
  const auto renewer = lease_of_nine_seconds(node);
  node.net->pass(5s);
  node.accept(node.expect(Op::extend));  // Sent at 3 s.
  node.net->pass(6900ms);
  BOOST_TEST(!renewer->lost());
  node.net->pass(100ms);
  BOOST_TEST(renewer->lost());
}

BOOST_AUTO_TEST_CASE(a_lease_is_claimed_after_a_blink_and_lost_when_the_linger_ends) {
  ScriptedNode node;
  node.let_in();
  const auto renewer = lease_of_nine_seconds(node);
  node.reconnect(100ms);
  node.accept(node.expect(Op::extend));
  node.net->hang_up();
  node.net->pass(4900ms);
  BOOST_TEST(!renewer->lost());
  node.net->pass(100ms);
  BOOST_TEST(renewer->lost());
}

BOOST_AUTO_TEST_CASE(a_job_that_comes_late_is_granted_only_if_its_lease_still_holds) {
  for (const bool holds : {true, false}) {
    ScriptedNode node;
    node.let_in();
    std::string outcome;
    LeaseRenewer::acquire(node.engine, request_of(Pull{.queue = "q", .lease = 9s}),
                          [&](Reply& reply, const std::shared_ptr<LeaseRenewer>& lease) {
                            outcome = std::to_string(reply.jobs->size()) +
                                      (lease && !lease->lost() ? " held" : "");
                          });
    const auto pull = node.expect(Op::pull);
    node.net->pass(20s);
    Reply pulled;
    pulled.jobs = {{.receipt = "q1"}};
    node.accept(pull, pulled);
    const auto extend = node.expect(Op::extend);
    holds ? node.accept(extend) : node.refuse(extend, Code::stale_lease);
    BOOST_TEST(outcome == (holds ? "1 held" : "0"));
  }
}

BOOST_AUTO_TEST_CASE(the_applications_own_leases_are_claimed_and_given_back_on_close) {
  ScriptedNode node;
  const auto hello = node.expect(Op::hello);
  node.accept(hello);
  node.call(Pull{.queue = "q", .lease = 9s});
  Reply pulled;
  pulled.jobs = {{.receipt = "q1"}, {.receipt = "q2"}};
  node.accept(node.expect(Op::pull), pulled);
  node.call(Done{.receipt = "q1"});
  node.accept(node.expect(Op::done));
  node.net->hang_up();
  node.net->pass(1s);
  const auto again = node.expect(Op::hello);
  BOOST_TEST((again.session == hello.session && again.linger == 5000));
  node.accept(again);
  const auto claim = node.expect(Op::extend);
  BOOST_TEST((claim.receipt == "q2" && claim.lease == 8000 && node.is_quiet()));
  node.engine->close();
  BOOST_TEST((node.expect(Op::hello).linger == 0));
}

BOOST_AUTO_TEST_CASE(each_domains_writes_are_numbered_without_gaps) {
  ScriptedNode node;
  node.let_in();
  Names keys;
  for (const auto* domain : {"A", "B", "A"}) {
    node.call(Publish{.domain = domain, .topic = "t"});
    keys.push_back(node.expect(Op::publish).dedupe);
  }
  BOOST_TEST(keys[2] == keys[0].substr(0, 18) + '2');
  BOOST_TEST(keys[1].substr(17) == "~1");
  BOOST_TEST(keys[1] != keys[0]);
}

BOOST_AUTO_TEST_CASE(urls_are_read_strictly) {
  const auto read = [](const std::string& url) { return addresses_of({.urls = {url}})[0].url(); };
  BOOST_TEST(read("ws://heron") == "ws://heron:3412");
  BOOST_TEST(read("https://[::1]:7/a/") == "wss://[::1]:7/a");
  BOOST_TEST(read("http://my_host.example:80/") == "ws://my_host.example:80");
  BOOST_TEST(read("wss://heron/a%20b?key=1") == "wss://heron:3412/a%20b?key=1");
  BOOST_TEST(read("ws://10.0.0.1.example.org:7/a") == "ws://10.0.0.1.example.org:7/a");
  for (const auto* bad :
       {"", "ws://:1", "ws://[::1]x", "ws:a://b", "ws://a:", "ws://a:99999", "ws:a", "ws://a b",
        "heron:1", "ftp://a", "ws://", "ws://a:0", "ws://a:65536", "ws://::1", "ws://a:1x",
        "ws://a/\r\nX: y", "ws://joe:pw@a"}) {
    BOOST_CHECK_THROW(read(bad), Failure);
  }
}

BOOST_AUTO_TEST_CASE(a_password_leaves_the_machine_only_under_tls_or_by_choice) {
  for (const auto* safe : {"ws://localhost", "ws://127.0.0.2", "ws://[::1]", "wss://heron"}) {
    BOOST_CHECK_NO_THROW(addresses_of({.urls = {safe}, .password = "x"}));
  }
  for (const auto* exposed : {"ws://heron", "ws://127.0.0.1.invalid", "http://192.0.2.1"}) {
    BOOST_CHECK_THROW(addresses_of({.urls = {exposed}, .password = "x"}), Failure);
    BOOST_CHECK_NO_THROW(
        addresses_of({.urls = {exposed}, .password = "x", .allow_cleartext = true}));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::client::detail
