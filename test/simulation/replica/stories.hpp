#pragma once

#include <boost/test/unit_test.hpp>

#include "test/simulation/replica/sim_group.hpp"

namespace blaster::test {

using namespace std::chrono_literals;

inline void await_problem(SimGroup& group, SimMember& member, const std::string& words) {
  group.run_until(member.name + " to say '" + words + "'",
                  [&] { return member.problem().find(words) != std::string::npos; });
}

inline std::size_t commits_during(SimGroup& group, Duration duration) {
  const auto before = group.history.commits();
  group.run_for(duration);
  return group.history.commits() - before;
}

inline bool is_in_sync(const SimGroup& group, const SimMember& member) {
  const auto replicas = group.record().in_sync;
  return std::any_of(replicas.begin(), replicas.end(),
                     [&](auto& s) { return s.member == member.name; });
}

}  // namespace blaster::test
