// Groups under random faults. BLASTER_SEEDS=N runs more seeds; BLASTER_SEED=S replays one.

#include <boost/test/unit_test.hpp>

#include "test/simulation/replica/planted_rules.hpp"
#include "test/simulation/replica/sim_group.hpp"
#include "test/support/seeds.hpp"

namespace blaster::test {
namespace {

class Chaos {
 public:
  explicit Chaos(std::uint64_t seed)
      : group_{seed, std::array{3U, 3U, 5U, 3U, 2U, 3U, 3U, 1U}[seed % 8]} {
    group_.log_bytes = 500 << pick(6);
    group_.piece_bytes = 100 << pick(4);
    group_.think_time = Millis{10 << pick(5)};
    group_.network.latency = Millis{1 << pick(5)};
    group_.etcd.fault_percent = static_cast<int>(pick(3) * 20);
    for (const auto* domain : {"A", "B"}) {
      if (pick(2) == 0) anyone().store().merge(group_.history.seed_domain(domain, 8));
    }
  }

  void run() {
    group_.start_all();
    for (int faults = 0; faults < 30; ++faults) {
      group_.run_for(group_.up_to(Millis{pick(3) == 0 ? 30 : 1200}));
      notice_recoveries();
      if (pick(5) < 2) {
        mend(pick(2) == 0);
      } else {
        strike(pick(2) == 0 ? recorded_leader() : anyone());
      }
    }
    mend(true);
    group_.etcd.fault_percent = 0;
    group_.run_for(std::chrono::seconds{4});  // Swaps may arrive this late.
    mend(true);
    group_.settle();
  }

 private:
  std::uint64_t pick(std::uint64_t choices) { return group_.random() % choices; }
  SimMember& anyone() { return group_.members[pick(group_.members.size())]; }

  SimMember& recorded_leader() {
    const auto name = group_.record().leader;
    return name.empty() ? anyone() : group_[name];
  }

  void strike(SimMember& member) {
    if (!member.running()) return member.start();
    switch (pick(19)) {
      case 0:
        return member.kill();
      case 1:
        return member.lose_power();
      case 2:
        member.lose_power();
        return member.start();
      case 3:
        group_.note(member.name + " is paused");
        member.paused = true;
        return;
      case 4:
        return group_.isolate(member.name);
      case 5:
        return group_.cut(member.name, anyone().name);
      case 6:
        return group_.network.hold(member.name, anyone().name);
      case 7:
        group_.note("the disk of " + member.name + " is slow");
        member.disk_stuck = pick(2) == 0;
        member.sync_time = Millis{200};
        return;
      case 8:
        (pick(2) == 0 ? member.etcd().cut_off : group_.etcd.down) = true;
        return;
      case 9:
        member.etcd().cut_off_at_swap = true;
        return;
      case 10:
        return member.group().hand_over([this, &member] { stopping_.insert(member.name); });
      case 11:
        for (auto& each : group_.members) each.lose_power();
        return group_.start_all();
      case 12:
      case 13:
        return split_off(member);
      case 14:
        return lose_a_swap(member);
      case 15:
      case 16:
        return roll_back(member);
      default:
        return injure(member);
    }
  }

  // The member hears nothing for long enough that the others may go on without it.
  void split_off(SimMember& member) {
    mend(true);
    group_.run_for(Millis{300});
    member.reads_only = pick(2) == 0;
    if (member.running()) member.etcd().cut_off = true;
    group_.isolate(member.name);
    group_.run_for(group_.up_to(Millis{2000}));
  }

  // The member comes back, and the leader never hears how its swap went.
  void lose_a_swap(SimMember& member) {
    member.kill();
    group_.run_for(Millis{300});
    member.start();
    if (auto& leader = recorded_leader(); leader.running()) leader.etcd().cut_off_at_swap = true;
  }

  bool can_spare(const SimMember& member) const {
    return !group_.record().forming && token_of(member.name) &&
           !group_.injured.contains(member.name) &&
           2 * (group_.injured.size() + 1) < group_.members.size();
  }

  // Often the leader goes too, so that none is left to notice.
  void roll_back(SimMember& member) {
    if (!can_spare(member)) return;
    auto copy = member.store();
    mend(pick(2) == 0);
    group_.run_for(group_.up_to(Millis{2000}));
    if (!can_spare(member)) return;
    group_.injured.insert(member.name);
    rolled_back_.insert(member.name);
    if (pick(2) == 0) recorded_leader().kill();
    member.roll_back(std::move(copy));
    member.start();
  }

  void injure(SimMember& member) {
    const auto token = token_of(member.name);
    if (!can_spare(member)) {
      backups_[member.name] = member.store();
      return;
    }
    group_.injured.insert(member.name);
    lost_tokens_[member.name] = *token;
    if (pick(2) == 0) {
      group_.note("a record of " + member.name + " is damaged");
      const auto at = static_cast<std::ptrdiff_t>(pick(member.store().size() + 1));
      const auto record = std::next(member.store().begin(), at);
      if (record != member.store().end()) member.disk->damaged.insert(record->first);
      if (pick(2) == 0) member.kill();
    } else {
      // A backup from before the group held a domain would be the member's own records.
      const auto& backup = backups_[member.name];
      const bool usable = backup.contains(key_in("A", "head")) && pick(2) == 0;
      member.restore(usable ? backup : Contents{});
    }
    member.start();
  }

  std::optional<std::uint64_t> token_of(const std::string& name) const {
    for (const auto& replica : group_.record().in_sync) {
      if (replica.member == name) return replica.token;
    }
    return std::nullopt;
  }

  // An acknowledgement from before the roll-back may count until its leader has heard from it
  // again.
  bool has_caught_up(const std::string& name) {
    auto& member = group_[name];
    return member.running() && !member.group().leader().empty() &&
           group_.history.is_stored(group_.history.last_committed(), member.store());
  }

  void notice_recoveries() {
    std::erase_if(group_.injured, [&](const std::string& name) {
      if (rolled_back_.contains(name)) return has_caught_up(name) && rolled_back_.erase(name) > 0;
      const auto token = token_of(name);
      return token && *token != lost_tokens_[name] && group_[name].disk->damaged.empty();
    });
    for (const auto& name : std::exchange(stopping_, {})) group_[name].kill();
  }

  void mend(bool everything) {
    notice_recoveries();
    if (everything || pick(2) == 0) group_.heal_links();
    if (everything || pick(2) == 0) group_.etcd.down = false;
    for (auto& member : group_.members) {
      if (!everything && pick(2) == 0) continue;
      group_.note(member.name + " is mended");
      member.start();
      member.paused = member.disk_stuck = member.reads_only = false;
      member.sync_time = Millis{3};
      member.etcd().cut_off = false;
      if (everything) member.etcd().cut_off_at_swap = false;
    }
  }

  SimGroup group_;
  std::map<std::string, Contents> backups_;
  std::map<std::string, std::uint64_t> lost_tokens_;
  std::set<std::string> rolled_back_;
  std::set<std::string> stopping_;
};

std::optional<std::string> broken_promise(std::uint64_t seed) try {
  Chaos{seed}.run();
  return std::nullopt;
} catch (const BrokenPromise& broken) {
  return "BLASTER_SEED=" + std::to_string(seed) + ": " + broken.what();
}

// A failure to make progress does not count: the rule must be needed for safety.
bool is_unsafe_without(Rule rule) {
  const WithoutRule planted{rule};
  for (std::uint64_t seed = 1; seed <= 300; ++seed) {
    const auto broken = broken_promise(seed);
    if (!broken || broken->find("in vain") != std::string::npos) continue;
    BOOST_TEST_MESSAGE(*broken);
    return true;
  }
  return false;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(chaos)

BOOST_AUTO_TEST_CASE(random_faults_break_no_promise) {
  for (const auto seed : seeds(300)) {
    if (const auto broken = broken_promise(seed)) BOOST_ERROR(*broken);
  }
}

BOOST_AUTO_TEST_CASE(random_faults_find_a_rule_that_is_left_out) {
  for (const auto rule : {Rule::commit, Rule::swap, Rule::entry, Rule::read}) {
    BOOST_TEST(is_unsafe_without(rule), "rule " << static_cast<int>(rule));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
