#include <boost/test/unit_test.hpp>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

struct DedupeMaster : Master {
  static std::string numbered_key(std::uint64_t producer, std::uint64_t number) {
    return '~' + std::to_string(1'000'000'000'000'000 + producer) + '~' + std::to_string(number);
  }
  std::string job_for(const std::string& key, const std::string& queue = "q",
                      const std::string& user = "ann") {
    return write(job_write(queue, key, 0, {.sender = user, .dedupe = key})).result.job;
  }
  Seq seq_for(const std::string& key, const std::string& topic = "t") {
    return write(job_write(topic, "", 0, {.dedupe = key, .publish = true})).result.seq;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(dedupe, DedupeMaster)

BOOST_AUTO_TEST_CASE(a_key_counts_for_one_queue_topic_or_addressee) {
  for (int round = 0; round < 2; ++round) {
    for (const auto* name : {"a", "b"}) {
      job_for("order-7", name);
      write(job_write("t", "x", 0, {.to = name, .dedupe = "order-7"}));
    }
    BOOST_TEST(seq_for("order-7", "a") == 1U);
    BOOST_TEST(seq_for("order-7", "b") == 2U);
    settle();
    restart();
  }
  for (const auto* name : {"a", "b"}) {
    BOOST_TEST(*stats(name).ready == 1);
    const auto poll = with(on_queue(Op::inbox, ""), &Request::max, 9);
    BOOST_TEST(call(poll, {name, 1, 1}).jobs->size() == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_producers_retry_gets_its_first_result_however_busy_others_are) {
  limits.dedupe_keys = 10;
  const auto job = job_for(numbered_key(1, 1));
  const auto seq = seq_for(numbered_key(1, 2));
  for (std::uint64_t number = 1; number <= 120'000; ++number) {
    seq_for(numbered_key(2, 2 * number));  // The gaps make a range of each.
    seq_for(number % 4 == 0 ? numbered_key(2 + number, 1) : std::to_string(number));
    if (number % 1000 == 0) settle();
  }
  restart();
  BOOST_TEST(job_for(numbered_key(1, 1)) == job);
  BOOST_TEST(seq_for(numbered_key(1, 2)) == seq);
  BOOST_TEST(*stats().ready == 1);
}

BOOST_AUTO_TEST_CASE(a_producers_numbers_count_once_in_any_order_and_for_one_user) {
  for (const auto number : {5, 1, 3, 5, 2, 1, 4, 3}) job_for(numbered_key(1, number));
  BOOST_TEST(*stats().ready == 5);
  restart();
  for (const auto number : {1, 2, 3, 4, 5, 6}) job_for(numbered_key(1, number));
  job_for(numbered_key(1, 1), "q", "joe");
  BOOST_TEST(*stats().ready == 7);
}

BOOST_AUTO_TEST_CASE(a_number_that_was_refused_or_lost_in_a_crash_can_be_used_again) {
  disk.is_full = true;
  BOOST_TEST(job_for(numbered_key(1, 1)).empty());
  disk.is_full = false;
  job_for(numbered_key(1, 2));
  settle();
  job_for(numbered_key(1, 3));
  restart();
  for (const auto number : {1, 2, 3}) job_for(numbered_key(1, number));
  BOOST_TEST(*stats().ready == 3);
}

BOOST_AUTO_TEST_CASE(a_steady_producer_takes_bounded_space) {
  for (std::uint64_t number = 1; number <= 20'000; ++number) {
    seq_for(numbered_key(1, number));
    settle();
  }
  BOOST_TEST(disk.count(starting_with(domain_prefix({"JOBS"}) + 'p')) < 10'000U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
