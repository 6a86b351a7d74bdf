#pragma once

// The rules that make a group safe. Without any one of them it loses a committed write or serves
// a stale read.

#include <cstdint>
#include <vector>

#include "broker/replica/group_record.hpp"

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

// A read is good once every awaited member has answered a round that began after it.
bool confirmed(std::uint64_t round, const std::vector<std::uint64_t>& answered);

}  // namespace blaster::replica::rules
