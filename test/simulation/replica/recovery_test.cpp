#include "test/simulation/replica/stories.hpp"

namespace blaster::test {
namespace {

void expect_stop(SimGroup& group, const std::string& cause) {
  for (auto& member : group.members) await_problem(group, member, cause);
  BOOST_TEST(commits_during(group, 5s) == 0U);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(recovery)

BOOST_AUTO_TEST_CASE(a_missing_record_stops_the_group_until_an_operator_acts) {
  SimGroup group{1};
  group.form();
  group["a"].kill();
  group.run_for(2s);
  group.etcd.erase(kGroupName);
  await_problem(group, group["b"], "is missing");
  for (auto& member : group.members) member.kill();
  group.start_all();
  expect_stop(group, "etcdctl put /blaster/groups/g recover");
  group.etcd.put(kGroupName, "recover\n");
  BOOST_TEST(group.form().name != "a");
}

BOOST_AUTO_TEST_CASE(wiped_members_do_not_found_the_group_anew) {
  SimGroup group{2};
  group.form();
  group.injured = {"a", "b"};
  group["c"].kill();
  group["a"].wipe();
  group["b"].wipe();
  group.etcd.erase(kGroupName);
  group["a"].start();
  group["b"].start();
  group.run_for(5s);
  group["c"].start();
  expect_stop(group, "missing");
  BOOST_TEST(group.etcd.get(kGroupName).revision == 0);
  group.etcd.put(kGroupName, "recover");
  group.settle();
}

BOOST_AUTO_TEST_CASE(an_older_record_elects_nobody_even_in_the_same_term) {
  SimGroup group{3};
  group.form();
  const auto backup = group.etcd.get(kGroupName).value;
  auto& lagging = *group.followers()[0];
  lagging.kill();
  group.run_for(2s);
  for (auto& member : group.members) member.kill();
  group.injured.insert(lagging.name);
  group.etcd.put(kGroupName, backup);
  lagging.start();
  group.run_for(5s);
  group.start_all();
  expect_stop(group, "is older than");
  BOOST_TEST(group.etcd.get(kGroupName).value == backup);
  group.etcd.put(kGroupName, "recover");
  group.settle();
}

BOOST_AUTO_TEST_CASE(an_order_waits_for_the_members_that_it_consults) {
  SimGroup group{4};
  group.form();
  group["c"].kill();
  group.etcd.put(kGroupName, "recovre");
  await_problem(group, group["a"], "neither a record nor an order");
  group.etcd.put(kGroupName, "recover");
  await_problem(group, group["a"], "waiting for c");
  group.etcd.put(kGroupName, "recover a x");
  await_problem(group, group["a"], "'x', which is not a member");
  group.etcd.put(kGroupName, "recover a b");
  group.await_commit();
  group.form();
}

BOOST_AUTO_TEST_CASE(an_operator_can_go_on_from_a_copy_that_lags) {
  SimGroup group{5};
  group.think_time = 1h;  // One commit in each reign.
  group.start_all();
  auto& leader = group.leader();
  auto& survivor = *group.followers()[0];
  auto& other = *group.followers()[1];
  const auto write = [&](const std::string& value) {
    const auto batch = std::make_shared<WriteBatch>();
    batch->put(key_in("C", "key"), value);
    bool done = false;
    leader.records().commit(batch, [&] { done = true; });
    group.run_until("a commit", [&] { return done; });
    group.run_for(1s);
  };
  for (auto& member : group.members) member.domains.insert("C");
  write("kept");
  survivor.kill();
  write("given up");
  leader.kill();
  other.wipe();
  group.injured.insert(other.name);
  survivor.start();
  other.start();
  group.etcd.put(kGroupName, "recover " + survivor.name + " " + other.name);
  BOOST_TEST(group.leader().records().get(key_in("C", "key")).value_or("") == "kept");

  leader.start();
  group.run_until("the old leader to rejoin", [&] { return is_in_sync(group, leader); });
  BOOST_TEST(leader.store()[key_in("C", "key")] == "kept");
}

BOOST_AUTO_TEST_CASE(a_record_of_another_group_of_the_same_name_is_not_followed) {
  SimGroup group{6};
  group.form();
  auto foreign = group.record();
  foreign.id += 2;
  foreign.term = foreign.version = 50;
  group.etcd.put(kGroupName, replica::to_text(foreign));
  expect_stop(group, "belongs to another group");
}

BOOST_AUTO_TEST_CASE(whichever_member_is_rolled_back_it_does_not_lead_over_later_data) {
  for (const std::string name : {"a", "b", "c"}) {
    SimGroup group{7};
    group.start_all();
    // From before its election, if it is the leader.
    const auto early = group[name].store();
    group.settle();
    for (const auto& copy : {early, group[name].store()}) {
      BOOST_TEST(commits_during(group, 2s) > 0U);
      for (auto& member : group.members) member.kill();
      group.injured.insert(name);
      group[name].roll_back(copy);
      group.start_all();
      BOOST_TEST(group.leader().name != name);
      group.settle();
    }
  }
}

BOOST_AUTO_TEST_CASE(a_full_etcd_is_named_before_any_failover_and_nothing_is_written) {
  SimGroup group{1};
  auto& leader = group.form();
  group.working = false;
  group.run_for(2s);
  const auto before = std::pair{leader.syncs, group.etcd.get(kGroupName).revision};
  group.etcd.full = true;
  for (auto& member : group.members) await_problem(group, member, "space exceeded");
  group.etcd.full = false;
  group.run_until("the problem to end", [&] { return leader.problem().empty(); });
  BOOST_TEST((before == std::pair{leader.syncs, group.etcd.get(kGroupName).revision}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
