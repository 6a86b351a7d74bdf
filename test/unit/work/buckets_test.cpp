#include <boost/test/unit_test.hpp>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

struct BucketMaster : Master {
  std::string declare(std::int64_t count, std::int64_t period, bool replace = false) {
    auto request = on_queue(Op::buckets, "b");
    request.count = count;
    request.period = period;
    request.replace = replace;
    return outcome(call(request));
  }

  // Takes and finishes all that is ready: "ITERATION.BUCKET" for each.
  std::string work_off() {
    std::string text;
    for (auto jobs = pull("b"); !jobs.empty(); jobs = pull("b")) {
      text += std::to_string(*jobs[0].iteration) + '.' + std::to_string(*jobs[0].bucket) + ' ';
      call(on_receipt(Op::done, jobs[0].receipt));
    }
    return text;
  }

  static Request standing(const std::string& candidate, std::int64_t wait = 0) {
    auto request = with(on_queue(Op::elect, ""), &Request::name, "boss");
    request.candidate = candidate;
    request.wait = wait;
    return request;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(buckets, BucketMaster)

BOOST_AUTO_TEST_CASE(buckets_come_in_order_once_per_iteration) {
  declare(3, 1000);
  BOOST_TEST(work_off() == "1.0 1.1 1.2 ");
  pass(400);
  BOOST_TEST(*call(on_queue(Op::pull, "b")).retry_in == 600);
  const auto sleeper = ask(with(on_queue(Op::pull, "b"), &Request::wait, 5000));
  pass(600);
  BOOST_TEST(*sleeper->value().jobs->at(0).bucket == 0);
  restart();
  BOOST_TEST(work_off() == "2.1 2.2 ");
}

BOOST_AUTO_TEST_CASE(a_bucket_whose_work_overruns_has_no_second_holder) {
  declare(2, 1000);
  const auto slow = pull_one("b");
  BOOST_TEST(work_off() == "1.1 ");
  pass(3000);
  BOOST_TEST(work_off() == "2.1 4.1 ");
  call(on_receipt(Op::done, slow.receipt));
  BOOST_TEST(outcome(call(on_receipt(Op::done, slow.receipt))) == "ok");
  BOOST_TEST(work_off() == "4.0 ");
}

BOOST_AUTO_TEST_CASE(slow_workers_starve_no_bucket) {
  declare(3, 1000);
  call(on_receipt(Op::done, pull_one("b").receipt));
  pass(1000);
  BOOST_TEST(work_off() == "1.1 1.2 2.0 2.1 2.2 ");
}

BOOST_AUTO_TEST_CASE(a_lost_lease_on_a_bucket_goes_stale_when_it_is_taken_again) {
  declare(1, 60'000);
  const auto first = pull_one("b", 100);
  pass(100);
  BOOST_TEST(work_off() == "1.0 ");
  BOOST_TEST(outcome(call(on_receipt(Op::done, first.receipt))) == "stale_lease");
}

BOOST_AUTO_TEST_CASE(a_bucket_that_keeps_failing_waits_for_the_next_iteration) {
  declare(2, 1000);
  call(with(on_queue(Op::configure, "b"), &Request::max_attempts, 1));
  call(on_receipt(Op::fail, pull_one("b").receipt));
  BOOST_TEST(work_off() == "1.1 ");
  BOOST_TEST(host.lines.at(0).find("bucket 0") != std::string::npos);
  pass(1000);
  BOOST_TEST(work_off() == "2.0 2.1 ");
}

BOOST_AUTO_TEST_CASE(replacing_buckets_leaves_held_ones_with_their_workers) {
  declare(3, 1000);
  const auto held = pull("b", 3);
  BOOST_TEST(declare(3, 1000) == "ok");
  BOOST_TEST(declare(2, 1000) == "conflict");
  BOOST_TEST(outcome(add(job_write("b", "x")).error) == "conflict");
  BOOST_TEST(declare(2, 1000, true) == "ok");
  BOOST_TEST(work_off() == "");
  call(on_receipt(Op::done, held[0].receipt));
  call(on_receipt(Op::fail, held[1].receipt));
  call(on_receipt(Op::fail, held[2].receipt));
  BOOST_TEST(work_off() == "2.0 2.1 ");
  restart();
  BOOST_TEST(declare(4, 1000, true) == "ok");
  BOOST_TEST(work_off() == "3.0 3.1 3.2 3.3 ");
}

BOOST_AUTO_TEST_CASE(leadership_passes_in_turn_by_resignation_disconnection_and_expiry) {
  const Caller bob{"", 1, 2};
  const auto reader = ask(standing("", 60'000));
  const auto ann = call(standing("ann"));
  BOOST_TEST(*ann.elected);
  BOOST_TEST(*reader->value().leader == "ann");
  BOOST_TEST(!*call(standing("ann")).elected);

  const auto second = ask(standing("bob", 60'000), bob);
  const auto third = ask(standing("cy", 60'000));
  call(on_receipt(Op::done, ann.receipt));
  BOOST_TEST(*second->value().fence > *ann.fence);
  BOOST_TEST(*call(standing("bob"), bob).receipt == *second->value().receipt);
  BOOST_TEST(!third->has_value());

  disconnect(bob);
  BOOST_TEST(*third->value().elected);
  BOOST_TEST(outcome(call(on_receipt(Op::extend, second->value().receipt))) == "stale_lease");
  restart();
  const auto listed = call(with(on_queue(Op::list, ""), &Request::kind, "elections"));
  BOOST_TEST(*listed.items->at(0).leader == "cy");
  pass(10'000);
  BOOST_TEST(!call(standing("")).leader.has_value());
  BOOST_TEST(work().unused());
  BOOST_TEST(*call(standing("ann")).fence > *third->value().fence);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
