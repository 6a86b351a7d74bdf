#include "broker/replica/departure.hpp"
#include "test/simulation/replica/stories.hpp"
#include "test/support/seeded_host.hpp"

namespace blaster::test {
namespace {

Contents own_records(const std::string& domain, const std::string& value) {
  Contents records;
  for (int i = 0; i < 100; ++i) records[key_in(domain, std::to_string(i))] = value;
  return records;
}

void put_in_group(SimMember& member, const std::string& domain) {
  member.domains.insert(domain);
  member.reload(member.members);
}

std::size_t log_bytes(SimMember& member) {
  std::size_t bytes = 0;
  member.disk->memory.scan(starting_with("r"), [&](auto /*key*/, auto value) {
    bytes += value.size();
    return true;
  });
  return bytes;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(membership)

BOOST_AUTO_TEST_CASE(a_master_with_data_becomes_a_group_in_any_start_order) {
  Names order{"a", "b", "c"};
  do {
    SimGroup group{1};
    group["b"].store() = group.history.seed_domain("A", 100);
    group[order[0]].start();
    group[order[1]].start();
    BOOST_TEST(commits_during(group, 5s) == 0U);
    await_problem(group, group[order[0]], "waiting for " + order[2]);
    group.form();
    BOOST_TEST(contents_of(group["c"].disk->memory, "A").size() > 100U);
  } while (std::next_permutation(order.begin(), order.end()));
}

BOOST_AUTO_TEST_CASE(two_members_with_records_of_one_domain_stop_and_keep_them) {
  SimGroup group{2};
  const auto kept = group["a"].store() = group.history.seed_domain("A", 10);
  const auto other = group["c"].store() = own_records("A", "other");
  group.start_all();
  BOOST_TEST(commits_during(group, 5s) == 0U);
  for (auto& member : group.members) await_problem(group, member, "a, c each have records");
  BOOST_TEST((contents_of(group["a"].disk->memory, "A") == kept));
  BOOST_TEST((contents_of(group["c"].disk->memory, "A") == other));

  group.injured.insert("c");
  group["c"].wipe();
  group.form();
}

BOOST_AUTO_TEST_CASE(a_follower_brings_its_domain_into_the_group_whoever_reloads_first) {
  for (const bool holder_first : {true, false}) {
    SimGroup group{3};
    auto& leader = group.form();
    auto& holder = *group.followers()[0];
    auto& third = *group.followers()[1];
    const auto records = own_records("C", "mine");
    holder.store().insert(records.begin(), records.end());
    group.run_for(2s);
    put_in_group(holder_first ? holder : leader, "C");
    group.run_for(2s);
    if (!holder_first) {
      BOOST_TEST(!leader.serving());
      await_problem(group, third, "waiting for " + holder.name + " to bring in");
    }
    for (auto& member : group.members) put_in_group(member, "C");
    group.settle();
    holder.kill();
    BOOST_TEST((contents_of(group.leader().records(), "C") == records));
  }
}

BOOST_AUTO_TEST_CASE(a_member_keeps_its_own_records_of_a_domain_that_the_group_holds) {
  SimGroup group{4};
  auto& leader = group.form();
  auto& member = *group.followers()[0];
  const auto records = own_records("A", "mine");
  group.injured.insert(member.name);
  member.restore(records);
  member.start();
  await_problem(group, leader, member.name + " has records of its own for domain 'A'");
  BOOST_TEST(commits_during(group, 5s) > 10U);
  BOOST_TEST((contents_of(member.disk->memory, "A") == records));
}

BOOST_AUTO_TEST_CASE(a_snapshot_leaves_alone_a_domain_that_has_left_the_group) {
  SimGroup group{5};
  group["a"].store() = own_records("C", "before");
  for (auto& member : group.members) put_in_group(member, "C");
  group.form();
  for (auto& member : group.members) {
    member.domains.erase("C");
    member.reload(member.members);
  }
  group.run_for(2s);
  auto& master = *group.followers()[0];
  master.kill();
  master.store()[key_in("C", "0")] = "after";
  group.run_for(10s);
  group.form();
  BOOST_TEST(master.snapshots == 1);
  BOOST_TEST(master.store()[key_in("C", "0")] == "after");
}

BOOST_AUTO_TEST_CASE(a_member_that_becomes_a_single_master_has_every_commit_and_leaves_for_good) {
  SimGroup group{15};
  auto& leader = group.form();
  auto& member = *group.followers()[0];
  group.await_commit();
  member.lose_power();
  const auto last = group.history.last_committed();
  BOOST_TEST_REQUIRE(group.history.recognise(*member.disk) != last);

  SeededHost host{1};
  Loop loop{host};
  const auto leave = [&](const Names& groups, bool masters) {
    return leave_former_groups(
        loop, *member.disk, groups, [=](auto&) { return masters; }, [](auto&) { return true; });
  };
  leave({kGroupName}, true);
  leave({}, false);
  BOOST_TEST(member.disk->memory.unsynced() == 0U);
  BOOST_TEST(group.history.recognise(*leave({}, true)) == last);

  member.disk->memory.sync_one();
  member.store()[key_in("A", "alone")] = "mine";
  member.start();
  await_problem(group, leader, member.name + " has records of its own");
  BOOST_TEST(member.store()[key_in("A", "alone")] == "mine");
}

BOOST_AUTO_TEST_CASE(a_group_of_one_restarts_and_grows_to_three) {
  SimGroup group{6, 1};
  auto& a = group.form();
  a.lose_power();
  group.form();
  const Names all{"a", "b", "c"};
  group.working = false;
  group.run_for(1s);
  group.add("b", all);
  group.add("c", all);
  a.reload(all);
  group.working = true;
  BOOST_TEST(commits_during(group, 1s) == 0U);
  group.form();
  a.kill();
  group.await_commit();
}

BOOST_AUTO_TEST_CASE(a_group_of_two_needs_both_and_survives_the_loss_of_either_store) {
  for (const auto* name : {"a", "b"}) {
    SimGroup group{7, 2};
    group.form();
    group.injured.insert(name);
    group[name].wipe();
    group.run_for(10ms);
    BOOST_TEST(commits_during(group, 5s) == 0U);
    group.form();
  }
}

BOOST_AUTO_TEST_CASE(any_member_can_be_replaced) {
  for (const std::string leaving : {"a", "b", "c"}) {
    SimGroup group{8};
    group.form();
    Names members{"a", "b", "c", "d"};
    std::erase(members, leaving);
    group.add("d", members).start();
    for (auto& member : group.members) {
      member.reload(members);
      group.run_for(500ms);
    }
    group.settle();
    BOOST_TEST(group.leader().group().status().in_sync == members);
    group[leaving].wipe();
    group[members[0]].kill();
    group.run_for(10ms);
    group.await_commit();
  }
}

BOOST_AUTO_TEST_CASE(a_wiped_member_catches_up_in_pieces_while_the_group_commits) {
  SimGroup group{9};
  group["a"].store() = group.history.seed_domain("A", 500);
  group.log_bytes = 2000;
  auto& leader = group.form();
  auto& member = *group.followers()[0];
  const auto reigns = leader.reigns;
  group.injured.insert(member.name);
  member.wipe();
  member.sync_time = 100ms;
  member.start();
  group.network.largest_backlog = 0;
  await_problem(group, leader, member.name + " is installing a snapshot");
  BOOST_TEST(commits_during(group, 1s) > 10U);
  BOOST_TEST(!is_in_sync(group, member));
  group.settle();
  BOOST_TEST(member.snapshots == 1);
  BOOST_TEST(leader.reigns == reigns);
  BOOST_TEST(group.network.largest_backlog < leader.disk->size_bytes() / 4);
}

BOOST_AUTO_TEST_CASE(a_member_that_is_installing_never_leads_even_after_a_restart) {
  SimGroup group{10, 2};
  group["a"].store() = group.history.seed_domain("A", 500);
  auto& leader = group.form();
  auto& member = *group.followers()[0];
  group.injured.insert(member.name);
  member.sync_time = 100ms;
  member.disk->damaged.insert(key_in("A", "old7"));
  member.kill();
  member.start();
  group.run_until("a snapshot", [&] { return member.snapshots == 1; });
  group.run_for(300ms);
  const auto reigns = member.reigns;
  leader.kill();
  member.kill();
  SeededHost host{1};
  Loop loop{host};
  const auto all = [](auto&) { return true; };
  BOOST_CHECK_THROW(leave_former_groups(loop, *member.disk, {}, all, all), Damaged);
  leader.start();
  leader.etcd().cut_off = true;
  member.start();
  group.run_for(10s);
  BOOST_TEST(group.record().leader == leader.name);
  BOOST_TEST(member.reigns == reigns);
  leader.etcd().cut_off = false;
  group.settle();
}

BOOST_AUTO_TEST_CASE(damage_at_the_leader_is_neither_served_nor_replicated) {
  SimGroup group{11};
  group["a"].store() = group.history.seed_domain("A", 20);
  auto& old = group.form();
  group.injured.insert(old.name);
  old.store()[key_in("A", "old7")] = "garbage";
  old.disk->damaged.insert(key_in("A", "old7"));
  group.run_until("the leader to step down", [&] { return !old.serving(); });
  group.settle();
  BOOST_TEST(old.snapshots == 1);
  BOOST_TEST(old.disk->damaged.empty());
}

BOOST_AUTO_TEST_CASE(a_follower_finds_damage_that_nobody_reads) {
  SimGroup group{12};
  group["a"].store() = group.history.seed_domain("A", 20);
  group.form();
  auto& member = *group.followers()[0];
  group.injured.insert(member.name);
  member.disk->damaged.insert(key_in("A", "old7"));
  member.kill();
  member.start();
  group.run_until("the repair", [&] { return member.disk->damaged.empty(); });
  group.settle();
}

BOOST_AUTO_TEST_CASE(a_restored_leader_does_not_lead_from_its_backup) {
  SimGroup group{13};
  auto& old = group.form();
  const auto backup = old.store();
  group.run_for(1s);
  group.injured.insert(old.name);
  for (auto& member : group.members) member.kill();
  old.restore(backup);
  group.form();
  BOOST_TEST(old.reigns == 1);
}

BOOST_AUTO_TEST_CASE(the_log_is_trimmed_and_bounded_while_a_member_is_away) {
  SimGroup group{14};
  auto& leader = group.form();
  auto& away = *group.followers()[0];
  auto& other = *group.followers()[1];
  group.run_for(10s);
  for (auto& member : group.members) BOOST_TEST(log_bytes(member) < 600U);

  away.kill();
  group.run_for(500ms);
  group.form();
  BOOST_TEST(away.snapshots == 0);

  away.kill();
  group.run_for(30s);
  BOOST_TEST(log_bytes(leader) < group.log_bytes);
  BOOST_TEST(log_bytes(other) < group.log_bytes);
  BOOST_TEST(leader.group().status().lag > 100);
  group.form();
  BOOST_TEST(away.snapshots == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
