#include "test/simulation/work/jobs.hpp"

namespace blaster::test {
namespace {

// bilbo > frodo > heron, the master of JOBS.
struct Workshop {
  explicit Workshop(const std::string& rights = {}, const Names& users = {})
      : topology{clusternode("heron", master_of("JOBS") + master_of("MORE"))},
        heron{cluster.add("heron", topology)},
        frodo{cluster.add("frodo", topology + rights, users)},
        bilbo{cluster.add("bilbo", clusternode("frodo", master_of("JOBS", "stratum='1'")))},
        boss{heron.connect("boss")} {
    cluster.settle();
  }

  static SimClient& hire(SimNode& node) {
    auto& worker = node.connect();
    worker.call("worker", in_q());
    return worker;
  }
  static std::string peers(SimClient& client) {
    return words(
        client.call("query", R"("domain":"JOBS","registry":"r","where":"Up")").ids.value());
  }
  static void announce(SimClient& client, const std::string& ids) {
    client.call("register",
                R"("domain":"JOBS","registry":"r","set":"Up","ephemeral":true,"ids":)" + ids);
  }
  Reply stats() { return heron.connect().call("stats", in_q()); }

  SimCluster cluster;
  std::string topology;
  SimNode& heron;
  SimNode& frodo;
  SimNode& bilbo;
  SimClient& boss;
};

struct GuardedWorkshop : Workshop {
  static std::string rights(const std::string& read, const std::string& write) {
    return "security/read[ann]=" + read + "\nsecurity/write[ann]=" + write +
           "\nsecurity/write[post]=*\n";
  }
  GuardedWorkshop() : Workshop{rights("JOBS", "JOBS"), {"ann", "joe", "post"}} {}
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(workers, Workshop)

BOOST_AUTO_TEST_CASE(one_job_wakes_one_of_many_idle_workers_and_passes_on_if_ignored) {
  std::vector<SimClient*> idle;
  for (int hired = 0; hired < 20; ++hired) {
    for (auto* node : {&heron, &frodo, &bilbo}) idle.push_back(&hire(*node));
  }
  BOOST_TEST(*stats().workers == 60);
  const auto told = [&] {
    std::vector<SimClient*> found;
    std::copy_if(idle.begin(), idle.end(), std::back_inserter(found),
                 [](auto* worker) { return words(worker->take()) == "ready:q"; });
    return found;
  };
  put_job(boss, "film");
  cluster.run_for(900ms);
  const auto first = told();
  BOOST_TEST_REQUIRE(first.size() == 1U);
  cluster.run_for(500ms);
  const auto second = told();
  BOOST_TEST_REQUIRE(second.size() == 1U);
  BOOST_TEST(first[0] != second[0]);
  BOOST_TEST(payloads(take_jobs(*second[0])) == "film");
  cluster.run_for(40s);
  BOOST_TEST(told().empty());

  for (int job = 0; job < 10; ++job) put_job(boss, "more");
  cluster.run_for(100ms);
  BOOST_TEST(told().size() == 10U);
}

BOOST_AUTO_TEST_CASE(a_busy_worker_is_told_nothing_until_it_is_done) {
  auto& worker = hire(bilbo);
  put_job(boss, "1");
  const auto job = take_jobs(worker).at(0);
  worker.take();
  put_job(boss, "2");
  cluster.run_for(40s);
  BOOST_TEST(worker.take().empty());
  bilbo.connect("anyone", false).call("done", receipt_of(job));
  cluster.run_for(100ms);
  BOOST_TEST(words(worker.take()) == "ready:q");

  worker.call("worker", R"("domain":"JOBS","stop":true)");
  BOOST_TEST(*stats().workers == 0);
  cluster.run_for(20s);
  BOOST_TEST(worker.take().empty());
}

BOOST_AUTO_TEST_CASE(a_closed_connection_gives_up_its_job_leadership_and_ids_at_once) {
  auto& worker = hire(bilbo);
  put_job(boss, "film");
  take_jobs(worker);
  announce(worker, R"(["ann"])");
  const std::string election = R"("domain":"JOBS","name":"e","lease":3600000,)";
  worker.call("elect", election + field("candidate", "ann"));
  cluster.run_for(60s);
  BOOST_TEST(take_jobs(boss).empty());
  BOOST_TEST(peers(boss) == "ann");

  worker.close();
  cluster.run_for(50ms);
  BOOST_TEST(payloads(take_jobs(boss)) == "film");
  BOOST_TEST(peers(boss) == "");
  BOOST_TEST(*boss.call("elect", election + field("candidate", "joe")).elected);
  BOOST_TEST(*stats().workers == 0);
}

BOOST_AUTO_TEST_CASE(a_connection_that_ends_during_a_cut_is_reported_when_the_link_returns) {
  auto& worker = hire(frodo);
  hire(frodo);
  put_job(boss, "film");
  take_jobs(worker);
  cluster.network.cut(frodo, heron);
  worker.close();
  cluster.run_for(1s);
  cluster.network.heal();
  cluster.settle();
  BOOST_TEST(*stats().ready == 1);
  BOOST_TEST(*stats().workers == 1);
}

BOOST_AUTO_TEST_CASE(a_waiting_pull_whose_client_has_gone_gets_no_job) {
  for (const bool lasting : {true, false}) {
    auto& gone = bilbo.connect("gone", lasting);
    gone.send("pull", in_q(R"("wait":600000)"));
    cluster.settle();
    gone.close();
    cluster.settle();
    put_job(boss, "film");
    BOOST_TEST(take_jobs(boss).at(0).attempt == 1);
  }
}

BOOST_AUTO_TEST_CASE(a_dead_nodes_job_goes_to_another_after_the_grace) {
  auto& worker = hire(bilbo);
  put_job(boss, "film");
  take_jobs(worker);
  announce(worker, R"(["ann"])");
  auto& other = hire(frodo);
  bilbo.crash();
  cluster.run_for(7s);
  BOOST_TEST(other.take().empty());
  cluster.run_for(5s);
  BOOST_TEST(words(other.take()) == "ready:q");
  BOOST_TEST(peers(boss) == "");
  BOOST_TEST(*stats().workers == 1);
}

BOOST_AUTO_TEST_CASE(a_node_that_was_only_cut_off_puts_its_ids_and_workers_back) {
  auto& worker = hire(frodo);
  announce(worker, R"(["ann","bea","joe"])");
  worker.call("unregister", R"("domain":"JOBS","registry":"r","ids":["bea"])");
  cluster.network.cut(frodo, heron);
  cluster.run_for(15s);
  BOOST_TEST(peers(boss) == "");
  put_job(boss, "film");
  cluster.network.heal();
  cluster.run_for(5s);
  BOOST_TEST(peers(boss) == "ann joe");
  BOOST_TEST(*stats().workers == 1);
  BOOST_TEST(words(worker.take()) == "ready:q");
}

BOOST_AUTO_TEST_CASE(a_masters_restart_ends_only_what_its_own_clients_held) {
  auto& remote = hire(bilbo);
  put_job(boss, "remote");
  put_job(boss, "local");
  const auto job = take_jobs(remote).at(0);
  take_jobs(boss);
  announce(remote, R"(["ann","bea"])");
  announce(boss, R"(["boss"])");
  boss.call("unregister", R"("domain":"JOBS","registry":"r","ids":["bea"])");
  heron.kill();
  cluster.run_for(60s);
  heron.start();
  cluster.run_for(15s);
  BOOST_TEST(payloads(take_jobs(heron.connect(), 2)) == "local");
  BOOST_TEST(peers(remote) == "ann");
  BOOST_TEST(*stats().workers == 1);
  BOOST_TEST(outcome(remote.call("done", receipt_of(job))) == "ok");
}

BOOST_AUTO_TEST_CASE(one_done_takes_receipts_of_several_domains_at_any_node) {
  put_job(boss, "1");
  boss.call("enqueue", R"("domain":"MORE","queue":"q","data":"2")");
  const auto first = take_jobs(boss).at(0);
  const auto second = boss.call("pull", R"("domain":"MORE","queue":"q")").jobs->at(0);
  const auto both = R"("receipts":[")" + *first.receipt + R"(",")" + *second.receipt + "\"]";
  BOOST_TEST(outcome(frodo.connect().call("done", both)) == "ok");
  BOOST_TEST(*stats().leased == 0);
  BOOST_TEST(*boss.call("stats", R"("domain":"MORE","queue":"q")").leased == 0);
}

BOOST_AUTO_TEST_CASE(an_inbox_gets_what_was_sent_to_its_node_and_to_its_domain) {
  boss.call("send", R"("to":"/node/frodo/client/joe","topic":"t","data":"direct","priority":7,)"
                    R"("meta":"<a/>","headers":{"k":"v"})");
  auto& joe = frodo.connect("joe");
  joe.call("inbox", R"("domain":"JOBS")");
  cluster.settle();
  const auto event = joe.events.at(0);
  BOOST_TEST(event.topic + event.sender + event.meta + event.headers.at(0).value == "tboss<a/>v");
  BOOST_TEST(*event.priority == 7);
  BOOST_TEST(words(event.route) == "heron frodo");
  BOOST_TEST(outcome(joe.call("done", field("receipt", event.receipt))) == "ok");

  bilbo.connect().call("send", R"("domain":"JOBS","to":"client/joe","topic":"t","data":"routed")");
  cluster.settle();
  BOOST_TEST(words(joe.take()) == "direct routed");
  joe.close();
  auto& again = bilbo.connect("joe");
  again.call("inbox", R"("domain":"JOBS")");
  cluster.settle();
  BOOST_TEST(words(again.take()) == "routed");
}

BOOST_AUTO_TEST_CASE(an_inbox_minds_congestion_and_its_window) {
  auto& joe = heron.connect("joe");
  joe.stall(true);
  joe.call("inbox");
  for (int n = 1; n <= 1001; ++n) {
    boss.send("send", R"("to":"client/joe","topic":"t",)" + field("data", std::to_string(n)));
  }
  cluster.settle();
  BOOST_TEST(joe.events.empty());
  joe.stall(false);
  cluster.settle();
  const auto receipt = joe.events.at(0).receipt;
  BOOST_TEST(words(joe.take()) == counting(1, 1000));
  joe.call("done", field("receipt", receipt));
  cluster.settle();
  BOOST_TEST(words(joe.take()) == "1001");
}

BOOST_AUTO_TEST_CASE(a_message_lost_with_its_link_comes_again_without_repeating_earlier_ones) {
  const std::string to_joe = R"("domain":"JOBS","to":"client/joe","topic":"t",)";
  auto& joe = frodo.connect("joe");
  joe.call("inbox", R"("domain":"JOBS","lease":3600000)");
  boss.call("send", to_joe + field("data", "1"));
  cluster.settle();
  cluster.network.line(frodo, heron).delay = 500ms;
  boss.call("send", to_joe + field("data", "2"));
  cluster.network.cut(frodo, heron);
  cluster.network.line(frodo, heron).delay = 1ms;
  cluster.settle();
  BOOST_TEST(words(joe.take()) == "1");
  cluster.network.heal();
  cluster.run_for(3s);
  BOOST_TEST(words(joe.take()) == "2");
}

BOOST_AUTO_TEST_CASE(a_queued_job_that_its_master_refuses_is_kept_as_undelivered) {
  boss.call("buckets", in_q(R"("count":1)"));
  cluster.network.cut(frodo, heron);
  auto& client = frodo.connect();
  BOOST_TEST(*client.call("enqueue", in_q(field("data", "film"))).state == "queued");
  cluster.network.heal();
  cluster.settle();
  const auto dead = undelivered_at(frodo);
  BOOST_TEST_REQUIRE(payloads(dead) == "film");
  BOOST_TEST(dead[0].reason->starts_with("conflict"));
}

BOOST_FIXTURE_TEST_CASE(rights_cover_receipts_and_a_login_suffices_for_ones_own_inbox,
                        GuardedWorkshop) {
  put_job(boss, "film");
  const auto job = take_jobs(boss).at(0);
  auto& joe = frodo.connect("joe");
  for (const auto* op : {"done", "fail", "extend"}) {
    BOOST_TEST(outcome(joe.call(op, receipt_of(job))) == "forbidden");
  }
  for (const auto* op : {"pull", "worker", "peek", "stats", "retry", "configure", "delete"}) {
    BOOST_TEST(outcome(joe.call(op, in_q())) == "forbidden");
  }
  BOOST_TEST(outcome(joe.call("inbox", R"("domain":"JOBS")")) == "forbidden");

  frodo.connect("post").call("send", R"("to":"/node/frodo/client/joe","topic":"t","data":"hello")");
  BOOST_TEST(outcome(joe.call("inbox")) == "ok");
  cluster.settle();
  const auto receipt = field("receipt", joe.events.at(0).receipt);
  BOOST_TEST(outcome(frodo.connect("ann").call("done", receipt)) == "forbidden");
  BOOST_TEST(outcome(joe.call("done", receipt)) == "ok");
}

BOOST_FIXTURE_TEST_CASE(a_reload_that_removes_a_right_ends_the_work_that_needed_it,
                        GuardedWorkshop) {
  auto& ann = frodo.connect("ann");
  put_job(boss, "film");
  take_jobs(ann);
  ann.call("worker", in_q());
  ann.call("inbox", R"("domain":"JOBS")");
  const auto waiting = ann.send("pull", in_q(R"("wait":600000)"));
  cluster.settle();

  BOOST_TEST(!frodo.reload(topology + rights("JOBS", "MORE")).has_value());
  BOOST_TEST(outcome(ann.wait_for(waiting)) == "forbidden");
  cluster.settle();
  boss.call("send", R"("domain":"JOBS","to":"client/ann","topic":"t","data":"hello")");
  cluster.settle();
  BOOST_TEST(words(ann.take()) == "error:forbidden hello");
  BOOST_TEST(*stats().ready == 1);

  frodo.reload(topology + rights("MORE", "MORE"));
  boss.call("send", R"("domain":"JOBS","to":"client/ann","topic":"t","data":"secret")");
  cluster.settle();
  BOOST_TEST(words(ann.take()) == "error:forbidden");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(a_silent_holders_lease_ends_however_often_the_leader_changes) {
  SimCluster cluster;
  const Names members{"heron", "avalon", "golan"};
  const auto topology = clusternodes(members, master_of("JOBS", "group='g'"));
  for (const auto& name : members) cluster.add(name, topology);
  auto& client = cluster.add("frodo", topology).connect();
  cluster.run_for(5s);
  put_job(client, "silent");
  put_job(client, "renewed");
  const auto held = *client.call("pull", in_q(R"("max":2,"lease":10000)")).jobs;

  for (int failover = 0; failover < 4; ++failover) {
    auto& leader = cluster.leader();
    leader.kill();
    cluster.run_for(2s);
    leader.start();
    cluster.run_for(3s);
    BOOST_TEST(outcome(client.call("extend", receipt_of(held[1]) + R"(,"lease":10000)")) == "ok");
    if (failover == 0) BOOST_TEST(take_jobs(client).empty());
  }
  BOOST_TEST(payloads(take_jobs(client, 2)) == "silent");
}

}  // namespace blaster::test
