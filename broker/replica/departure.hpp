#pragma once

#include <functional>
#include <memory>

#include "broker/base/keys.hpp"
#include "broker/base/loop.hpp"
#include "client/wire/types.hpp"

namespace blaster {

// For a node's start. It leaves each group that is not among `memberships` and of whose domains it
// now `masters` one by itself: the rest of the log is applied, and the node forgets that it was in
// sync, since its records will differ from the group's from now on.
//
// Returns `disk` with that change already to be seen, for the node's own domains to use. Throws
// Damaged if the node's copy is not whole. Reads of it overlook a damaged record of a domain that
// `is_own` leaves to a group.
std::unique_ptr<Disk> leave_former_groups(Loop& loop, Disk& disk, const Names& memberships,
                                          const std::function<bool(const DomainId&)>& masters,
                                          const std::function<bool(const DomainId&)>& is_own);

}  // namespace blaster
