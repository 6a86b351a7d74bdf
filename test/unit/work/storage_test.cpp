#include <boost/test/unit_test.hpp>
#include <random>

#include "test/unit/work/master.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(storage, Master)

BOOST_AUTO_TEST_CASE(disk_use_follows_live_jobs_while_an_old_one_stays) {
  enqueue("q", "old", -1);
  constexpr int kRounds = 150;
  constexpr int kBatch = 200;
  for (int round = 0; round < kRounds; ++round) {
    for (int job = 0; job < kBatch; ++job) add(job_write("q", std::string(128, 'x')));
    finish(pull("q", kBatch));
    BOOST_TEST_REQUIRE(disk.size_bytes() < 200'000U);
  }
  BOOST_TEST(disk.writes < kRounds * kBatch * 11U / 10);  // Little more than the payloads.
  restart();
  BOOST_TEST(payloads(pull("q", 2)) == "old");
}

BOOST_AUTO_TEST_CASE(disk_use_stays_small_while_work_comes_and_goes_one_piece_at_a_time) {
  const auto accept = [&](Request request, const Caller& caller = {}) {
    auto reply = call(std::move(request), caller);
    BOOST_TEST_REQUIRE(outcome(reply) == "ok");
    return reply;
  };
  const auto take_and_finish = [&](Request take) {
    accept(on_receipt(Op::done, accept(std::move(take), {"joe"}).jobs->at(0).receipt), {"joe"});
  };
  const std::map<std::string, std::function<void()>> rounds{
      {"done", [&] { enqueue("q", "x"), take_and_finish(on_queue(Op::pull, "q")); }},
      {"key", [&] { enqueue("q", "x", 0, {.key = "k", .unique = "u"}), finish(pull("q")); }},
      {"cancel", [&] { accept(on_queue(Op::cancel, "q", enqueue("q", "x"))); }},
      {"inbox",
       [&] { enqueue("t", "x", 5, {.to = "joe"}), take_and_finish(on_queue(Op::inbox, "")); }},
      {"election",
       [&] {
         const auto elect = with(on_queue(Op::elect, ""), &Request::name, "boss");
         accept(on_receipt(Op::done, accept(with(elect, &Request::candidate, "ann")).receipt));
       }},
      {"delete", [&] {
         accept(with(on_queue(Op::modify, "q", enqueue("q", "x")), &Request::priority, 1));
         accept(with(on_queue(Op::remove, "q"), &Request::force, true));
       }}};
  for (const auto& [name, round] : rounds) {
    for (int count = 0; count < 1500; ++count) {
      round();
      BOOST_TEST_REQUIRE(disk.size_bytes() < 20'000U, name);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_deep_queue_in_random_order_survives_a_crash_after_any_commit) {
  constexpr std::int64_t kJobs = 20'000;
  std::mt19937 random{1};
  for (int job = 0; job < kJobs; ++job) {
    add(job_write("q", std::string(100, 'x'), static_cast<std::int32_t>(random())));
  }
  settle();
  const auto at_first = disk.size_bytes();
  std::int64_t priority = std::numeric_limits<std::int32_t>::max();
  for (auto left = kJobs; left > kJobs / 10; left -= 1000) {
    auto done = on_queue(Op::done, "");
    for (const auto& job : pull("q", 1000)) {
      BOOST_TEST_REQUIRE(std::exchange(priority, job.priority) >= job.priority);
      done.receipts.push_back(*job.receipt);
    }
    ask(done);
    turn();
    restart(1);  // At times in the middle of a sweep.
    const auto counts = stats();
    BOOST_TEST_REQUIRE(*counts.ready == left - 1000);
    BOOST_TEST_REQUIRE(*counts.leased == 0);
  }
  pass(1000);
  BOOST_TEST(disk.size_bytes() < at_first / 4);
}

BOOST_AUTO_TEST_CASE(jobs_that_workers_take_at_once_share_a_record_and_survive_like_others) {
  enqueue("q", "first");
  finish(pull("q"));
  const auto writes = disk.writes;
  Names ids;
  for (int job = 0; job < 100; ++job) ids.push_back(add(job_write("q", std::to_string(job))).job);
  settle();
  BOOST_TEST(disk.writes - writes < 5U);
  restart();
  finish(pull("q"));
  call(with(on_queue(Op::modify, "q", ids[1]), &Request::data, "changed"));
  restart();
  BOOST_TEST(payloads(pull("q", 2)) == "changed 2");
  enqueue("q", "slow", 1);
  pass(2000);
  restart();
  BOOST_TEST(payloads(pull("q", 2)) == "slow 3");
}

BOOST_AUTO_TEST_CASE(a_long_shared_record_is_written_over_and_goes_when_the_queue_rests) {
  enqueue("q", "first");
  finish(pull("q"));
  for (int round = 0; round < 5; ++round) {
    const auto data = std::string(5000 - round * 100, 'x');
    enqueue("q", data);
    BOOST_TEST(disk.size_bytes() < 7000U);
    if (round == 4) restart();
    const auto job = pull_one("q");
    BOOST_TEST(job.data == data);
    finish({job});
  }
  restart();
  BOOST_TEST(pull("q").empty());
  pass(2000);
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(the_middle_of_a_deep_queue_writes_little_more_than_a_row_for_each_job) {
  constexpr int kJobs = 20'000;
  constexpr int kBatch = 250;
  for (int job = 0; job < kJobs; ++job) {
    add(job_write("q", "x", static_cast<std::int32_t>(host.random())));
  }
  settle();
  for (int taken = 0; taken < kJobs; taken += kBatch) {
    const auto jobs = pull("q", kBatch);
    const auto before = disk.writes;
    finish(jobs);
    BOOST_TEST_REQUIRE(disk.writes - before < 5U * kBatch);
  }
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(a_deep_queue_frees_space_as_jobs_arrive_and_the_rest_when_workers_pause) {
  const auto add_some = [&](int jobs) {
    for (int job = 0; job < jobs; ++job) {
      add(job_write("q", std::string(100, 'x'), static_cast<std::int32_t>(host.random())));
    }
  };
  add_some(60'000);
  settle();
  const auto at_first = disk.size_bytes();
  for (int round = 0; round < 4; ++round) finish(pull("q", 10'000));
  const auto drained = disk.size_bytes();
  BOOST_TEST(drained > at_first / 2);
  add_some(10'000);
  settle();
  BOOST_TEST(disk.size_bytes() < drained + at_first / 20);
  for (int round = 0; round < 3; ++round) finish(pull("q", 10'000));
  pass(5000);
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(many_short_queues_that_drain_together_leave_nothing_behind) {
  constexpr int kQueues = 300;
  for (int job = 0; job < 2 * kQueues; ++job) add(job_write(std::to_string(job / 2), "x"));
  for (int job = 0; job < 2 * kQueues; ++job) finish(pull(std::to_string(job % kQueues)));
  pass(2000);
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(the_newest_finished_jobs_give_up_their_space_once_the_disk_is_full) {
  for (int job = 0; job < 100; ++job) add(job_write("q", std::string(1000, 'x')));
  finish(pull("q", 90));
  pass(2000);
  BOOST_TEST(disk.size_bytes() > 100'000U);
  disk.is_full = true;
  call(with(on_queue(Op::configure, "q"), &Request::paused, true));
  pass(2000);
  BOOST_TEST(disk.size_bytes() < 20'000U);
}

BOOST_AUTO_TEST_CASE(a_deep_queues_log_is_folded_in_as_workers_go_on_and_then_the_disk_rests) {
  constexpr int kJobs = 100'000;
  constexpr std::size_t kPages = kJobs / 128;
  for (int job = 0; job < kJobs; ++job) {
    add(job_write("q", "x", static_cast<std::int32_t>(host.random())));
  }
  const auto log = starting_with(domain_prefix({"JOBS", 0}) + 'L');
  settle();
  for (std::size_t taken = 0, longest = 0; disk.count(log) >= longest / 2; taken += 100) {
    BOOST_TEST_REQUIRE(taken < kJobs / 3U);
    const auto before = disk.writes;
    finish(pull("q", 100));
    settle();
    BOOST_TEST_REQUIRE(disk.writes - before < kPages);
    longest = std::max(longest, disk.count(log));
  }
  pass(10'000);
  const auto at_rest = disk.writes;
  pass(10'000);
  BOOST_TEST(disk.writes == at_rest);
}

BOOST_AUTO_TEST_CASE(a_change_from_before_a_restart_outlives_the_log_that_held_it) {
  for (const auto* data : {"1", "2", "3"}) enqueue("quiet", data);
  finish(pull("quiet"));
  restart();
  for (int job = 0; job < 10'000; ++job) add(job_write("busy", "x"));
  finish(pull("busy", 10'000));
  restart();
  BOOST_TEST(payloads(peek("quiet", "ready")) == "2 3");
}

BOOST_AUTO_TEST_CASE(recovery_reads_no_payloads) {
  for (int job = 0; job < 10'000; ++job) add(job_write("q", "x"));
  settle();
  disk.reads = 0;
  restart();
  BOOST_TEST(disk.reads < 100U);
  BOOST_TEST(*stats().ready == 10'000);
}

BOOST_AUTO_TEST_CASE(a_large_payload_is_erased_as_soon_as_it_is_done) {
  for (int job = 0; job < 10; ++job) enqueue("q", "small");
  enqueue("q", std::string(1'000'000, 'x'), 1);
  finish(pull("q"));
  BOOST_TEST(disk.size_bytes() < 2000U);
}

BOOST_AUTO_TEST_CASE(deleting_a_deep_queue_frees_its_space_even_if_a_crash_interrupts) {
  for (int job = 0; job < 30'000; ++job) add(job_write("q", "x"));
  const auto held = pull_one("q");
  BOOST_TEST(outcome(call(on_queue(Op::remove, "q"))) == "conflict");
  ask(with(on_queue(Op::remove, "q"), &Request::force, true));
  turn();
  restart(1);
  enqueue("q", "new");
  BOOST_TEST(disk.size_bytes() < 1000U);
  BOOST_TEST(payloads(pull("q", 2)) == "new");
  BOOST_TEST(outcome(call(on_receipt(Op::done, held.receipt))) == "stale_lease");
}

BOOST_AUTO_TEST_CASE(a_full_disk_refuses_new_data_and_lets_work_drain) {
  for (const auto* data : {"1", "2", "3"}) enqueue("q", data);
  const auto last = enqueue("q", "4");
  disk.is_full = true;
  BOOST_TEST(outcome(add(job_write("q", "5")).error) == "full");
  BOOST_TEST(outcome(call(with(on_queue(Op::modify, "q", last), &Request::data, "x"))) == "full");
  finish(pull("q"));
  BOOST_TEST(outcome(call(on_receipt(Op::fail, pull_one("q").receipt))) == "ok");
  BOOST_TEST(outcome(call(on_queue(Op::cancel, "q", last))) == "ok");
  BOOST_TEST(payloads(peek("q", "ready")) == "2 3");
  BOOST_TEST(outcome(call(with(on_queue(Op::remove, "q"), &Request::force, true))) == "ok");
}

BOOST_AUTO_TEST_CASE(a_damaged_job_is_reported_and_the_queue_moves_on) {
  const auto id = enqueue("q", "rotten");
  enqueue("q", "sound");
  disk.rot = "rotten";
  restart();
  BOOST_TEST(payloads(pull("q", 2)) == "sound");
  const auto dead = peek("q", "dead").at(0);
  BOOST_TEST(dead.data.empty());
  BOOST_TEST(dead.reason->find("store.db, page 7") != std::string::npos);
  BOOST_TEST(host.lines.at(0).find("damaged") != std::string::npos);
  BOOST_TEST(outcome(call(on_queue(Op::cancel, "q", id))) == "ok");
}

BOOST_AUTO_TEST_CASE(reading_an_empty_domain_leaves_no_trace) {
  pull("q");
  stats();
  call(on_queue(Op::configure, "q"));
  BOOST_TEST(disk.writes == 0U);
  BOOST_TEST(work().unused());
}

BOOST_AUTO_TEST_CASE(a_domains_limits_refuse_what_would_pass_them) {
  limits.queues = 1;
  limits.jobs = 2;
  limits.waiting_pulls = 1;
  enqueue("q", "1");
  BOOST_TEST(outcome(add(job_write("other", "2")).error) == "full");
  enqueue("q", "2");
  BOOST_TEST(outcome(add(job_write("q", "3")).error) == "full");
  finish(pull("q"));
  BOOST_TEST(outcome(add(job_write("q", "3")).error) == "ok");
  const auto waits = with(on_queue(Op::pull, "empty"), &Request::wait, 1000);
  const auto first = ask(waits);
  BOOST_TEST(outcome(call(waits)) == "full");
}

BOOST_AUTO_TEST_CASE(bad_input_gets_its_code_and_changes_nothing) {
  const auto id = enqueue("q", "1");
  const auto held = pull_one("q");
  auto forged = *held.receipt;
  auto& digit = forged[forged.rfind('.') - 1];
  digit = digit == '1' ? '2' : '1';
  const auto pulls = on_queue(Op::pull, "q");
  const auto dones = on_queue(Op::done, "");
  const std::vector<std::pair<Request, std::string>> cases{
      {on_queue(Op::cancel, "q", "j999"), "not_found"},
      {on_queue(Op::cancel, "other", id), "not_found"},
      {on_queue(Op::peek, "q", "nonsense"), "not_found"},
      {on_queue(Op::retry, "q", id + "@1"), "not_found"},
      {on_queue(Op::cancel, "q", id), "conflict"},
      {on_queue(Op::modify, "q", id), "bad_request"},
      {with(on_queue(Op::modify, "q", id), &Request::priority, 1LL << 31), "bad_request"},
      {on_receipt(Op::done, "made up"), "bad_request"},
      {on_receipt(Op::done, forged), "stale_lease"},
      {with(dones, &Request::receipts, Names{*held.receipt, forged}), "stale_lease"},
      {with(dones, &Request::receipts, Names(10'001, *held.receipt)), "too_large"},
      {dones, "bad_request"},
      {with(on_receipt(Op::fail, held.receipt), &Request::delay, -1), "bad_request"},
      {on_queue(Op::pull, ""), "bad_request"},
      {on_queue(Op::pull, std::string{"a\0b", 3}), "bad_request"},
      {on_queue(Op::pull, std::string(1025, 'q')), "too_large"},
      {with(pulls, &Request::max, 0), "bad_request"},
      {with(pulls, &Request::max, 10'001), "too_large"},
      {with(pulls, &Request::lease, 0), "bad_request"},
      {with(pulls, &Request::wait, 1LL << 52), "bad_request"},
      {with(on_queue(Op::peek, "q"), &Request::state, "lost"), "bad_request"},
      {with(on_queue(Op::peek, "q"), &Request::page, "seven"), "bad_request"},
      {with(on_queue(Op::buckets, "b"), &Request::count, 100'001), "too_large"},
      {with(on_queue(Op::buckets, "q"), &Request::count, 2), "conflict"},
      {with(on_queue(Op::work_notice, ""), &Request::notice, "\xff"), "bad_request"},
      {on_queue(Op::subscribe, "q"), "bad_request"},
  };
  const auto writes = disk.writes;
  for (std::size_t at = 0; at < cases.size(); ++at) {
    BOOST_TEST_INFO("case " << at);
    BOOST_TEST(outcome(call(cases[at].first)) == cases[at].second);
  }
  BOOST_TEST(disk.writes == writes);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
