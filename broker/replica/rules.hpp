#pragma once

// The rules that make a group safe. Without any one of them it loses a committed write or serves
// a stale read.

#include <cstdint>
#include <vector>

#include "broker/replica/entry.hpp"

namespace blaster::replica {

// The in-sync members that a candidate hears.
struct Witnesses {
  EntryId latest;         // The last entry that any of them has.
  std::size_t count = 0;  // The member itself included.
  bool checked = false;   // One of them has been checked.
  bool all = true;        // No in-sync member is left to hear from.
};

}  // namespace blaster::replica

namespace blaster::replica::rules {

// An entry is committed once every awaited member has synced it.
Index committed(const std::vector<Index>& synced);

// A swap may take effect however late, so until the leader has seen a newer record it waits for
// the members that it proposed as well as for those that are in sync.
ReplicaIds awaited(const ReplicaIds& in_sync, const ReplicaIds& proposed);

// A member enters the in-sync set with everything committed and all that the leader inherited.
bool may_enter(Index synced, Index committed, Index inherited);

// A member that knows of a term neither leads nor follows in an older one.
bool superseded(Term term, Term known);

// A member may have started on an old copy of its store. Until a leader has checked its log, it
// stands only if its log ends no earlier than those of the other in-sync members that it hears, and
// these witnesses cannot all be copies as well.
bool may_stand_unchecked(EntryId own, const Witnesses& witnesses, std::size_t majority);

// A read is good once every awaited member has answered a round that began after it.
bool confirmed(std::uint64_t round, const std::vector<std::uint64_t>& answered);

}  // namespace blaster::replica::rules
