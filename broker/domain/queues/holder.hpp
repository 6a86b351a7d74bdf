#pragma once

#include <compare>
#include <cstdint>
#include <limits>

namespace blaster::work {

// The connection that a lease or an ephemeral id is tied to. All zero: none.
struct Holder {
  std::uint64_t entry = 0;
  std::uint64_t connection = 0;

  static Holder of(const auto& caller) {
    return caller.connection == 0 ? Holder{} : Holder{caller.entry, caller.connection};
  }
  bool tied() const { return connection != 0; }
  auto operator<=>(const Holder&) const = default;
};

// One connection, or all of an entry node's. Both ends are included.
struct HolderRange {
  Holder first;
  Holder last;

  static HolderRange of_entry(std::uint64_t entry) {
    return {{entry, 1}, {entry, std::numeric_limits<std::uint64_t>::max()}};
  }
  bool contains(const Holder& holder) const { return first <= holder && holder <= last; }
};

// One who has extended a lease that is tied to a connection at another node. If that node has died,
// this is the same worker, connected anew.
struct Heir {
  Holder holder;
  std::uint64_t job = 0;
  std::uint64_t fence = 0;

  auto operator<=>(const Heir&) const = default;
};

}  // namespace blaster::work
