// Each story keeps every promise, and breaks one in some runs when its rule is left out.

#include "test/simulation/replica/planted_rules.hpp"
#include "test/simulation/replica/stories.hpp"

namespace blaster::test {
namespace {

void needs(Rule rule, const std::string& harm, const std::function<void(SimGroup&)>& story) {
  int harmed = 0;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    SimGroup sound{seed};
    sound.form();
    story(sound);

    SimGroup faulty{seed};
    faulty.form();
    const WithoutRule planted{rule};
    try {
      story(faulty);
    } catch (const BrokenPromise& broken) {
      if (std::string_view{broken.what()}.find(harm) != std::string_view::npos) ++harmed;
    }
  }
  BOOST_TEST(harmed > 0);
}

constexpr const char* kLostWrite = "has not synced a committed write";

}  // namespace

BOOST_AUTO_TEST_SUITE(rules)

BOOST_AUTO_TEST_CASE(a_commit_waits_for_every_in_sync_member) {
  needs(Rule::commit, kLostWrite, [](SimGroup& group) {
    group.followers()[0]->disk_stuck = true;
    group.run_for(2s);
  });
}

BOOST_AUTO_TEST_CASE(a_leader_waits_for_both_sets_until_its_swap_is_settled) {
  needs(Rule::swap, kLostWrite, [](SimGroup& group) {
    auto& leader = group.leader();
    auto& member = *group.followers()[0];
    member.kill();
    group.run_for(1s);
    leader.etcd().cut_off_at_swap = true;
    member.start();
    group.run_until("the swap", [&] { return is_in_sync(group, member); });
    group.etcd.down = true;
    member.kill();
    group.run_for(2s);
  });
}

BOOST_AUTO_TEST_CASE(a_member_enters_only_with_all_that_is_committed) {
  needs(Rule::entry, kLostWrite, [](SimGroup& group) {
    auto& member = *group.followers()[0];
    member.kill();
    group.run_for(1s);
    member.sync_time = 200ms;
    member.start();
    group.settle();
  });
}

BOOST_AUTO_TEST_CASE(members_refuse_an_older_term) {
  needs(Rule::term, kLostWrite, [](SimGroup& group) {
    auto& old = group.leader();
    auto& successor = *group.followers()[0];
    auto& third = *group.followers()[1];
    third.kill();
    group.run_for(1s);
    old.etcd().cut_off = true;
    group.isolate(old.name);
    third.start();
    third.etcd().cut_off = true;
    group.run_until("an election", [&] { return group.record().leader == successor.name; });
    successor.etcd().cut_off_at_swap = true;
    group.run_until("the swap", [&] { return is_in_sync(group, third); });
    group.network.close(old.name, successor.name, 1ms);
    group.network.release_all();
    group.cut(old.name, third.name);
    group.run_for(group.up_to(100ms));
    group.relink();
    group.run_for(2s);
  });
}

BOOST_AUTO_TEST_CASE(a_read_waits_for_a_round_that_all_have_answered) {
  needs(Rule::read, "lack an earlier commit", [](SimGroup& group) {
    auto& old = group.leader();
    old.reads_only = true;
    group.run_for(100ms);
    old.etcd().cut_off = true;
    group.isolate(old.name);
    group.await_commit();
    group.run_for(1s);
  });
}

BOOST_AUTO_TEST_CASE(a_member_on_an_old_copy_waits_for_the_one_with_later_data) {
  needs(Rule::copy, "commit", [](SimGroup& group) {
    auto& leader = group.leader();
    auto& copied = *group.followers()[0];
    auto& behind = *group.followers()[1];
    const auto copy = copied.store();
    behind.kill();
    group.run_for(2s);
    leader.kill();
    group.injured.insert(copied.name);
    copied.roll_back(copy);
    copied.start();
    behind.start();
    group.run_for(5s);
    leader.start();
    group.settle();
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
