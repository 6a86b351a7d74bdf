#include "test/simulation/replica/planted_rules.hpp"

#include <algorithm>

#include "broker/replica/rules.hpp"

namespace blaster {
namespace {

test::Rule left_out = test::Rule::none;

}  // namespace

test::WithoutRule::WithoutRule(Rule rule) { left_out = rule; }
test::WithoutRule::~WithoutRule() { left_out = Rule::none; }

namespace replica::sound_rules {

decltype(rules::committed) committed;
decltype(rules::awaited) awaited;
decltype(rules::may_enter) may_enter;
decltype(rules::superseded) superseded;
decltype(rules::may_stand_unchecked) may_stand_unchecked;
decltype(rules::confirmed) confirmed;

}  // namespace replica::sound_rules

namespace replica::rules {

Index committed(const std::vector<Index>& synced) {
  if (left_out != test::Rule::commit) return sound_rules::committed(synced);
  auto sorted = synced;
  std::sort(sorted.begin(), sorted.end());
  return sorted[(sorted.size() - 1) / 2];  // A majority, as in Raft, is not enough here.
}

ReplicaIds awaited(const ReplicaIds& in_sync, const ReplicaIds& proposed) {
  return left_out == test::Rule::swap ? in_sync : sound_rules::awaited(in_sync, proposed);
}

bool may_enter(Index synced, Index committed, Index inherited) {
  return left_out == test::Rule::entry || sound_rules::may_enter(synced, committed, inherited);
}

bool superseded(Term term, Term known) {
  return left_out != test::Rule::term && sound_rules::superseded(term, known);
}

bool may_stand_unchecked(EntryId own, const Witnesses& witnesses, std::size_t majority) {
  return left_out == test::Rule::copy || sound_rules::may_stand_unchecked(own, witnesses, majority);
}

bool confirmed(std::uint64_t round, const std::vector<std::uint64_t>& answered) {
  return left_out == test::Rule::read || sound_rules::confirmed(round, answered);
}

}  // namespace replica::rules
}  // namespace blaster
