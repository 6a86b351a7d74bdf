#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "broker/replica/entry.hpp"
#include "broker/replica/group.hpp"

namespace blaster::replica {

// A member's durable state: the newest record that it knows, its entries, and the claimed domains'
// records, to which committed entries are applied.
//
//   'r' group NUL 's'            the record, and how far the log is trimmed and applied
//   'r' group NUL 'l' index(8)   an entry
//   'r' group NUL 'c' prefix     a claim
//
// Invariant: base <= applied <= committed <= last. Changes show at once and reach the disk in
// order; what reveals them to others waits for after_sync. Applying rides on the next write.
class ReplicaLog {
 public:
  using ClaimMap = std::map<std::string, Claim, std::less<>>;

  ReplicaLog(Loop& loop, Disk& disk, const GroupSettings& settings)
      : loop_{loop},
        settings_{settings},
        prefix_{prefix_for(settings.name)},
        journal_{loop, disk} {}
  static std::string prefix_for(const std::string& group) { return 'r' + group + '\0'; }

  // Throws Damaged, having read what it could; invalidate() must follow.
  void load();

  const GroupRecord& record() const { return saved_.record; }

  void set_record(GroupRecord record) {
    saved_.record = std::move(record);
    touch();
  }

  std::uint64_t token() const { return disk().identity() ^ saved_.salt; }
  bool whole() const { return !saved_.partial; }

  // Gives up the entries and the token. The records stay until a snapshot replaces them.
  void invalidate() {
    saved_.salt = loop_.random();
    restart_at({});
  }

  EntryId base() const { return saved_.base; }
  EntryId last() const {
    return entries_.empty() ? base()
                            : EntryId{entries_.back().term, base().index + entries_.size()};
  }
  Index applied() const { return saved_.applied; }
  Index committed() const { return committed_; }
  std::optional<EntryId> id_at(Index index) const;  // Empty outside base to last.
  std::string entry(Index index) const;             // Throws Damaged.

  void append(Term term, std::string entry);
  void truncate_after(Index index);
  void commit(Index index) { committed_ = std::max(committed_, index); }
  // Entries up to here may go once they are applied.
  void set_floor(Index floor) { floor_ = floor; }
  void apply();
  // Writes what was waiting for the next write.
  void flush() {
    if (applied() < committed_ || can_trim()) touch();
  }

  // From here until finish_install, across restarts too, the member is not whole.
  void begin_install(EntryId id, const Claims& claims);
  void install(std::string_view piece) { write_changes(piece, journal_); }
  void finish_install();

  // Adds what makes the claimed domains the node's own, as of the last entry, and the member a
  // stranger to the group. This log is not used again.
  void dissolve(WriteBatch& batch);

  const ClaimMap& claims() const { return claims_; }  // As applied.
  // Honouring the claim would write over records that are this node's own.
  bool clashes(const Claim& claim) const;
  bool knows_claims() const { return knows_claims_; }

  const RecordSource& records() const { return journal_; }         // As applied.
  void fetch(Fetch wanted) { journal_.fetch(std::move(wanted)); }  // From those.
  const Disk& disk() const { return journal_.disk(); }
  void after_sync(std::function<void()> done) { journal_.after_commit(std::move(done)); }
  bool idle() const { return journal_.idle(); }
  std::int64_t syncs() const { return journal_.commits(); }
  std::size_t unapplied_bytes() const;

 private:
  struct Saved {
    GroupRecord record;
    std::uint64_t salt = 0;
    EntryId base;
    Index applied = 0;
    bool partial = false;

    static void fields(auto& self, auto&& visit) {
      visit(1, "record", self.record);
      visit(2, "salt", self.salt);
      visit(3, "base", self.base);
      visit(4, "applied", self.applied);
      visit(5, "partial", self.partial);
    }
  };
  struct EntryInfo {
    Term term = 0;
    std::size_t bytes = 0;
  };

  void load_claims();
  void load_entries();
  void remember(Term term, std::size_t size);
  void restart_at(EntryId id);
  void erase_damage_beside(const std::string& prefix);
  void put_claim(const Claim& claim);
  void release(const std::string& prefix);
  bool can_trim() const {
    return base().index < applied() && (base().index < floor_ || bytes_ > settings_.log_bytes);
  }
  void trim();
  void touch();
  std::string key_of(Index index) const { return numbered(prefix_ + 'l', index); }

  Loop& loop_;
  const GroupSettings& settings_;
  std::string prefix_;
  Journal journal_;
  Saved saved_;
  ClaimMap claims_;
  bool knows_claims_ = false;
  std::deque<EntryInfo> entries_;      // After the base.
  std::deque<std::string> unapplied_;  // The last of them.
  std::size_t bytes_ = 0;
  Index committed_ = 0;
  Index floor_ = 0;
  bool touched_ = false;
};

}  // namespace blaster::replica
