#include "test/simulation/replica/stories.hpp"

namespace blaster::test {

BOOST_AUTO_TEST_SUITE(failover)

BOOST_AUTO_TEST_CASE(a_killed_leader_is_replaced_in_one_swap_before_the_timeout) {
  SimGroup group{1};
  auto& old = group.form();
  const auto before = group.record();
  old.kill();
  BOOST_TEST((group.await_commit() < kElectionTimeout / 2));
  BOOST_TEST(group.record().version == before.version + 1);
  BOOST_TEST(!is_in_sync(group, old));
  old.start();
  group.settle();
}

BOOST_AUTO_TEST_CASE(a_leader_that_falls_silent_is_replaced_within_a_second) {
  SimGroup group{2};
  auto& old = group.form();
  old.paused = true;
  BOOST_TEST((group.await_commit() < 1s));
  group.run_for(1s);
  old.paused = false;
  group.settle();
  BOOST_TEST(!old.serving());
}

BOOST_AUTO_TEST_CASE(a_leader_hands_over_before_it_stops_and_never_stands_again) {
  SimGroup group{3};
  auto& old = group.form();
  bool done = false;
  old.group().hand_over([&] { done = true; });
  const auto took = group.run_until("the hand-over", [&] { return done; });
  BOOST_TEST(group.record().leader != old.name);
  BOOST_TEST((took + group.await_commit() < 100ms));

  group.leader().kill();
  group.run_for(5s);
  BOOST_TEST(group.leader().name != old.name);
}

BOOST_AUTO_TEST_CASE(a_minority_commits_nothing_and_says_why) {
  SimGroup group{4};
  auto& leader = group.form();
  for (auto* follower : group.followers()) follower->kill();
  group.run_for(10ms);
  BOOST_TEST(commits_during(group, 4s) == 0U);
  BOOST_TEST(!leader.serving());
  BOOST_TEST(leader.group().leader() == "");
  await_problem(group, leader, "the majority is lost");
  group.form();
}

BOOST_AUTO_TEST_CASE(a_healthy_group_carries_on_without_etcd) {
  SimGroup group{5};
  auto& leader = group.form();
  group.etcd.down = true;
  await_problem(group, leader, "etcd is out of reach");
  auto& follower = *group.followers()[0];
  follower.kill();
  follower.start();
  group.run_for(20s);
  BOOST_TEST(commits_during(group, 1s) > 10U);
  BOOST_TEST(leader.reigns == 1);

  leader.kill();
  BOOST_TEST(commits_during(group, 5s) == 0U);
  await_problem(group, follower, "etcd is out of reach");
  group.etcd.down = false;
  group.await_commit();
}

BOOST_AUTO_TEST_CASE(a_member_that_lags_waits_for_one_that_does_not) {
  SimGroup group{6};
  auto& leader = group.form();
  const auto followers = group.followers();
  followers[0]->kill();
  group.run_for(2s);
  leader.kill();
  followers[1]->wipe();
  group.injured.insert(followers[1]->name);
  followers[0]->start();
  followers[1]->start();
  BOOST_TEST(commits_during(group, 5s) == 0U);
  await_problem(group, *followers[0], "waiting for " + leader.name);
  group.form();
}

BOOST_AUTO_TEST_CASE(a_member_with_a_bad_link_does_not_depose_the_leader) {
  SimGroup group{7};
  auto& leader = group.form();
  const auto term = group.record().term;
  group.cut(leader.name, group.followers()[0]->name);
  group.run_for(5s);
  group.heal_links();
  group.settle();
  group.isolate(group.followers()[1]->name);
  group.run_for(5s);
  BOOST_TEST(group.record().term == term);
  BOOST_TEST(leader.reigns == 1);
}

BOOST_AUTO_TEST_CASE(members_that_were_held_up_themselves_blame_nobody) {
  SimGroup group{8};
  group.form();
  const auto before = group.record();
  for (int stalls = 0; stalls < 20; ++stalls) {
    for (auto& member : group.members) member.paused = true;
    group.run_for(3s);
    for (auto* member : {&group["c"], &group["a"], &group["b"]}) {
      member->paused = false;
      group.run_for(group.up_to(100ms));
    }
    group.run_for(200ms);
  }
  BOOST_TEST((group.record() == before));
}

BOOST_AUTO_TEST_CASE(slow_disks_and_long_frames_cause_no_failover) {
  SimGroup group{9};
  auto& leader = group.form();
  const auto before = group.record();
  for (auto& member : group.members) member.sync_time = 1s;
  BOOST_TEST(commits_during(group, 20s) > 5U);
  for (auto& member : group.members) member.sync_time = 3ms;
  group.run_for(2s);
  for (auto* follower : group.followers()) group.network.hold(leader.name, follower->name, true);
  group.run_for(2s);
  group.heal_links();
  group.settle();
  BOOST_TEST((group.record() == before));
  BOOST_TEST(leader.reigns == 1);
}

BOOST_AUTO_TEST_CASE(a_new_leader_is_given_time_to_recover_its_domains) {
  SimGroup group{18};
  group.start_all();
  auto& leader = group.leader();
  group.isolate(leader.name);
  leader.paused = true;
  group.run_for(2 * kElectionTimeout);
  leader.paused = false;
  group.heal_links();
  group.settle();
  BOOST_TEST(group.record().term == 1U);
}

BOOST_AUTO_TEST_CASE(a_leader_whose_disk_hangs_gives_way) {
  SimGroup group{10};
  auto& old = group.form();
  old.disk_stuck = true;
  group.run_for(10ms);
  BOOST_TEST((group.await_commit() < 8s));
  BOOST_TEST(!old.serving());
}

BOOST_AUTO_TEST_CASE(a_full_member_makes_the_group_full_until_it_has_free_space) {
  SimGroup group{11};
  auto& leader = group.form();
  auto& follower = *group.followers()[0];
  BOOST_TEST(!leader.records().full());
  follower.disk->memory.is_full = true;
  await_problem(group, leader, "the store of " + follower.name + " is full");
  BOOST_TEST(leader.records().full());
  group.await_commit();
  follower.disk->memory.is_full = false;
  group.settle();
  BOOST_TEST(!leader.records().full());
}

BOOST_AUTO_TEST_CASE(frames_that_make_no_sense_are_dropped) {
  SimGroup group{12};
  auto& leader = group.form();
  auto& follower = *group.followers()[0];
  for (const auto* frame :
       {"", "\x01", "\x01\x7f", "\x01\x01\x03", "\x02\x02\xff\xff", "\x09\x01x"}) {
    follower.group().receive(leader.name, frame);
    leader.group().receive(follower.name, frame);
    leader.group().receive("stranger", frame);
  }
  group.settle();
  BOOST_TEST(leader.reigns == 1);
}

// The faults that follow are ones that Raft libraries have shipped.

BOOST_AUTO_TEST_CASE(an_entry_is_not_acknowledged_before_it_is_synced) {
  SimGroup group{13};
  group.form();
  auto& follower = *group.followers()[0];
  follower.disk_stuck = true;
  group.run_for(100ms);
  BOOST_TEST(commits_during(group, 2s) == 0U);
  group.await_commit();
  BOOST_TEST(!is_in_sync(group, follower));
}

BOOST_AUTO_TEST_CASE(an_uncommitted_tail_is_replaced_and_never_acknowledged) {
  SimGroup group{14};
  group.log_bytes = 100'000;
  auto& old = group.form();
  const auto followers = group.followers();
  const auto stored = old.store();
  for (auto* follower : followers) group.cut(old.name, follower->name);
  group.run_for(2s);
  BOOST_TEST_REQUIRE((old.store() != stored));
  group.heal_links();
  group.settle();
  BOOST_TEST(old.snapshots == 0);
  BOOST_TEST(!old.serving());
}

BOOST_AUTO_TEST_CASE(an_old_terms_tail_is_not_served_before_the_new_term_is_established) {
  SimGroup group{15};
  auto& old = group.form();
  auto& successor = *group.followers()[0];
  auto& other = *group.followers()[1];
  group.network.hold(old.name, other.name);
  other.disk_stuck = true;
  group.run_for(300ms);
  old.kill();
  other.etcd().cut_off = true;
  group.run_until("an election", [&] { return group.record().leader == successor.name; });
  group.heal_links();
  group.run_for(2s);
  BOOST_TEST(successor.reigns == 0);
  other.disk_stuck = false;
  group.await_commit();
}

BOOST_AUTO_TEST_CASE(under_continuous_load_commits_flow_and_a_slower_member_rejoins) {
  SimGroup group{16};
  group.think_time = {};
  group.log_bytes = 1 << 20;
  group.piece_bytes = 1 << 16;
  auto& leader = group.form();
  auto& slow = *group.followers()[0];
  slow.kill();
  BOOST_TEST(commits_during(group, 1s) > 100U);
  slow.sync_time = 30ms;
  slow.start();
  group.run_until(
      "the member to rejoin", [&] { return is_in_sync(group, slow); }, 2s);
  BOOST_TEST(commits_during(group, 1s) > 20U);
  BOOST_TEST(leader.reigns == 1);
}

BOOST_AUTO_TEST_CASE(a_busy_group_syncs_once_per_member_and_batch) {
  SimGroup group{17};
  group.think_time = {};
  group.form();
  const auto syncs = [&] { return group["a"].syncs + group["b"].syncs + group["c"].syncs; };
  const auto before = syncs();
  const auto commits = commits_during(group, 2s);
  BOOST_TEST(syncs() - before <= 3 * commits + commits / 10);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
