#include <boost/test/unit_test.hpp>
#include <map>
#include <numeric>
#include <random>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

// Job N of a queue is the Nth to run, and its payload starts with that number.
struct ColdMaster : Master {
  // Ends with a restart, so that all payloads are on the disk only.
  void fill(int jobs, std::size_t bytes = 0, const Names& queues = {"q"}) {
    std::vector<int> order(jobs);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::mt19937{1});
    for (const auto& queue : queues) {
      for (const int number : order) {
        ids[number] = add(job_write(queue, std::to_string(number).append(bytes, '.'), -number)).job;
      }
    }
    settle();
    restart();
    disk.reads = 0;
  }

  void pull_in_order(int from, int to, int step = 1, const std::string& queue = "q") {
    while (from < to) {
      for (const auto& job : pull(queue, std::min(step, to - from))) {
        BOOST_TEST_REQUIRE(std::stoi(job.data) == from++);
      }
    }
  }

  Request modification(int number, const std::string& data) {
    return with(on_queue(Op::modify, "q", ids.at(number)), &Request::data, data);
  }
  // The cache of new payloads must not be what gives the right answer.
  void push_out_recent_payloads() {
    for (int job = 0; job < 5; ++job) add(job_write("other", std::string(1'500'000, 'x')));
  }

  std::map<int, std::string> ids;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(read_ahead, ColdMaster)

BOOST_AUTO_TEST_CASE(pulls_from_a_deep_queue_seldom_wait_for_the_disk) {
  fill(5000, 100);
  pull_in_order(0, 500);
  pull_in_order(500, 5000, 64);
  BOOST_TEST(disk.reads < 10U);
  BOOST_TEST(disk.fetched_bytes < 5000U * 120);  // None twice.
}

BOOST_AUTO_TEST_CASE(a_slow_worker_is_read_ahead_for_too) {
  fill(500);
  for (int job = 0; job < 250; ++job) {
    pull_in_order(job, job + 1);
    pass(100);
  }
  BOOST_TEST(disk.reads < 10U);
}

BOOST_AUTO_TEST_CASE(a_payload_modified_or_cancelled_after_it_was_read_ahead_is_served_right) {
  fill(100);
  pull_in_order(0, 20);
  const auto reads = disk.reads;
  call(modification(21, "new"));
  call(on_queue(Op::cancel, "q", ids.at(22)));
  BOOST_TEST(disk.reads == reads);  // So both had been read ahead.
  push_out_recent_payloads();
  BOOST_TEST(payloads(pull("q", 3)) == "20 new 23");
}

BOOST_AUTO_TEST_CASE(a_slow_read_does_not_bring_back_a_payload_that_was_modified_meanwhile) {
  fill(100);
  disk.holds_fetches = true;
  pull_in_order(0, 10, 10);
  auto slow = disk.fetching();
  call(modification(18, "new"));
  push_out_recent_payloads();
  pull_in_order(10, 16, 6);  // Which asks for job 18 once more.
  BOOST_TEST_REQUIRE(disk.fetching() > slow);
  for (; slow > 0; --slow) disk.report_fetch();
  const auto reads = disk.reads;
  BOOST_TEST(payloads(pull("q", 4)) == "16 17 new 19");
  BOOST_TEST(disk.reads == reads + 1);  // The slow read has supplied the others.
}

BOOST_AUTO_TEST_CASE(reading_ahead_does_not_miss_a_change_that_is_on_its_way_to_the_disk) {
  for (const bool sent : {false, true}) {
    fill(100);
    ask(modification(12, "new"));
    push_out_recent_payloads();
    if (sent) turn();
    const auto first = ask(with(on_queue(Op::pull, "q"), &Request::max, 10));
    settle();
    BOOST_TEST(payloads(pull("q", 3)) == "10 11 new");
    call(with(on_queue(Op::remove, "q"), &Request::force, true));
  }
}

BOOST_AUTO_TEST_CASE(an_urgent_job_overtakes_those_that_were_read_ahead) {
  fill(100);
  pull_in_order(0, 20);
  call(with(on_queue(Op::modify, "q", ids.at(99)), &Request::priority, 1));
  enqueue("q", "urgent", 2);
  BOOST_TEST(payloads(pull("q", 3)) == "urgent 99 20");
}

BOOST_AUTO_TEST_CASE(a_damaged_payload_among_those_read_ahead_is_still_reported) {
  fill(100, 1);
  disk.rot = "50.";
  pull_in_order(0, 50);
  pull_in_order(51, 100);
  BOOST_TEST(peek("q", "dead").at(0).job == ids.at(50));
}

BOOST_AUTO_TEST_CASE(large_payloads_in_many_queues_are_read_ahead_within_one_bound) {
  constexpr std::size_t kBytes = 100'000;
  const Names queues{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"};
  fill(40, kBytes, queues);
  for (const auto& queue : queues) pull_in_order(0, 20, 20, queue);
  BOOST_TEST(disk.fetched_bytes > 0U);
  BOOST_TEST(disk.fetched_bytes <= 8 * kMiB);

  pass(10'000);  // The room that the other queues hold is given back.
  disk.reads = 0;
  pull_in_order(20, 40, 1, "j");
  BOOST_TEST(disk.reads < 10U);
}

BOOST_AUTO_TEST_CASE(a_queue_may_be_deleted_while_it_is_read_ahead) {
  fill(100);
  disk.holds_fetches = true;
  pull_in_order(0, 10);
  const auto pulled = ask(with(on_queue(Op::pull, "q"), &Request::max, 20));
  call(with(on_queue(Op::remove, "q"), &Request::force, true));
  enqueue("q", "fresh");
  while (disk.fetching() > 0) disk.report_fetch();
  BOOST_TEST(payloads(pull("q", 2)) == "fresh");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
