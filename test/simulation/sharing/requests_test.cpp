// Requests and their replies.

#include "test/simulation/sharing/members.hpp"

namespace blaster::test {
namespace {

Request question(const std::string& data, std::int64_t wait = 5000) {
  auto request = publish_request("NEWS", "ask", data);
  request.op = Op::request;
  request.wait = wait;
  return request;
}

std::string reply_to(const Event& event, const std::string& data) {
  return R"("to":")" + event.reply_to + R"(","data":")" + data + '"';
}

SimClient& serve(SimNode& node, std::string_view more = {}) {
  auto& service = node.connect();
  service.subscribe("NEWS", "ask", more);
  service.on_event = [&service](const Event& event) {
    service.events.push_back(event);
    service.tell("reply", reply_to(event, "re " + event.data));
  };
  return service;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(requests, Chain)

BOOST_AUTO_TEST_CASE(a_request_at_any_node_is_answered_from_any_and_leaves_nothing) {
  for (auto* there : {&heron, &frodo, &bilbo}) {
    auto& service = serve(*there);
    for (auto* here : {&heron, &frodo, &bilbo}) {
      BOOST_TEST(here->connect().call(question(here->name)).data.value() == "re " + here->name);
    }
    const auto& seen = service.events.back();
    BOOST_TEST((seen.log.empty() && seen.seq == 0 && !seen.dirty && seen.sender == "anonymous"));
    service.close();
    cluster.settle();
  }
  BOOST_TEST(heron.connect().get("NEWS").empty());
}

BOOST_AUTO_TEST_CASE(with_no_subscriber_it_fails_at_once_and_with_a_silent_one_after_its_wait) {
  auto& client = bilbo.connect();
  frodo.connect().subscribe("NEWS", "elsewhere");
  auto start = cluster.now();
  BOOST_TEST(outcome(client.call(question("?"))) == "not_found");
  BOOST_TEST((cluster.now() - start < 50ms));

  auto& silent = frodo.connect();
  silent.call("subscribe", R"("sub":"all")");
  start = cluster.now();
  BOOST_TEST(outcome(client.call(question("?", 700))) == "timeout");
  BOOST_TEST((cluster.now() - start >= 700ms && cluster.now() - start < 750ms));
  cluster.run_for(10ms);
  BOOST_TEST(outcome(silent.call("reply", reply_to(silent.events.at(0), "late"))) == "not_found");
}

BOOST_AUTO_TEST_CASE(every_subscriber_and_one_member_of_a_group_get_it_and_one_answer_counts) {
  auto& plain = serve(bilbo);
  auto& first = serve(heron, R"("group":"g")");
  auto& second = serve(bilbo, R"("group":"g")");
  auto& client = frodo.connect();
  for (int number = 1; number <= 600; ++number) client.send(question(std::to_string(number)));
  cluster.settle();
  BOOST_TEST_REQUIRE(client.replies.size() == 600U);
  for (const auto& [id, reply] : client.replies) {
    BOOST_TEST_REQUIRE(reply.data.value() == "re " + std::to_string(id));
  }
  BOOST_TEST(plain.longest_run > 1U);
  BOOST_TEST(plain.errors.empty());
  BOOST_TEST(words(plain.take()) == counting(1, 600));
  BOOST_TEST(std::min(first.events.size(), second.events.size()) > 250U);
  BOOST_TEST(together({&first, &second}) == counting(1, 600));
}

BOOST_AUTO_TEST_CASE(a_reply_reaches_only_the_request_that_was_delivered) {
  auto& service = heron.connect();
  service.subscribe("NEWS", "ask");
  heron.connect().subscribe("NEWS", "private");
  auto& client = heron.connect();
  auto hidden = question("2", 1000);
  hidden.topic = "private";
  const auto asked = client.send(question("1"));
  const auto other = client.send(hidden);
  cluster.run_for(100ms);
  auto guess = service.events.at(0);
  ++guess.reply_to.back();
  BOOST_TEST(outcome(service.call("reply", reply_to(guess, "forged"))) == "not_found");
  BOOST_TEST(outcome(service.call("reply", R"("to":"client/joe","data":"")")) == "not_found");
  service.call("reply", reply_to(service.events.at(0), "yes") + R"(,"headers":{"a":"b"})");
  BOOST_TEST(client.wait_for(asked).headers.value().at(0).value == "b");
  BOOST_TEST(outcome(client.wait_for(other)) == "timeout");
}

BOOST_AUTO_TEST_CASE(a_request_waits_for_a_subscriber_that_is_behind) {
  auto& service = serve(frodo);
  service.stall(true);
  auto& client = heron.connect();
  const auto asked = client.send(question("1"));
  cluster.run_for(1s);
  BOOST_TEST(service.events.empty());
  service.stall(false);
  BOOST_TEST(client.wait_for(asked).data.value() == "re 1");
}

BOOST_AUTO_TEST_CASE(large_and_many_requests_and_shares_cross_a_thin_line_whole) {
  cluster.network.line(frodo, heron).bytes_per_second = 50'000;
  auto& service = serve(heron);
  auto& member = join(bilbo);
  auto& client = bilbo.connect();
  const std::string large(200'000, 'x');
  member.on_event = [&member](const Event& event) {
    if (event.reply_to.empty()) member.events.push_back(event);
  };
  heron.connect().publish("NEWS", "t", large);
  client.send(question(large, 60'000));
  for (int number = 2; number <= 200; ++number)
    client.send(question(std::to_string(number) + std::string(200, ' '), 60'000));
  BOOST_TEST_REQUIRE(
      cluster.run_until([&] { return client.replies.size() == 200 && !member.events.empty(); }));
  BOOST_TEST(service.events.size() == 200U);
  BOOST_TEST((member.events.at(0).data == large));
  BOOST_TEST((client.replies.extract(1).mapped().data == "re " + large));
  for (const auto& [id, reply] : client.replies) {
    BOOST_TEST_REQUIRE(reply.data.value().starts_with("re " + std::to_string(id) + ' '));
  }
}

BOOST_AUTO_TEST_CASE(a_broken_link_says_whether_it_may_have_been_seen) {
  heron.connect().subscribe("NEWS", "ask");
  auto& client = bilbo.connect();
  const auto start = cluster.now();
  const auto asked = client.send(question("1", 50'000));
  cluster.run_for(100ms);
  cut_frodo_off();
  BOOST_TEST(outcome(client.wait_for(asked)) == "timeout");
  BOOST_TEST(outcome(client.call(question("2"))) == "unavailable");
  BOOST_TEST((cluster.now() - start < 1s));
}

BOOST_AUTO_TEST_CASE(one_connection_cannot_keep_endless_requests_open) {
  auto& silent = heron.connect();
  silent.subscribe("NEWS", "ask");
  silent.on_event = [](const Event& /*event*/) {};
  auto& greedy = heron.connect();
  auto request = question("?", 60'000);
  request.id = std::string(990, '0') + '7';
  for (int number = 0; number < 7000; ++number) greedy.tell(request);
  cluster.run_for(1s);
  BOOST_TEST(outcome(greedy.replies.at(7)) == "full");
  serve(heron);
  BOOST_TEST(outcome(heron.connect().call(question("1"))) == "ok");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(asking_needs_the_right_to_write_and_hearing_the_right_to_read) {
  SimCluster cluster;
  auto& node = cluster.add(
      "heron", "security/read[ann]=NEWS[ask]\nsecurity/write[joe]=NEWS[ask],NEWS[more]\n",
      {"ann", "joe"});
  auto& ann = node.connect("ann");
  ann.subscribe("NEWS", "#");
  auto& joe = node.connect("joe");
  const auto outcome_on = [](SimClient& client, const std::string& topic) {
    auto request = question("?");
    request.topic = topic;
    return outcome(client.call(request));
  };
  BOOST_TEST(outcome_on(ann, "ask") == "forbidden");
  BOOST_TEST(outcome_on(joe, "third") == "forbidden");
  BOOST_TEST(outcome_on(joe, "more") == "not_found");
  const auto asked = joe.send(question("?"));
  cluster.run_for(100ms);
  BOOST_TEST(outcome(ann.call("reply", reply_to(ann.events.at(0), "yes"))) == "ok");
  BOOST_TEST(joe.wait_for(asked).data.value() == "yes");
}

}  // namespace blaster::test
