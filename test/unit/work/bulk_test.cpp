// A `purge`, `retry` or `pull` of many jobs takes several turns, in which others go on.

#include <boost/test/unit_test.hpp>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

const Caller kAdmin{"", 1, 1};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(bulk, Master)

BOOST_AUTO_TEST_CASE(a_long_purge_spares_later_jobs_and_holds_up_no_other_queue) {
  for (int job = 0; job < 10'000; ++job) {
    add(job_write("q", "x", 0, {.key = job % 2 == 0 ? "k" : ""}));
  }
  settle();
  const auto purge = ask(with(on_queue(Op::purge, "q"), &Request::state, "ready"), kAdmin);
  add(job_write("q", "later", 0, {.key = "k"}));
  const auto other = ask(on_queue(Op::stats, "other"));
  turn();
  disk.sync_one();
  BOOST_TEST((other->has_value() && !purge->has_value()));
  BOOST_TEST(payloads(pull("q", 9, 30'000, kAdmin)) == "later");
  BOOST_TEST(purge->value().removed.value() == 10'000);
}

BOOST_AUTO_TEST_CASE(a_long_purge_holds_up_neither_the_workers_of_its_queue_nor_a_delete) {
  for (int job = 0; job < 20'000; ++job) add(job_write("q", "x", 0, {.ttl = 1}));
  enqueue("q", "live");
  pass(1);
  const auto purge = ask(with(on_queue(Op::purge, "q"), &Request::state, "dead"), kAdmin);
  ask(on_queue(Op::remove, "other"), kAdmin);
  const auto pulled = ask(on_queue(Op::pull, "q"), {"", 1, 2});
  const auto meanwhile = ask(on_queue(Op::stats, "q"));
  settle();
  BOOST_TEST(payloads(pulled->value().jobs.value()) == "live");
  BOOST_TEST(meanwhile->value().dead.value() > 10'000);
  BOOST_TEST(purge->value().removed.value() == 20'000);
}

BOOST_AUTO_TEST_CASE(a_long_purge_of_leased_jobs_spares_those_that_workers_take_meanwhile) {
  for (int job = 0; job < 5010; ++job) add(job_write("q", "x"));
  pull("q", 5000);
  const auto purge = ask(with(on_queue(Op::purge, "q"), &Request::state, "leased"), kAdmin);
  BOOST_TEST(pull("q", 10).size() == 10U);
  BOOST_TEST(purge->value().removed.value() == 5000);
  BOOST_TEST(peek("q", "leased").size() == 10U);
}

BOOST_AUTO_TEST_CASE(a_long_retry_is_not_overtaken) {
  for (int job = 0; job < 5000; ++job) add(job_write("q", "x", 0, {.ttl = 1}));
  pass(1);
  BOOST_TEST(*peek("q", "dead").at(0).reason == "its ttl ran out");
  const auto retry = ask(on_queue(Op::retry, "q"), kAdmin);
  BOOST_TEST(*call(on_queue(Op::stats, "q"), kAdmin).ready == 5000);
  BOOST_TEST(*retry->value().retried == 5000);
}

BOOST_AUTO_TEST_CASE(a_delete_behind_a_long_retry_spares_later_jobs) {
  for (int job = 0; job < 5000; ++job) add(job_write("q", "x", 0, {.ttl = 1}));
  pass(1);
  ask(on_queue(Op::retry, "q"), kAdmin);
  ask(with(on_queue(Op::remove, "q"), &Request::force, true), kAdmin);
  enqueue("q", "later");
  BOOST_TEST(payloads(pull("q", 2)) == "later");
}

BOOST_AUTO_TEST_CASE(a_pull_that_reads_many_payloads_holds_up_only_its_own_connection) {
  for (int job = 0; job < 3000; ++job) add(job_write("q", "x"));
  pass(1500);
  restart();
  const auto pulled = ask(with(on_queue(Op::pull, "q"), &Request::max, 2000), kAdmin);
  const auto own = ask(on_queue(Op::stats, "q"), kAdmin);
  turn();
  const auto other = ask(on_queue(Op::stats, "q"));
  settle();
  BOOST_TEST(other->value().leased.value() == 0);
  BOOST_TEST(pulled->value().jobs.value().size() == 2000U);
  BOOST_TEST(own->value().leased.value() == 2000);
}

BOOST_AUTO_TEST_CASE(a_pull_whose_connection_ends_while_it_reads_takes_nothing) {
  for (int job = 0; job < 3000; ++job) add(job_write("q", "x"));
  pass(1500);
  restart();
  const auto pulled = ask(with(on_queue(Op::pull, "q"), &Request::max, 2000), kAdmin);
  disconnect(kAdmin);
  settle();
  BOOST_TEST((pulled->value().error.value().code == Code::unavailable));
  BOOST_TEST(stats().ready.value() == 3000);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
