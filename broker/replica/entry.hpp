#pragma once

// An entry of a group's log, the same bytes on the disk and on the wire: a sized head, then the
// changes of one batch.

#include <string>
#include <string_view>
#include <vector>

#include "broker/base/journal.hpp"
#include "broker/replica/group_record.hpp"

namespace blaster::replica {

// Names an entry. Two logs that share one are equal up to there.
struct EntryId {
  Term term = 0;
  Index index = 0;

  auto operator<=>(const EntryId&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "term", self.term);
    visit(2, "index", self.index);
  }
};

// Says that a domain's records are the group's. Those of an unclaimed domain are the node's own,
// and the group never writes over them.
struct Claim {
  std::string prefix;        // The domain's keys start with it.
  std::uint64_t source = 0;  // The identity of the store that brought its first records, if any.
  bool importing = false;    // They are still on their way from there to the other members.

  static void fields(auto& self, auto&& visit) {
    visit(1, "prefix", self.prefix);
    visit(2, "source", self.source);
    visit(3, "importing", self.importing);
  }
};
using Claims = std::vector<Claim>;

struct EntryHead {
  Term term = 0;
  Claims claims;
  Names released;  // Prefixes of claims that end.

  static void fields(auto& self, auto&& visit) {
    visit(1, "term", self.term);
    visit(2, "claims", self.claims);
    visit(3, "released", self.released);
  }
};

std::string encode_entry(const EntryHead& head, const WriteBatch& changes);

// These throw binary::Malformed.
EntryHead head_of(std::string_view entry);
void check_changes(std::string_view entry);
// Writing them again, or over records that are newer in part, leads to the same end.
void write_changes(std::string_view entry, Journal& journal);
void write_changes(std::string_view entry, WriteBatch& batch);

}  // namespace blaster::replica
