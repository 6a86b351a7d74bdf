#include <boost/test/unit_test.hpp>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

constexpr std::int64_t kHourMillis = 3'600'000;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(timers, Master)

BOOST_AUTO_TEST_CASE(delay_and_ttl_count_idle_time_and_downtime) {
  enqueue("q", "delayed", 0, {.delay = 60'000});
  enqueue("other", "short-lived", 0, {.ttl = 60'000});
  pass(20'000);
  restart(0, 39'999);
  BOOST_TEST(pull("q").empty());
  BOOST_TEST(peek("other", "dead").empty());
  pass(1);
  BOOST_TEST(payloads(pull("q")) == "delayed");
  BOOST_TEST(payloads(peek("other", "dead")) == "short-lived");
}

BOOST_AUTO_TEST_CASE(a_job_that_expired_in_an_outage_is_not_handed_out_first_thing) {
  enqueue("q", "stale", 0, {.ttl = 1000});
  restart(0, 2000);
  BOOST_TEST(pull("q").empty());
}

BOOST_AUTO_TEST_CASE(a_step_of_the_wall_clock_moves_no_timer_even_if_a_crash_follows) {
  for (const auto step : {kHourMillis, -2 * kHourMillis}) {
    enqueue("q", "delayed", 0, {.delay = 60'000});
    loop.set_time(loop.now(), loop.wall_millis() + step);
    pass(5000);
    restart(0, 54'000);
    BOOST_TEST(pull("q").empty());
    pass(1000);
    BOOST_TEST(payloads(pull("q", 1, 100 * kHourMillis)) == "delayed");
  }
}

BOOST_AUTO_TEST_CASE(modify_refuses_a_delay_that_would_outlast_the_ttl) {
  auto modify = on_queue(Op::modify, "q", enqueue("q", "old", 0, {.ttl = 5000}));
  pass(1000);
  modify.delay = 4500;
  BOOST_TEST(outcome(call(with(modify, &Request::data, "new"))) == "bad_request");
  modify.delay = 3000;
  BOOST_TEST(outcome(call(modify)) == "ok");
  pass(3001);
  BOOST_TEST(pull_one("q").data == "old");
}

BOOST_AUTO_TEST_CASE(waiting_timers_write_nothing) {
  enqueue("q", "leased");
  pull_one("q", kHourMillis);
  enqueue("q", "delayed", 0, {.ttl = 2 * kHourMillis, .delay = kHourMillis});
  call(with(on_queue(Op::buckets, "b"), &Request::count, 3));
  const auto writes = disk.writes;
  pass(kHourMillis / 4);
  restart(0, 1000);
  pass(kHourMillis / 4);
  BOOST_TEST(disk.writes == writes);
}

BOOST_AUTO_TEST_CASE(a_lease_that_ran_out_in_an_outage_leaves_time_to_extend_it) {
  enqueue("q", "film");
  pull_one("q", kHourMillis);
  restart(0, 2 * kHourMillis);
  pass(29'000);
  BOOST_TEST(pull("q").empty());
  pass(1000);
  BOOST_TEST(payloads(pull("q")) == "film");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
