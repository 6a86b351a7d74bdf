#pragma once

#include <compare>
#include <cstdint>
#include <limits>

namespace blaster::work {

// The connection that a lease or an ephemeral id is tied to. All zero: none.
struct LeaseOwner {
  std::uint64_t incarnation = 0;
  std::uint64_t connection = 0;

  static LeaseOwner of(const auto& caller) {
    return caller.connection == 0 ? LeaseOwner{}
                                  : LeaseOwner{caller.incarnation, caller.connection};
  }
  bool tied() const { return connection != 0; }
  auto operator<=>(const LeaseOwner&) const = default;
};

// One connection, or all of an entry node's. Both ends are included.
struct LeaseOwnerRange {
  LeaseOwner first;
  LeaseOwner last;

  static LeaseOwnerRange of_incarnation(std::uint64_t incarnation) {
    return {{incarnation, 1}, {incarnation, std::numeric_limits<std::uint64_t>::max()}};
  }
  bool contains(const LeaseOwner& owner) const { return first <= owner && owner <= last; }
};

// One who has extended a lease that is tied to a connection at another node. If that node has died,
// this is the same worker, connected anew.
struct LeaseTakeover {
  LeaseOwner owner;
  std::uint64_t job = 0;
  std::uint64_t fence = 0;

  auto operator<=>(const LeaseTakeover&) const = default;
};

}  // namespace blaster::work
