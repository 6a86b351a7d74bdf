#include <boost/test/unit_test.hpp>

#include "broker/domain/queues/cron.hpp"
#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

constexpr std::int64_t kMinute = 60'000;

// The next ticks after a time in UTC, as that zone's clocks show them.
std::string ticks(std::string_view cron, std::string_view zone_name, absl::CivilMinute after,
                  int count) {
  const auto line = work::CronLine::parse(cron);
  const auto zone = work::find_time_zone(zone_name);
  BOOST_TEST_REQUIRE((line && zone));
  auto wall = absl::ToUnixMillis(absl::FromCivil(after, absl::UTCTimeZone()));
  std::string text;
  while (count-- > 0) {
    wall = line->next_after(wall, *zone);
    text += absl::FormatTime(" %m-%d/%H:%M%z", absl::FromUnixMillis(wall), *zone);
  }
  return text.substr(1);
}

Request schedule_of(const std::string& cron, const std::string& zone = {}) {
  auto request = with(on_queue(Op::schedule, "q"), &Request::name, "s");
  request.cron = cron;
  request.timezone = zone;
  request.data = "tick";
  return request;
}

Request schedule_every(std::int64_t millis) {
  return with(schedule_of(""), &Request::every, millis);
}

struct SchedulingMaster : Master {
  std::int64_t made() { return *stats().ready; }
  std::vector<Item> listed() {
    return *call(with(on_queue(Op::list, ""), &Request::kind, "schedules")).items;
  }
  void step_wall(std::int64_t millis) { loop.set_time(loop.now(), loop.wall_millis() + millis); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(schedules, SchedulingMaster)

BOOST_AUTO_TEST_CASE(a_cron_line_takes_lists_ranges_steps_and_names) {
  const absl::CivilMinute friday{2027, 1, 1, 0, 0};
  BOOST_TEST(ticks("*/20 9-17/8 * * *", "", friday, 4) ==
             "01-01/09:00+0000 01-01/09:20+0000 01-01/09:40+0000 01-01/17:00+0000");
  BOOST_TEST(ticks("0 6 * JAN sat-sun", "UTC", friday, 3) ==
             "01-02/06:00+0000 01-03/06:00+0000 01-09/06:00+0000");
  BOOST_TEST(ticks("0 0 5 * 7", "", friday, 3) ==
             "01-03/00:00+0000 01-05/00:00+0000 01-10/00:00+0000");
  BOOST_TEST(ticks("0 0 L 2,4 *", "", friday, 3) ==
             "02-28/00:00+0000 04-30/00:00+0000 02-29/00:00+0000");
  BOOST_TEST(ticks("@monthly", "Asia/Kolkata", friday, 1) == "02-01/00:00+0530");
}

BOOST_AUTO_TEST_CASE(daylight_saving_neither_skips_nor_doubles_a_daily_job) {
  BOOST_TEST(ticks("30 2 * * *", "Europe/Berlin", absl::CivilMinute{2027, 3, 27, 0, 0}, 3) ==
             "03-27/02:30+0100 03-28/03:00+0200 03-29/02:30+0200");
  BOOST_TEST(ticks("30 2 * * *", "Europe/Berlin", absl::CivilMinute{2027, 10, 30, 0, 0}, 3) ==
             "10-30/02:30+0200 10-31/02:30+0200 11-01/02:30+0100");
  // Declared while the hour runs for the second time.
  BOOST_TEST(ticks("30 2 * * *", "Europe/Berlin", absl::CivilMinute{2027, 10, 31, 1, 10}, 1) ==
             "11-01/02:30+0100");
  BOOST_TEST(ticks("@daily", "America/Santiago", absl::CivilMinute{2024, 9, 7, 0, 0}, 3) ==
             "09-07/00:00-0400 09-08/01:00-0300 09-09/00:00-0300");
}

BOOST_AUTO_TEST_CASE(an_hourly_job_goes_on_by_the_hour_while_the_clocks_change) {
  BOOST_TEST(ticks("30 * * * *", "Europe/Berlin", absl::CivilMinute{2027, 3, 28, 0, 0}, 2) ==
             "03-28/01:30+0100 03-28/03:30+0200");
  BOOST_TEST(ticks("15,45 * * * *", "Europe/Berlin", absl::CivilMinute{2027, 10, 31, 0, 0}, 5) ==
             "10-31/02:15+0200 10-31/02:45+0200 10-31/02:15+0100 10-31/02:45+0100 "
             "10-31/03:15+0100");
}

BOOST_AUTO_TEST_CASE(a_bad_line_or_zone_is_refused_by_name) {
  const std::vector<std::pair<Request, std::string>> cases{
      {schedule_of("* * *"), "3 fields"},
      {schedule_of("61 * * * *"), "'61' as its minute"},
      {schedule_of("0 0 * * funday"), "'funday' as its day of the week"},
      {schedule_of("*/0 * * * *"), "step"},
      {schedule_of("0 5-2 * * *"), "backwards"},
      {schedule_of("0, * * * *"), "'' as its minute"},
      {schedule_of("0 0 30 2 *"), "never"},
      {schedule_of("@daily", "Mars/Olympus"), "Mars/Olympus"},
      {schedule_of("@daily", "Europe"), "Europe"},
      {schedule_of("@daily", "Europe/../UTC"), "Europe/../UTC"},
      {schedule_of("@daily", "localtime"), "localtime"},
      {with(schedule_of("@daily"), &Request::every, 5), "either"},
      {with(schedule_every(5), &Request::timezone, "UTC"), "timezone"},
      {schedule_every(0), "every"},
  };
  for (const auto& [request, fault] : cases) {
    const auto reply = call(request);
    BOOST_TEST_REQUIRE(outcome(reply) == "bad_request", fault);
    BOOST_TEST(reply.error->message.find(fault) != std::string::npos, reply.error->message);
  }
  BOOST_TEST(disk.writes == 0U);
}

BOOST_AUTO_TEST_CASE(a_tick_makes_one_job_whether_or_not_a_crash_spares_its_commit) {
  const auto first = *call(schedule_of("* * * * *")).at;
  for (const std::size_t reached : {0, 1}) {
    pass(*listed().at(0).next - loop.wall_millis() - 1);
    loop.set_time(loop.now() + Millis{1}, loop.wall_millis() + 1);
    turn();
    restart(reached);
    pass(1000);
  }
  BOOST_TEST(made() == 2);
  BOOST_TEST(*listed().at(0).next == first + 2 * kMinute);
}

BOOST_AUTO_TEST_CASE(ticks_missed_in_an_outage_make_one_job_and_keep_the_phase) {
  const auto first = *call(schedule_every(kMinute)).at;
  restart(0, 10 * kMinute + 5);
  pass(10);
  BOOST_TEST(made() == 1);
  BOOST_TEST(*listed().at(0).next == first + 10 * kMinute);
}

BOOST_AUTO_TEST_CASE(declaring_again_writes_nothing_and_a_new_payload_keeps_the_tick) {
  const auto first = *call(schedule_every(1000)).at;
  pass(600);
  const auto writes = disk.writes;
  BOOST_TEST(*call(schedule_every(1000)).at == first);
  BOOST_TEST(disk.writes == writes);
  BOOST_TEST(*call(with(schedule_every(1000), &Request::data, "new")).at == first);
  pass(400);
  BOOST_TEST(payloads(pull("q", 9)) == "new");
  BOOST_TEST(*call(with(on_queue(Op::unschedule, ""), &Request::name, "s")).removed == 1);
  restart();
  pass(5000);
  BOOST_TEST(made() == 0);
}

BOOST_AUTO_TEST_CASE(with_unique_a_tick_makes_no_job_beside_an_unfinished_one) {
  call(with(schedule_every(100), &Request::unique, "nightly"));
  pass(1000);
  call(on_receipt(Op::done, pull_one("q").receipt));
  BOOST_TEST(made() == 0);
  pass(100);
  BOOST_TEST(made() == 1);
}

BOOST_AUTO_TEST_CASE(ticks_on_a_full_disk_make_one_job_when_there_is_room) {
  call(schedule_every(10'000));
  disk.is_full = true;
  pass(35'000);
  BOOST_TEST(made() == 0);
  BOOST_TEST(host.lines.size() == 1U);
  disk.is_full = false;
  pass(2000);
  BOOST_TEST(made() == 1);
}

BOOST_AUTO_TEST_CASE(a_step_back_repeats_no_tick_unless_the_clock_was_days_wrong) {
  call(schedule_of("* * * * *"));
  pass(kMinute);
  step_wall(-2 * kMinute);
  pass(2 * kMinute);
  BOOST_TEST(made() == 1);
  step_wall(100'000 * kMinute);
  pass(2000);
  BOOST_TEST(made() == 2);
  step_wall(-100'000 * kMinute);
  pass(kMinute);
  BOOST_TEST(made() == 3);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
