#include <atomic>
#include <boost/test/unit_test.hpp>
#include <iostream>
#include <map>
#include <set>
#include <thread>

#include "client/worker.hpp"
#include "test/integration/client/node.hpp"

namespace blaster::client {
namespace {

using namespace std::chrono_literals;

std::string failure_of(const std::function<void()>& call) {
  try {
    call();
    return "none";
  } catch (const Failure& failure) {
    return std::string{name_of(failure.code())};
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(publishes_of_both_kinds_from_two_threads_keep_each_threads_order) {
  constexpr int kEach = 3000;
  auto options = test_node();
  options.max_calls = 100;
  Client client{options};
  auto events = client.subscribe(Subscribe{.topic = "both/#"});
  const auto publish_all = [&](const std::string& topic) {
    for (int i = 0; i < kEach; ++i) {
      if (i % 7 == 0) {
        client.start(Publish{.topic = topic, .data = std::to_string(i), .persistent = false});
      } else {
        client.publish_unconfirmed({.topic = topic, .data = std::to_string(i)});
      }
    }
  };
  std::jthread other{publish_all, "both/a"};
  publish_all("both/b");
  other.join();
  client.flush();
  std::map<std::string, int> next;
  for (int i = 0; i < 2 * kEach; ++i) {
    const auto event = events.next();
    BOOST_TEST_REQUIRE(event.data == std::to_string(next[event.topic]++));
  }
  client.publish_unconfirmed({.topic = "both/#"});
  BOOST_TEST(failure_of([&] { client.flush(); }) == "bad_request");
}

BOOST_AUTO_TEST_CASE(typed_calls_for_topics) {
  Client client{test_node()};
  auto news = client.subscribe(Subscribe{.topic = "a/#"});
  const Headers headers{{"k", "v"}};
  const auto published = client.call(Publish{
      .topic = "a/b", .data = "\xff", .content_type = "x/y", .headers = headers, .ttl = 1h});
  BOOST_TEST(published.state == "committed");
  const auto seen = news.next();
  BOOST_TEST((seen.data == "\xff" && seen.content_type == "x/y" && seen.headers == headers));
  BOOST_TEST((seen.log == published.log && seen.seq == published.seq));
  client.call(Publish{.topic = "a/b", .data = "2"});
  BOOST_TEST(client.call(Get{.topic = "a/b", .history = 5}).messages.size() == 2U);
  BOOST_TEST(client.call(Erase{.topic = "a/b"}).erased == 1);
  BOOST_TEST(client.call(Status{}).node == "heron");
  BOOST_TEST(failure_of([&] { client.call(Publish{.topic = "a/#"}); }) == "bad_request");

  auto as_joe = test_node();
  as_joe.user = "joe";
  client.call(Send{.to = "client/joe", .topic = "note", .data = "hi"});
  Client joe{as_joe};
  auto inbox = joe.subscribe(Inbox{});
  const auto note = inbox.next();
  BOOST_TEST(note.data == "hi");
  joe.call(Done{note.receipt});
}

BOOST_AUTO_TEST_CASE(typed_calls_for_queues_and_registries) {
  Client client{test_node()};
  BOOST_TEST(client.call(Configure{.queue = "q", .max_attempts = 1}).max_attempts == 1);
  const auto low = client.call(Enqueue{.queue = "q", .data = "low"});
  const auto late = client.call(Enqueue{.queue = "q", .data = "late", .delay = 1h});
  client.call(Enqueue{.queue = "q", .data = "high", .priority = 5});
  BOOST_TEST(client.call(Stats{.queue = "q"}).delayed == 1);
  client.call(Cancel{.queue = "q", .job = late.job});
  client.call(Modify{.queue = "q", .job = low.job, .priority = 9});
  const auto jobs = client.call(Pull{.queue = "q", .max = 5}).jobs;
  BOOST_TEST_REQUIRE(jobs.size() == 2U);
  BOOST_TEST(jobs[0].data == "low");
  client.call(Extend{*jobs[0].receipt, 1h});
  client.call(Done{*jobs[0].receipt});
  client.call(Fail{.receipt = *jobs[1].receipt, .reason = "no disk"});
  BOOST_TEST(client.call(Peek{.queue = "q", .state = "dead"}).jobs.at(0).data == "high");
  BOOST_TEST(client.call(Retry{.queue = "q"}).retried == 1);
  BOOST_TEST(client.call(List{.kind = "queues"}).items.at(0).name == "q");
  BOOST_TEST(failure_of([&] { client.call(Delete{.queue = "q"}); }) == "conflict");
  client.call(Delete{.queue = "q", .force = true});

  BOOST_TEST(client.call(Register{.registry = "r", .set = "A", .ids = {"a", "b", "c"}}).added == 3);
  client.call(Register{.registry = "r", .set = "B", .ids = {"b"}, .value = number(7)});
  BOOST_TEST(client.call(Unregister{.registry = "r", .ids = {"c"}}).removed == 1);
  const auto where = all_of({in_set("A"), outside(in_range("B", number(5), {}))});
  BOOST_TEST(client.call(Query{.registry = "r", .where = where}).ids == Names{"a"});
  BOOST_TEST(client.call(Query{.registry = "r", .where = in_set("A"), .count = true}).count == 2);
}

// Runs until the topic "stop" has a value; the calling test kills the node meanwhile.
BOOST_AUTO_TEST_CASE(each_message_once_through_crashes) {
  Client publisher{test_node()};
  Client subscriber{test_node()};
  auto numbers = subscriber.subscribe(Subscribe{.topic = "n"});
  int sent = 0;
  int seen = 0;
  while (publisher.call(Get{.topic = "stop"}).messages.empty()) {
    std::vector<std::future<Published>> answers(200);
    for (auto& answer : answers) {
      answer = publisher.start(Publish{.topic = "n", .data = std::to_string(sent++)});
    }
    for (auto& answer : answers) answer.get();
    while (seen < sent) BOOST_TEST_REQUIRE(numbers.next().data == std::to_string(seen++));
    std::cout << "in step" << std::endl;
  }
  publisher.call(Publish{.topic = "n", .data = "last"});
  BOOST_TEST(numbers.next().data == "last");
}

BOOST_AUTO_TEST_CASE(a_worker_retries_what_throws_and_keeps_long_leases) {
  Client client{test_node()};
  client.call(Enqueue{.queue = "q"});
  std::stop_source stop;
  std::atomic<int> runs = 0;
  const auto work = [&](const Task& task) {
    ++runs;
    if (task.attempt == 1) throw std::runtime_error{"not \xff UTF-8"};
    std::this_thread::sleep_for(2500ms);  // Past the lease, with a second worker idle.
    stop.request_stop();
  };
  run_worker(test_node(), {.queues = {"q"}, .jobs = 2, .lease = 2s}, work, stop.get_token());
  BOOST_TEST(runs == 2);
  const auto depth = client.call(Stats{.queue = "q"});
  BOOST_TEST(depth.ready + depth.delayed + depth.leased + depth.dead == 0);
}

BOOST_AUTO_TEST_CASE(the_bucket_loop_goes_on_into_the_next_iteration) {
  std::stop_source stop;
  std::vector<std::int64_t> buckets;
  std::set<std::int64_t> iterations;
  const auto work = [&](const Task& task) {
    buckets.push_back(*task.bucket);
    iterations.insert(*task.iteration);
    if (buckets.size() == 4) stop.request_stop();
  };
  run_buckets(test_node(), {.queue = "b", .count = 3, .period = 1s}, work, stop.get_token());
  BOOST_TEST(buckets == (std::vector<std::int64_t>{0, 1, 2, 0}));
  BOOST_TEST(iterations.size() > 1U);
}

BOOST_AUTO_TEST_CASE(leaders_follow_one_another_with_rising_fences) {
  std::atomic<int> leaders = 0;
  std::atomic<int> overlaps = 0;
  std::vector<std::int64_t> fences;
  const auto stand = [&](const char* candidate) {
    std::stop_source stop;
    const auto lead = [&](std::int64_t fence, const Lease& /*lease*/) {
      overlaps += leaders++;
      fences.push_back(fence);
      std::this_thread::sleep_for(200ms);
      --leaders;
      stop.request_stop();
    };
    run_for_leader(test_node(), {.name = "e", .candidate = candidate}, lead, stop.get_token());
  };
  auto other = std::async(std::launch::async, stand, "ann");
  stand("joe");
  other.get();
  BOOST_TEST(overlaps == 0);
  BOOST_TEST(fences.at(0) < fences.at(1));
}

}  // namespace blaster::client
