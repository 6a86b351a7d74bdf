#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>

#include "broker/replica/group_record.hpp"
#include "test/simulation/replica/sim_links.hpp"
#include "test/simulation/replica/sim_member.hpp"

namespace blaster::test {

constexpr const char* kGroupName = "g";
constexpr Millis kElectionTimeout{600};

// The members of one group, their links and etcd, in one seeded thread. Whatever breaks a promise
// throws BrokenPromise. With BLASTER_SEED set, it prints what happens.
class SimGroup {
 public:
  // The members are named a, b, c and so on, and have yet to start.
  explicit SimGroup(std::uint64_t seed, std::size_t size = 3);

  SimMember& operator[](const std::string& name);
  SimMember& add(const std::string& name, Names names);
  void start_all();
  // Starts all members and settles. Returns the leader.
  SimMember& form();

  void run_for(Duration duration);
  // Returns how long it took.
  Duration run_until(const std::string& what, const std::function<bool()>& condition,
                     Duration limit = std::chrono::seconds{30});
  Duration await_commit();
  // Runs until commits flow and the leader has no problem, then checks that replicas agree.
  void settle();

  SimMember& leader();  // Waits for one.
  std::vector<SimMember*> followers();
  replica::GroupRecord record() const;

  void cut(const std::string& a, const std::string& b);
  void isolate(const std::string& name);
  void heal_links();
  void relink();

  // For the members.
  void committed(const SimMember& by, std::int64_t term, History::Write write);
  void note(const std::string& text) const;
  Instant now() const { return now_; }
  std::uint64_t random() { return random_(); }
  Duration up_to(Duration limit);

  std::size_t log_bytes = 8000;
  std::size_t piece_bytes = 400;
  bool working = true;
  Duration think_time = Millis{60};  // At most, between a leader's commits.
  std::set<std::string> injured;     // Their stores may have lost what they had synced.

 private:
  std::mt19937_64 random_;
  Instant now_{std::chrono::hours{1}};

 public:
  SimCoordinator etcd;
  SimLinks network;
  History history;
  std::deque<SimMember> members;

 private:
  bool step(Instant until);
  SimMember* serving();
  void check_in_sync_members();

  std::set<std::pair<std::string, std::string>> cuts_;
  std::map<std::int64_t, std::string> committers_;  // By term.
  std::int64_t checked_revision_ = 0;
  bool verbose_;
};

}  // namespace blaster::test
