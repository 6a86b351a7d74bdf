#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/base/lookup.hpp"
#include "client/wire/types.hpp"

namespace blaster::replica {

using Term = std::uint64_t;
using Index = std::uint64_t;

// A member together with the store that it had. The token changes when that store is wiped,
// restored or found damaged, so nothing that the old store promised is expected of the new one.
struct ReplicaId {
  std::string member;
  std::uint64_t token = 0;

  auto operator<=>(const ReplicaId&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "member", self.member);
    visit(2, "token", self.token);
  }
};
using ReplicaIds = std::vector<ReplicaId>;  // Sorted.

// What the coordinator holds for a group.
//
// Invariant: every replica of `in_sync` has synced every committed entry.
struct GroupRecord {
  std::uint64_t id = 0;       // Drawn when the group is founded. 0: there is no record.
  std::uint64_t version = 0;  // Grows with every swap, which exposes a coordinator that went back.
  Term term = 0;
  std::string leader;
  ReplicaIds in_sync;
  bool forming = false;  // The records that the founding members brought may not all be in yet.
  Term recovered = 0;    // The term in which an operator last restarted the group.

  Names members() const;  // Those in sync.
  bool is_in_sync(const ReplicaId& replica_id) const { return holds(in_sync, replica_id); }

  // This record is `known` or could have come from it.
  bool follows(const GroupRecord& known) const {
    if (known.id == 0 || *this == known) return true;
    return id == known.id && version > known.version && term >= known.term;
  }

  bool operator==(const GroupRecord&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "version", self.version);
    visit(3, "term", self.term);
    visit(4, "leader", self.leader);
    visit(5, "inSync", self.in_sync);
    visit(6, "forming", self.forming);
    visit(7, "recovered", self.recovered);
  }
};

// JSON, for operators to read.
std::string to_text(const GroupRecord& record);
std::optional<GroupRecord> parse_record(std::string_view text);

// What an operator puts in the record's place: `recover`, and perhaps the members to consult.
std::optional<Names> parse_recovery_order(const std::string& text);

}  // namespace blaster::replica
