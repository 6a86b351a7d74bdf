#include "broker/replica/rules.hpp"

#include <iterator>

namespace blaster::replica::rules {

Index committed(const std::vector<Index>& synced) { return *std::ranges::min_element(synced); }

ReplicaIds awaited(const ReplicaIds& in_sync, const ReplicaIds& proposed) {
  ReplicaIds both;
  std::set_union(in_sync.begin(), in_sync.end(), proposed.begin(), proposed.end(),
                 std::back_inserter(both));
  return both;
}

bool may_enter(Index synced, Index committed, Index inherited) {
  return synced >= std::max(committed, inherited);
}

bool superseded(Term term, Term known) { return term < known; }

bool may_stand_unchecked(EntryId own, const Witnesses& witnesses, std::size_t majority) {
  return own >= witnesses.latest &&
         (witnesses.all || witnesses.checked || witnesses.count >= majority);
}

bool confirmed(std::uint64_t round, const std::vector<std::uint64_t>& answered) {
  return *std::ranges::min_element(answered) >= round;
}

}  // namespace blaster::replica::rules
