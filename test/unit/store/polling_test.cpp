#include "broker/base/polling.hpp"

#include <boost/test/unit_test.hpp>

namespace blaster {
namespace {

struct PollingThread {
  // One yield takes up the whole wait. Returns whether the wait began by polling.
  bool wait(std::int64_t micros) {
    polling.begin_wait(now);
    const bool polls = polling.pays(now);
    now += std::chrono::microseconds{micros};
    if (polls) polling.pays(now);
    polling.end_wait(now);
    return polls;
  }

  Polling polling{std::chrono::microseconds{500}, 2};
  Polling::Clock::time_point now;
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(a_thread_polls_only_after_a_streak_of_short_waits, PollingThread) {
  for (const int micros : {100, 600, 100, 100}) BOOST_TEST(!wait(micros));
  BOOST_TEST(wait(600));
  BOOST_TEST(!wait(100));
}

BOOST_FIXTURE_TEST_CASE(a_thread_that_has_lost_its_core_twice_stops_polling_for_a_while,
                        PollingThread) {
  for (const int micros : {100, 100, 4000, 100, 100}) wait(micros);
  BOOST_TEST(wait(4000));
  for (int count = 0; count < 500; ++count) BOOST_TEST_REQUIRE(!wait(400));
  BOOST_TEST(wait(400));
}

}  // namespace blaster
