#include <boost/test/unit_test.hpp>

#include "broker/log/stored_slice.hpp"
#include "test/unit/work/master.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(leases, Master)

BOOST_AUTO_TEST_CASE(a_stalled_workers_done_is_stale_once_another_has_the_job) {
  enqueue("q", "film");
  const auto first = pull_one("q", 1000);
  pass(1000);
  const auto second = pull_one("q");
  BOOST_TEST(*second.fence > *first.fence);
  BOOST_TEST(second.attempt == 2);

  BOOST_TEST(outcome(call(on_receipt(Op::done, first.receipt))) == "stale_lease");
  BOOST_TEST(*stats().leased == 1);
  BOOST_TEST(outcome(call(on_receipt(Op::done, second.receipt))) == "ok");
  restart();
  BOOST_TEST(outcome(call(on_receipt(Op::done, second.receipt))) == "ok");
  BOOST_TEST(outcome(call(on_receipt(Op::done, first.receipt))) == "stale_lease");
}

BOOST_AUTO_TEST_CASE(no_reply_comes_before_its_commit) {
  enqueue("q", "film");
  const auto reply = ask(on_queue(Op::pull, "q"));
  turn();
  BOOST_TEST(!reply->has_value());
  disk.sync_one();
  BOOST_TEST(reply->has_value());
}

BOOST_AUTO_TEST_CASE(restarts_neither_cut_short_a_lease_nor_keep_it_for_ever) {
  enqueue("q", "film");
  pull_one("q", 10'000);
  for (int restarts = 0; restarts < 9; ++restarts) {
    pass(1100);
    restart(0, 3'600'000);
    BOOST_TEST_REQUIRE(pull("q").empty());
  }
  pass(2100);
  BOOST_TEST(payloads(pull("q")) == "film");
}

BOOST_AUTO_TEST_CASE(ids_and_receipts_of_a_lost_history_touch_no_job_of_a_restored_store) {
  enqueue("other", "first");
  const auto copy = disk.records;
  enqueue("q", "lost");
  const auto lost = pull_one("q");
  disk.records = copy;
  restart(0, 1000);
  enqueue("q", "new");
  BOOST_TEST(outcome(call(on_queue(Op::cancel, "q", lost.job))) == "not_found");
  BOOST_TEST(*pull_one("q").fence > *lost.fence);
  BOOST_TEST(outcome(call(on_receipt(Op::done, lost.receipt))) == "stale_lease");
  BOOST_TEST(payloads(peek("q", "leased")) == "new");
}

BOOST_AUTO_TEST_CASE(a_job_that_fails_every_attempt_is_kept_dead_and_can_be_revived) {
  call(with(on_queue(Op::configure, "q"), &Request::max_attempts, 2));
  enqueue("q", "poison", 9);
  enqueue("q", "fine");
  for (int attempt = 0; attempt < 2; ++attempt) {
    call(with(on_receipt(Op::fail, pull_one("q").receipt), &Request::reason, "no codec"));
  }
  restart();
  const auto dead = peek("q", "dead");
  BOOST_TEST_REQUIRE(payloads(dead) == "poison");
  BOOST_TEST(*dead[0].reason == "no codec");
  BOOST_TEST(pull_one("q").data == "fine");
  BOOST_TEST(*call(on_queue(Op::retry, "q")).retried == 1);
  BOOST_TEST(pull_one("q").attempt == 1);
}

BOOST_AUTO_TEST_CASE(aging_lets_a_waiting_job_pass_a_steady_run_of_urgent_ones) {
  enqueue("q", "patient", 0);
  pass(5500);
  enqueue("q", "urgent", 5);
  BOOST_TEST(payloads(peek("q", "ready")) == "urgent patient");
  BOOST_TEST(*stats().oldest == 5500);
  call(with(on_queue(Op::configure, "q"), &Request::aging, 1000));
  enqueue("q", "desperate", 6);
  BOOST_TEST(payloads(pull("q", 3)) == "desperate patient urgent");
}

BOOST_AUTO_TEST_CASE(a_pull_over_several_queues_takes_the_oldest_among_equals) {
  enqueue("flood", "1");
  enqueue("quiet", "2");
  enqueue("flood", "3");
  auto request = with(on_queue(Op::pull, ""), &Request::queues, Names{"quiet", "flood"});
  request.max = 3;
  BOOST_TEST(payloads(*call(request).jobs) == "1 2 3");
}

BOOST_AUTO_TEST_CASE(waiting_pulls_are_served_in_turn_and_an_abandoned_one_gets_nothing) {
  const auto waits = with(on_queue(Op::pull, "q"), &Request::wait, 5000);
  auto gone = ask(waits);
  const auto first = ask(waits);
  const auto second = ask(waits);
  gone.reset();
  add(job_write("q", "1"));
  BOOST_TEST(pull("q").empty());
  BOOST_TEST(payloads(*first->value().jobs) == "1");
  BOOST_TEST(first->value().jobs->front().attempt == 1);
  pass(4999);
  BOOST_TEST(!second->has_value());
  pass(1);
  BOOST_TEST(second->value().jobs->empty());
}

BOOST_AUTO_TEST_CASE(a_silent_nodes_leases_end_after_the_grace_even_across_a_restart) {
  const Caller silent{"", 1, 1};
  const Caller alive{"", 2, 1};
  enqueue("q", "1");
  enqueue("q", "2");
  pull_one("q", 600'000, silent);
  pull_one("q", 600'000, alive);
  restart(0, 60'000);
  pass(9000);
  BOOST_TEST(pull("q").empty());
  call(as_report({work::NodeReport::Kind::alive}), alive);
  pass(3000);
  BOOST_TEST(payloads(pull("q", 2)) == "1");
}

BOOST_AUTO_TEST_CASE(a_master_that_was_stopped_blames_no_node) {
  enqueue("q", "1");
  pull_one("q", 600'000, {"", 1, 1});
  loop.set_time(loop.now() + Millis{60'000}, 0);
  settle();
  BOOST_TEST(pull("q").empty());
}

BOOST_AUTO_TEST_CASE(a_closed_connections_many_leases_are_all_released) {
  const Caller worker{"", 1, 1};
  for (int job = 0; job < 3000; ++job) add(job_write("q", "x"));
  pull("q", 3000, 30'000, worker);
  disconnect(worker);
  BOOST_TEST(*stats().ready == 3000);
}

BOOST_AUTO_TEST_CASE(a_lease_extended_after_its_node_died_goes_on_with_the_new_connection) {
  const Caller before{"", 1, 1};
  const Caller after{"", 2, 1};
  enqueue("q", "film");
  const auto job = pull_one("q", 30'000, before);
  for (int second = 0; second < 15; ++second) {
    pass(1000);
    BOOST_TEST_REQUIRE(pull("q").empty());
    BOOST_TEST(outcome(call(on_receipt(Op::extend, job.receipt), after)) == "ok");
  }
  disconnect(after);
  BOOST_TEST(payloads(pull("q")) == "film");
}

BOOST_AUTO_TEST_CASE(an_extend_by_another_saves_no_lease_if_it_came_too_early_or_has_gone) {
  const Caller worker{"", 1, 1};
  const Caller passer{"", 2, 1};
  enqueue("q", "early");
  enqueue("q", "gone");
  const auto jobs = pull("q", 2, 30'000, worker);
  call(on_receipt(Op::extend, jobs.at(0).receipt));
  call(on_queue(Op::stats, "q"), worker);
  call(on_receipt(Op::extend, jobs.at(1).receipt), passer);
  disconnect(passer);
  pass(6000);
  call(on_queue(Op::stats, "q"), {"", 2, 2});
  BOOST_TEST(pull("q").empty());
  pass(6000);
  BOOST_TEST(payloads(pull("q", 2)) == "early gone");
}

BOOST_AUTO_TEST_CASE(a_forwarded_job_goes_by_its_entry_nodes_id_and_by_those_of_its_repeats) {
  auto write = job_write("q", "film");
  write.write_id = {77, 1};
  const auto id = add(write).job;
  BOOST_TEST(id == forwarded_job_id(write.write_id, 0));
  write.write_id = {88, 5};
  work().add_alias(write.front(), id);
  settle();
  restart();
  const auto alias = forwarded_job_id(write.write_id, 0);
  BOOST_TEST(call(on_queue(Op::peek, "q", alias)).jobs->at(0).job == id);
  const auto job = pull_one("q");
  BOOST_TEST(job.job == id);
  call(on_receipt(Op::done, job.receipt));
  BOOST_TEST(outcome(call(on_queue(Op::cancel, "q", alias))) == "not_found");
  BOOST_TEST(!holds_job_records());
}

BOOST_AUTO_TEST_CASE(an_inbox_is_its_users_alone_and_keeps_the_whole_message) {
  JobOptions options{.headers = {{"k", "v"}}, .meta = "<a/>", .sender = "ann", .to = "joe"};
  enqueue("greeting", "later", 1, options);
  enqueue("greeting", "first", 9, options);
  BOOST_TEST(pull("joe").empty());
  BOOST_TEST(call(with(on_queue(Op::list, ""), &Request::kind, "queues")).items->empty());
  BOOST_TEST(call(on_queue(Op::inbox, "joe"), {"eve"}).jobs->empty());

  const auto job = call(on_queue(Op::inbox, ""), {"joe"}).jobs->at(0);
  const auto message = from_stored(job.data);
  const auto sent = job_write("", "", 0, options);
  BOOST_TEST(message.front().data() == "first");
  BOOST_TEST(message.front().extras == sent.front().extras);
  BOOST_TEST((*message.envelope == *sent.envelope));
  BOOST_TEST(outcome(call(on_receipt(Op::done, job.receipt), {"eve"})) == "forbidden");
  BOOST_TEST(outcome(call(on_receipt(Op::done, 'q' + job.receipt->substr(1)), {"eve"})) ==
             "stale_lease");
  BOOST_TEST(outcome(call(on_receipt(Op::done, job.receipt), {"joe"})) == "ok");
}

BOOST_AUTO_TEST_CASE(an_inbox_message_comes_again_however_often_it_is_left_undone) {
  enqueue("greeting", "hello", 5, {.to = "joe"});
  for (int time = 0; time < 30; ++time) {
    BOOST_TEST_REQUIRE(call(on_queue(Op::inbox, ""), {"joe"}).jobs->size() == 1U);
    pass(30'000);
  }
}

BOOST_AUTO_TEST_CASE(inbox_messages_whose_ttl_runs_out_are_counted_in_the_log) {
  for (int ttl = 1; ttl <= 3; ++ttl) enqueue("greeting", "hello", 5, {.ttl = ttl, .to = "joe"});
  pass(60'000);
  BOOST_TEST(call(on_queue(Op::inbox, ""), {"joe"}).jobs->empty());
  BOOST_TEST_REQUIRE(host.lines.size() == 2U);
  BOOST_TEST(host.lines[0].ends_with(": 1, the last for user 'joe'"));
  BOOST_TEST(host.lines[1].ends_with(": 2, the last for user 'joe'"));
}

BOOST_AUTO_TEST_CASE(a_refused_write_is_kept_with_its_reason_whatever_the_limits) {
  limits.jobs = 0;
  disk.is_full = true;
  work().add_undelivered(job_write("q", "film").front(), {Code::forbidden, "no right"});
  const auto dead = peek("__sys__undelivered", "dead");
  BOOST_TEST_REQUIRE(payloads(dead) == "film");
  BOOST_TEST(*dead[0].reason == "forbidden: no right");
  BOOST_TEST((dead[0].headers->back() == Header{"blaster-queue", "q"}));
}

BOOST_AUTO_TEST_CASE(a_right_on_some_names_reaches_no_other_queue_by_receipt_list_or_schedule) {
  auto schedule = with(on_queue(Op::schedule, ""), &Request::cron, "@daily");
  schedule.data = "tick";
  auto enrol = with(on_queue(Op::register_ids, ""), &Request::set, "s");
  enrol.ids = {"id"};
  for (const auto* name : {"ann/1", "ann/2", "bea/1", "joe/1", "zoe/1"}) {
    enqueue(name, "x");
    call(with(with(schedule, &Request::queue, name), &Request::name, name));
    call(with(enrol, &Request::registry, name));
  }
  const auto own = pull_one("ann/1");
  const auto other = pull_one("bea/1");
  within = Grant::everywhere(NameFilter{{"ann/+", "joe/#"}});

  for (const auto op : {Op::extend, Op::fail, Op::done}) {
    BOOST_TEST(outcome(call(on_receipt(op, other.receipt))) == "forbidden");
  }
  BOOST_TEST(outcome(call(on_receipt(Op::done, own.receipt))) == "ok");
  schedule.name = "bea/1";
  BOOST_TEST(outcome(call(with(schedule, &Request::queue, "ann/1"))) == "forbidden");
  BOOST_TEST(outcome(call(with(schedule, &Request::op, Op::unschedule))) == "forbidden");
  for (const auto* kind : {"queues", "schedules", "registries"}) {
    auto request = with(with(on_queue(Op::list, ""), &Request::kind, kind), &Request::limit, 2);
    request.page = call(request).next.value();
    const auto rest = call(request);
    BOOST_TEST(request.page == "ann/2");
    BOOST_TEST((rest.items->size() == 1 && rest.items->at(0).name == "joe/1" && !rest.next));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
