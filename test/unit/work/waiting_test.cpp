// What waiting pulls and results are told. The rules themselves are held against
// the model in queue_model_test.cpp.

#include <boost/test/unit_test.hpp>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

struct WaitedMaster : Master {
  void set(std::optional<std::int64_t> WorkFields::*setting, std::int64_t value) {
    BOOST_TEST_REQUIRE(outcome(call(with(on_queue(Op::configure, "q"), setting, value))) == "ok");
  }
  void pause(bool paused) { call(with(on_queue(Op::configure, "q"), &Request::paused, paused)); }
  Awaited wait_for(Op op, const std::string& job = {}) {
    auto awaited = ask(with(on_queue(op, "q", job), &Request::wait, 60'000));
    settle();
    return awaited;
  }
  void done(const Job& job) { call(on_receipt(Op::done, job.receipt)); }
  void done(const Job& job, const std::string& result) {
    call(with(on_receipt(Op::done, job.receipt), &Request::data, result));
  }
  std::string result_of(const std::string& job) {
    const auto reply = call(on_queue(Op::result, "q", job));
    return reply.data.value_or(reply.state.value_or(outcome(reply)));
  }
  static std::string got(const Awaited& pull) {
    return pull->has_value() ? payloads(*pull->value().jobs) : "waits";
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(waiting, WaitedMaster)

BOOST_AUTO_TEST_CASE(a_pull_is_served_when_a_pause_a_key_or_the_concurrency_lets_it) {
  pause(true);
  enqueue("q", "1", 0, {.key = "k"});
  enqueue("q", "2", 9, {.key = "k"});
  const auto first = wait_for(Op::pull);
  const auto second = wait_for(Op::pull);
  BOOST_TEST(got(first) == "waits");
  pause(false);
  BOOST_TEST(got(first) + ' ' + got(second) == "1 waits");
  done(first->value().jobs->at(0));
  BOOST_TEST(got(second) == "2");

  set(&Request::concurrency, 1);
  enqueue("q", "3");
  const auto third = wait_for(Op::pull);
  BOOST_TEST(got(third) == "waits");
  done(second->value().jobs->at(0));
  BOOST_TEST(got(third) == "3");
}

BOOST_AUTO_TEST_CASE(a_rate_holds_across_a_restart_and_then_serves_the_waiting) {
  set(&Request::rate, 2);
  for (const auto* data : {"1", "2", "3"}) enqueue("q", data);
  BOOST_TEST(payloads(pull("q", 9)) == "1 2");
  restart(0, 400);
  BOOST_TEST(call(on_queue(Op::pull, "q")).retry_in.value() == 601);
  const auto next = wait_for(Op::pull);
  pass(600);
  BOOST_TEST(got(next) == "waits");
  pass(1);
  BOOST_TEST(got(next) == "3");
}

BOOST_AUTO_TEST_CASE(a_high_rate_is_never_passed_and_nearly_reached) {
  set(&Request::rate, 500);
  for (int job = 0; job < 3000; ++job) add(job_write("q", "x"));
  std::vector<int> starts;
  for (int time = 0; time < 4000; ++time, pass(1)) {
    if (!pull("q").empty()) starts.push_back(time);
  }
  for (std::size_t at = 500; at < starts.size(); ++at) {
    BOOST_TEST_REQUIRE(starts[at] - starts[at - 500] >= 1000);
  }
  BOOST_TEST(starts.size() >= 1950U);
}

BOOST_AUTO_TEST_CASE(a_hung_job_comes_back_at_the_time_limit_with_the_reason) {
  set(&Request::time_limit, 1000);
  enqueue("q", "1");
  const auto job = pull_one("q");
  pass(999);
  BOOST_TEST(outcome(call(on_receipt(Op::extend, job.receipt))) == "ok");
  BOOST_TEST(*peek("q", "leased").at(0).age == 999);
  pass(1);
  BOOST_TEST(outcome(call(on_receipt(Op::extend, job.receipt))) == "stale_lease");
  BOOST_TEST(*peek("q", "ready").at(0).reason == "it reached the queue's timeLimit");
}

BOOST_AUTO_TEST_CASE(a_wait_for_a_result_ends_however_the_job_does) {
  Names ids;
  std::vector<Awaited> waits;
  waits.reserve(6);
  for (int job = 0; job < 6; ++job) {
    waits.push_back(wait_for(Op::result, ids.emplace_back(enqueue("q", "x"))));
  }
  const auto jobs = pull("q", 4);
  done(jobs[0], "42");
  done(jobs[1]);
  call(with(on_receipt(Op::fail, jobs[2].receipt), &Request::dead, true));
  call(on_receipt(Op::fail, jobs[3].receipt));
  call(on_queue(Op::cancel, "q", ids[4]));
  BOOST_TEST(waits[0]->value().data.value() == "42");
  BOOST_TEST(waits[1]->value().state.value() == "done");
  BOOST_TEST(waits[2]->value().state.value() == "dead");
  BOOST_TEST(!waits[3]->has_value());
  BOOST_TEST(outcome(waits[4]->value()) == "not_found");
  pass(60'000);
  BOOST_TEST(waits[5]->value().state.value() == "ready");
  const auto last = wait_for(Op::result, ids[5]);
  call(with(on_queue(Op::remove, "q"), &Request::force, true));
  BOOST_TEST(outcome(last->value()) == "not_found");
}

BOOST_AUTO_TEST_CASE(results_go_by_every_name_of_their_job_and_leave_nothing_behind) {
  set(&Request::keep_results, 5000);
  for (std::uint64_t number = 1; number <= 2; ++number) {
    auto forwarded = job_write("q", "x", 0, {.unique = "u"});
    forwarded.write_id = {7, number};
    BOOST_TEST(add(forwarded).job == forwarded_job_id({7, 1}, 0));
  }
  done(pull_one("q"), "42");
  for (int job = 0; job < 1200; ++job) add(job_write("q", "x"));
  for (const auto& job : pull("q", 1200)) done(job, std::string(*job.fence % 100 * 50, 'x'));
  restart(0, 5000);
  BOOST_TEST(result_of(forwarded_job_id({7, 2}, 0)) == "42");
  pass(1);
  BOOST_TEST(result_of(forwarded_job_id({7, 1}, 0)) == "not_found");
  pass(2000);
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(a_job_without_a_result_is_known_to_be_done_and_stores_nothing) {
  const auto id = enqueue("q", "x");
  done(pull_one("q"));
  BOOST_TEST(result_of(id) == "done");
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(whoever_has_asked_about_a_job_learns_that_it_is_done_even_after_a_restart) {
  const auto waited = enqueue("q", "x");
  const auto polled = enqueue("q", "x");
  const auto wait = wait_for(Op::result, waited);
  pass(60'000);
  BOOST_TEST(wait->value().state.value() == "ready");
  const auto first = pull("q", 2);
  BOOST_TEST(result_of(polled) == "leased");
  call(on_receipt(Op::fail, first[1].receipt));
  restart();
  done(first[0]);
  done(pull_one("q"));
  restart();
  BOOST_TEST(result_of(waited) + ' ' + result_of(polled) == "done done");
  set(&Request::keep_results, 0);
  pass(2000);
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(a_job_without_a_result_is_known_as_done_after_many_others) {
  const auto id = enqueue("q", "x");
  const auto cancelled = enqueue("q", "x");
  call(on_queue(Op::cancel, "q", cancelled));
  for (int job = 0; job < 9000; ++job) add(job_write("q", "x"));
  finish(pull("q", 10'000));
  BOOST_TEST(result_of(id) == "done");
  BOOST_TEST(outcome(call(on_queue(Op::result, "q", cancelled))) == "not_found");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
