#include <set>

#include "test/simulation/work/jobs.hpp"

namespace blaster::test {
namespace {

// heron and avalon share the queues of JOBS; frodo is a slave of both.
struct Partitioned {
  static std::string partition(const std::string& node, int number) {
    return clusternode(node, master_of("JOBS", "partition='" + std::to_string(number) + "'"));
  }
  Partitioned() { cluster.settle(); }

  // The numbers from 1, each with itself as its priority.
  Names fill(int count) {
    Names ids;
    for (int n = 1; n <= count; ++n) ids.push_back(put_job(client, std::to_string(n), n));
    return ids;
  }

  // Leases both of a concurrency of 2 in avalon's partition.
  std::vector<Job> borrow(int lease) {
    client.call("configure", in_q(R"("concurrency":2)"));
    fill(8);
    const auto ready = client.call("peek", in_q());
    for (const auto& job : *ready.jobs) {
      if (!job.job.ends_with("@1")) continue;
      client.call("modify", in_q(R"("priority":99,)" + field("job", job.job)));
    }
    auto jobs = *client.call("pull", in_q(R"("max":9,"lease":)" + std::to_string(lease))).jobs;
    BOOST_TEST_REQUIRE(jobs.size() == 2U);
    return jobs;
  }

  SimCluster cluster;
  std::string topology = partition("heron", 0) + partition("avalon", 1);
  SimNode& heron = cluster.add("heron", topology);
  SimNode& avalon = cluster.add("avalon", topology);
  SimNode& frodo = cluster.add("frodo", topology);
  SimClient& client = frodo.connect();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(partitions, Partitioned)

BOOST_AUTO_TEST_CASE(a_pull_takes_the_best_of_all_and_leases_nothing_else) {
  fill(6);
  const auto jobs = take_jobs(client, 3);
  BOOST_TEST(payloads(jobs) == "6 5 4");
  const auto stats = client.call("stats", in_q());
  BOOST_TEST(*stats.leased == 3);
  BOOST_TEST(*stats.ready == 3);
  for (const auto& row : *stats.partitions) BOOST_TEST(*row.ready + *row.leased == 3);
  for (const auto& job : jobs)
    BOOST_TEST(outcome(heron.connect().call("done", receipt_of(job))) == "ok");
  for (const auto& job : take_jobs(avalon.connect(), 9)) BOOST_TEST(job.attempt == 1);
  BOOST_TEST(*client.call("stats", in_q()).leased == 3);
}

BOOST_AUTO_TEST_CASE(equals_come_oldest_first_whichever_partition_they_are_in) {
  for (int n = 1; n <= 4; ++n) {
    put_job(client, std::to_string(n));
    cluster.run_for(50ms);
  }
  BOOST_TEST(payloads(take_jobs(client, 4)) == "1 2 3 4");
}

BOOST_AUTO_TEST_CASE(an_id_leads_to_its_partition_from_any_node) {
  const auto ids = fill(4);
  auto& other = heron.connect();
  for (int n = 0; n < 2; ++n) {
    BOOST_TEST(outcome(other.call("cancel", in_q(field("job", ids[n])))) == "ok");
    BOOST_TEST(other.call("peek", in_q(field("job", ids[n + 2]))).jobs->at(0).job == ids[n + 2]);
  }
  BOOST_TEST(outcome(other.call("cancel", in_q(field("job", "j1@7")))) == "not_found");
}

BOOST_AUTO_TEST_CASE(ops_on_a_whole_queue_cover_all_partitions) {
  client.call("configure", in_q(R"("maxAttempts":1)"));
  fill(7);
  for (const auto& job : take_jobs(client, 7)) client.call("fail", receipt_of(job));
  std::multiset<std::string> seen;
  for (std::string page; true;) {
    const auto reply =
        client.call("peek", in_q(R"("state":"dead","limit":2,)" + field("page", page)));
    BOOST_TEST(reply.jobs->size() <= 2U);
    for (const auto& job : *reply.jobs) seen.insert(job.data);
    if (!reply.next) break;
    page = *reply.next;
  }
  BOOST_TEST(words({seen.begin(), seen.end()}) == counting(1, 7));
  BOOST_TEST(*client.call("retry", in_q()).retried == 7);

  client.call("enqueue", R"("domain":"JOBS","queue":"z","data":"x")");
  const std::string queues = R"("domain":"JOBS","kind":"queues","limit":1)";
  const auto first = client.call("list", queues);
  BOOST_TEST(*first.items->at(0).ready == 7);
  BOOST_TEST(client.call("list", queues + ',' + field("page", *first.next)).items->at(0).name ==
             "z");
  client.call("delete", in_q(R"("force":true)"));
  BOOST_TEST(*client.call("stats", in_q()).ready == 0);
}

BOOST_AUTO_TEST_CASE(settings_can_be_read_but_not_changed_while_a_partition_is_away) {
  client.call("configure", in_q(R"("maxAttempts":7)"));
  heron.crash();
  BOOST_TEST(avalon.connect().call("configure", in_q()).max_attempts.value() == 7);
  BOOST_TEST(outcome(avalon.connect().call("configure", in_q(R"("maxAttempts":8)"))) == "timeout");
}

BOOST_AUTO_TEST_CASE(a_refused_delete_leaves_even_the_empty_partition_as_it_was) {
  client.call("configure", in_q(R"("maxAttempts":1)"));
  fill(1);
  BOOST_TEST(outcome(client.call("delete", in_q())) == "conflict");
  fill(1);
  for (const auto& job : take_jobs(client, 2)) client.call("fail", receipt_of(job));
  BOOST_TEST(*client.call("stats", in_q()).dead == 2);
}

BOOST_AUTO_TEST_CASE(pipelined_requests_keep_their_order) {
  fill(2);
  const auto pull = client.send("pull", in_q());
  const auto stats = client.send("stats", in_q());
  client.send("delete", in_q(R"("force":true)"));
  put_job(client, "survivor");
  BOOST_TEST(payloads(*client.wait_for(pull).jobs) == "2");
  BOOST_TEST(*client.wait_for(stats).leased == 1);
  BOOST_TEST(payloads(take_jobs(client, 9)) == "survivor");
}

BOOST_AUTO_TEST_CASE(waiting_pulls_and_workers_are_woken_in_turn_by_any_partition) {
  std::vector<SimClient*> waiters;
  for (int n = 0; n < 4; ++n) {
    waiters.push_back(&frodo.connect());
    waiters.back()->send("pull", in_q(R"("wait":60000)"));
    cluster.run_for(50ms);
  }
  for (auto* waiter : waiters) {
    put_job(client, "film");
    cluster.run_for(100ms);
    BOOST_TEST(payloads(waiter->replies.at(1).jobs.value()) == "film");
  }
  auto& worker = heron.connect();
  worker.call("worker", in_q());
  BOOST_TEST(*client.call("stats", in_q()).workers == 1);
  for (int n = 0; n < 2; ++n) {
    put_job(client, "film");
    cluster.run_for(100ms);
    BOOST_TEST(words(worker.take()) == "ready:q");
    worker.call("done", receipt_of(take_jobs(worker).at(0)));
  }
  BOOST_TEST(client.call("pull", in_q(R"("wait":300)")).jobs->empty());
}

BOOST_AUTO_TEST_CASE(a_partition_that_dies_in_silence_does_not_stop_the_others) {
  fill(8);
  avalon.crash();
  const auto start = cluster.now();
  for (int n = 0; n < 4; ++n) BOOST_TEST(take_jobs(client).size() == 1U);
  BOOST_TEST((cluster.now() - start < 1200ms));
  const auto stats = client.call("stats", in_q());
  BOOST_TEST(*stats.leased == 4);
  BOOST_TEST(stats.partitions->at(1).unavailable.has_value());
  BOOST_TEST(mentions(client.call("retry", in_q()), "partition 1"));

  const auto waiting = client.send("pull", in_q(R"("wait":60000,"max":9)"));
  cluster.settle();
  avalon.start();
  BOOST_TEST(client.wait_for(waiting).jobs->size() == 4U);
}

BOOST_AUTO_TEST_CASE(buckets_live_in_partition_0) {
  client.call("buckets", in_q(R"("count":2)"));
  BOOST_TEST(*client.call("stats", in_q()).partitions->at(0).ready == 2);
  BOOST_TEST(*take_jobs(client, 9).at(1).bucket == 1);
  BOOST_TEST(*client.call("pull", in_q()).retry_in > 50'000);
}

BOOST_AUTO_TEST_CASE(no_partition_mixes_jobs_with_buckets) {
  const auto declare = [&] { return outcome(client.call("buckets", in_q(R"("count":2)"))); };
  const auto ids = fill(2);
  for (const bool first : {true, false}) {
    BOOST_TEST(declare() == "conflict");
    client.call("cancel", in_q(field("job", ids[ids[0].ends_with("@1") == first ? 1 : 0])));
  }
  BOOST_TEST(declare() == "ok");
  avalon.restart();
  cluster.settle();
  for (int n = 0; n < 2; ++n) {
    BOOST_TEST(outcome(client.call("enqueue", in_q(R"("data":"x")"))) == "conflict");
  }
  BOOST_TEST(take_jobs(client, 9).size() == 2U);
  avalon.kill();
  cluster.settle();
  BOOST_TEST(declare() == "ok");
  avalon.start();
  cluster.run_for(10s);
  client.call("delete", in_q(R"("force":true)"));
  BOOST_TEST(fill(2).size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_partition_can_be_added_to_a_live_domain) {
  auto& worker = frodo.connect();
  worker.call("worker", in_q());
  topology += partition("golan", 2);
  cluster.add("golan", topology);
  for (auto* node : {&heron, &avalon, &frodo}) BOOST_TEST(!node->reload(topology).has_value());
  cluster.settle();
  for (int n = 0; n < 3; ++n) {
    put_job(client, "film");
    cluster.run_for(100ms);
    BOOST_TEST(words(worker.take()) == "ready:q");
    worker.call("done", receipt_of(take_jobs(worker).at(0)));
  }
  fill(3);
  BOOST_TEST(*client.call("stats", in_q()).partitions->at(2).ready == 1);
}

BOOST_AUTO_TEST_CASE(keys_and_unique_values_hold_while_a_partition_is_added) {
  const auto in = [](char queue) { return R"("domain":"JOBS",)" + field("queue", {queue}); };
  const auto enqueue_everywhere = [&] {
    for (char queue = 'a'; queue <= 'h'; ++queue) {
      client.call("enqueue", in(queue) + R"(,"data":"x","key":"k")");
      client.call("enqueue", in(queue) + R"(,"data":"x","unique":"u")");
    }
  };
  enqueue_everywhere();
  topology += partition("golan", 2);
  cluster.add("golan", topology);
  for (auto* node : {&heron, &avalon, &frodo}) BOOST_TEST(!node->reload(topology).has_value());
  cluster.settle();
  enqueue_everywhere();
  for (char queue = 'a'; queue <= 'h'; ++queue) {
    BOOST_TEST(client.call("pull", in(queue) + R"(,"max":9)").jobs.value().size() == 2U);
  }
}

BOOST_AUTO_TEST_CASE(a_key_or_unique_leads_to_one_partition_from_any_node_and_any_schedule) {
  std::set<std::string> twins;
  for (int n = 0; n < 6; ++n) {
    auto& any = (n % 2 == 0 ? heron : frodo).connect();
    const auto own = field("data", std::to_string(n)) + ',' + field("dedupe", std::to_string(n));
    any.call("enqueue", in_q(own + R"(,"key":"k")"));
    twins.insert(*any.call("enqueue", R"("domain":"JOBS","queue":"u","unique":"u",)" + own).job);
  }
  BOOST_TEST(twins.size() == 1U);
  BOOST_TEST(payloads(take_jobs(client, 9)) == "0");
  for (const auto* queue : {"a", "b", "c", "d", "e", "q"}) {
    client.call("schedule", R"("domain":"JOBS","name":"s","data":"t","every":1000,"key":"k",)" +
                                field("queue", queue));
  }
  cluster.run_for(2500ms);
  BOOST_TEST(take_jobs(client, 9).empty());
  BOOST_TEST(*client.call("stats", in_q()).blocked == 7);
  BOOST_TEST(client.call("list", R"("domain":"JOBS","kind":"schedules")").items->size() == 1U);
  BOOST_TEST(*client.call("unschedule", R"("domain":"JOBS","name":"s")").removed == 1);
}

BOOST_AUTO_TEST_CASE(pulls_that_race_at_all_nodes_share_one_concurrency_and_lose_no_attempt) {
  client.call("configure", in_q(R"("concurrency":3)"));
  fill(20);
  std::vector<Job> held;
  for (auto* node : {&heron, &avalon, &frodo, &heron, &avalon, &frodo}) {
    node->connect().send("pull", in_q(R"("max":2,"wait":20000)"), [&](const Reply& reply) {
      held.insert(held.end(), reply.jobs->begin(), reply.jobs->end());
    });
  }
  cluster.run_for(3s);
  BOOST_TEST_REQUIRE(held.size() == 3U);
  BOOST_TEST(*client.call("stats", in_q()).leased == 3);
  client.call("done", receipt_of(held[0]));
  cluster.run_for(1s);
  BOOST_TEST(held.size() == 4U);
  for (const auto& job : held) BOOST_TEST(job.attempt == 1);
}

BOOST_AUTO_TEST_CASE(a_rate_is_shared_and_holds_back_no_other_queue) {
  client.call("configure", in_q(R"("rate":3,"per":5000)"));
  fill(10);
  client.call("enqueue", R"("domain":"JOBS","queue":"free","data":"free")");
  BOOST_TEST(payloads(take_jobs(client, 9)) == "10 9 8");
  BOOST_TEST(client.call("pull", in_q()).retry_in.value() > 4000);
  BOOST_TEST(payloads(*client.call("pull", R"("domain":"JOBS","queues":["q","free"])").jobs) ==
             "free");
  const auto before = cluster.now();
  BOOST_TEST(payloads(*client.call("pull", in_q(R"("wait":9000)")).jobs) == "7");
  BOOST_TEST((cluster.now() - before > 4s && cluster.now() - before < 5100ms));
}

BOOST_AUTO_TEST_CASE(a_unique_value_holds_under_any_key_or_none) {
  const auto first = client.call("enqueue", in_q(R"("data":"x","unique":"u")")).job.value();
  for (const auto* key : {"a", "b", "c", "d", "e", "f"}) {
    const auto fields = in_q(R"("data":"x","unique":"u",)" + field("key", key));
    BOOST_TEST(heron.connect().call("enqueue", fields).job.value() == first);
  }
  BOOST_TEST(*client.call("stats", in_q()).ready == 1);
}

BOOST_AUTO_TEST_CASE(a_partition_keeps_its_share_of_the_limits_while_another_is_away) {
  client.call("configure", in_q(R"("concurrency":4,"rate":6,"per":20000)"));
  fill(20);
  avalon.crash();
  const auto held = take_jobs(client, 9);
  BOOST_TEST(held.size() == 2U);
  BOOST_TEST(take_jobs(heron.connect(), 9).empty());
  for (const auto& job : held) client.call("done", receipt_of(job));
  BOOST_TEST(take_jobs(client, 9).size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_share_that_a_missing_partition_has_borrowed_is_not_used_twice) {
  borrow(20'000);
  const auto lent = cluster.now();
  avalon.crash();
  heron.crash();
  heron.start();
  cluster.run_for(5s);
  BOOST_TEST(heron.connect().call("pull", in_q(R"("max":9,"wait":25000)")).jobs->size() == 1U);
  BOOST_TEST((cluster.now() - lent > 19s));
}

BOOST_AUTO_TEST_CASE(a_borrowed_share_is_remembered_for_as_long_as_its_lease_is_extended) {
  for (const auto& job : borrow(3000)) {
    BOOST_TEST(outcome(client.call("extend", receipt_of(job) + R"(,"lease":20000)")) == "ok");
  }
  cluster.run_for(5s);
  BOOST_TEST(*client.call("stats", in_q()).leased == 2);
  avalon.crash();
  BOOST_TEST(take_jobs(heron.connect(), 9).empty());
  BOOST_TEST(heron.connect().call("pull", in_q(R"("max":9,"wait":25000)")).jobs->size() == 1U);
}

BOOST_AUTO_TEST_CASE(while_a_partition_is_away_only_leases_within_a_share_are_extended) {
  const auto jobs = borrow(20'000);
  heron.crash();
  const auto longer = receipt_of(jobs[0]) + R"(,"lease":60000)";
  BOOST_TEST(outcome(client.call("extend", longer)) == "unavailable");
  client.call("done", receipt_of(jobs[1]));
  BOOST_TEST(outcome(client.call("extend", longer)) == "ok");
  cluster.run_for(30s);
  BOOST_TEST(*client.call("stats", in_q()).leased == 1);
}

BOOST_AUTO_TEST_CASE(a_schedule_needs_only_partition_0) {
  avalon.crash();
  BOOST_TEST(outcome(client.call("schedule", in_q(R"("name":"s","data":"x","every":9)"))) == "ok");
}

BOOST_AUTO_TEST_CASE(delayed_jobs_are_listed_in_the_order_due_on_every_page) {
  for (const int n : {9, 1, 8, 2, 7, 3, 4, 5, 6}) {
    client.call("enqueue", in_q(field("data", std::to_string(n)) + R"(,"delay":)" +
                                std::to_string(n * 60'000)));
  }
  std::vector<Job> seen;
  for (std::optional<std::string> page{""}; page;) {
    auto reply =
        client.call("peek", in_q(R"("state":"delayed","limit":2,)" + field("page", *page)));
    BOOST_TEST_REQUIRE(reply.jobs.value().size() == (reply.next ? 2U : 1U));
    seen.insert(seen.end(), reply.jobs->begin(), reply.jobs->end());
    page = reply.next;
  }
  BOOST_TEST(payloads(seen) == counting(1, 9));
}

BOOST_AUTO_TEST_CASE(the_jobs_of_a_schedule_count_as_enqueued) {
  client.call("schedule", in_q(R"("name":"s","data":"x","every":1000)"));
  cluster.run_for(3500ms);
  BOOST_TEST(heron.status().counters->enqueued + avalon.status().counters->enqueued == 3);
}

BOOST_AUTO_TEST_CASE(a_forwarded_purge_is_waited_for_however_long_the_disk_takes) {
  fill(4);
  heron.sync_time = avalon.sync_time = 60s;
  std::optional<Reply> purged;
  const auto start = cluster.now();
  client.send("purge", in_q(R"("state":"ready")"), [&](const Reply& reply) { purged = reply; });
  cluster.run_until([&] { return purged.has_value(); }, 200s);
  BOOST_TEST(purged.value().removed.value_or(0) == 4);
  BOOST_TEST((cluster.now() - start > 10s));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
