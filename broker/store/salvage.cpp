#include "broker/store/salvage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "broker/base/keys.hpp"
#include "broker/store/damage.hpp"
#include "broker/store/free_space.hpp"
#include "broker/store/schema.hpp"

namespace blaster::store {
namespace {

// The keys between two that have been copied.
struct Hole {
  std::string after;
  std::string before = "\xff\xff";

  bool contains(std::string_view key) const { return key > after && key < before; }
  bool operator==(const Hole&) const = default;
};

// Returns false if it met a broken page.
bool survives(auto&& read) try { return read(), true; } catch (const SqliteError& error) {
  if (!error.corrupt()) throw;
  return false;
}

// Copies rows as SQLite finds them, so nothing that was deleted comes back. A scan ends at a broken
// page, but a search for a key beyond that page does not touch it. So a key of every leaf is tried.
class Copier {
 public:
  Copier(DbConnection& from, DbConnection& to) : from_{from}, to_{to} {}

  // Returns the holes that are left.
  std::vector<Hole> copy_all() {
    copy_around(std::string_view{"\0", 1});
    for_each_leaf_key(from_, [this](std::string_view key) { copy_around(key); });
    if (lacks_large_) survives([this] { copy_large_without_index(); });
    for (const auto& hole : holes_) mark(hole);
    return holes_;
  }

 private:
  void copy_around(std::string_view probe) {
    const auto found = std::ranges::find_if(holes_, [&](auto& one) { return one.contains(probe); });
    if (found == holes_.end()) return;
    const Hole hole = *found;
    Hole below = hole;
    Hole above = hole;
    const auto shrink = [&](std::string_view key) {
      if (key < below.before) below.before = key;
      if (key > above.after) above.after = key;
    };
    const bool filled_below = survives([&] { copy_rows(downwards_, probe, hole, shrink); });
    const bool filled_above = survives([&] { copy_rows(upwards_, probe, hole, shrink); });
    if (above == hole && !(filled_below && filled_above)) return;
    holes_.erase(found);
    if (!filled_below) holes_.push_back(std::move(below));
    if (!filled_above) holes_.push_back(std::move(above));
  }

  // Only a sound row's key says how far it has come.
  void copy_rows(Statement& scan, std::string_view probe, const Hole& hole, auto&& reached) {
    for (auto row = scan.query(probe); row.next();) {
      const auto key = row.bytes(0);
      if (!is_sound(row)) {
        put_damaged_.run(key, row.number(2));
      } else if (hole.contains(key)) {
        copy_row(key, row);
        reached(key);
      } else {
        return;
      }
    }
  }

  void copy_row(std::string_view key, const Rows& row) {
    if (!row.is_number(1)) return void(put_.run(key, row.bytes(1), row.number(2)));
    put_.run(key, row.number(1), row.number(2));
    lacks_large_ |= !survives([&] {
      if (auto large = large_.query(key); large.next()) put_large_.run(key, large.bytes(0));
    });
  }

  void copy_large_without_index() {
    Statement scan{from_, "SELECT key, value FROM large"};
    for (auto row = scan.query(); row.next();) put_large_.run(row.bytes(0), row.bytes(1));
  }

  // Whoever reads in the hole meets a damaged key, on either side of where a domain begins in it.
  // New records may come to hide that, so the domain in which the hole begins also gets a damaged
  // first value: a group's member then cannot lead with it.
  void mark(const Hole& hole) {
    const auto put = [this](std::string_view key, std::int64_t wrong_in_key) {
      put_damaged_.run(key, with_key_sum(key, ~checksum(key, std::string_view{})) ^ wrong_in_key);
    };
    constexpr auto kKeyBit = std::int64_t{1} << 32;
    put(hole.after + '\0', kKeyBit);
    if (hole.after.starts_with('d')) put(prefix_of(hole.after), 0);
    if (const auto domain = prefix_of(hole.before); domain[0] == 'd' && hole.contains(domain)) {
      put(domain, kKeyBit);
    }
  }

  DbConnection& from_;
  DbConnection& to_;
  std::vector<Hole> holes_{Hole{}};
  bool lacks_large_ = false;

  Statement upwards_{from_, "SELECT key, value, sum FROM records WHERE key >= ? ORDER BY key"};
  Statement downwards_{from_,
                       "SELECT key, value, sum FROM records WHERE key < ? ORDER BY key DESC"};
  Statement large_{from_, "SELECT value FROM large WHERE key = ?"};
  Statement put_{to_, "INSERT OR REPLACE INTO records VALUES(?, ?, ?)"};
  Statement put_damaged_{to_, "INSERT OR IGNORE INTO records VALUES(?, x'', ?)"};
  Statement put_large_{to_, "INSERT OR IGNORE INTO large VALUES(?, ?)"};
};

void check_room(const DataDir& directory) {
  namespace fs = std::filesystem;
  const auto database = directory.database();
  const auto kept = directory.damaged_database();
  // The two are one file after a crash in DataDir::replace_database.
  if (fs::exists(kept) && !fs::equivalent(kept, database)) {
    throw Damaged{fmt::format(
        "{} has a broken page, and not for the first time, so the disk may be failing; check it, "
        "move {} elsewhere, and restart the node",
        database, kept)};
  }
  if (const auto needed = fs::file_size(database); measure_space(database).available < needed) {
    throw Damaged{fmt::format(
        "{} has a broken page, and copying the rest needs {} free bytes beside it; make room "
        "there, or move the store to a larger disk, and restart the node",
        database, needed)};
  }
}

std::vector<Hole> copy_readable(const std::string& database, const std::string& copy) {
  DbConnection from{database};
  from.execute("PRAGMA cell_size_check = ON");
  readable_version(from);
  // The log's pages must be in the file, and the log must not be taken for the copy's.
  from.check(sqlite3_wal_checkpoint_v2(from.handle(), "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr,
                                       nullptr));
  DbConnection to{copy};
  begin_start(to);
  to.execute("PRAGMA journal_mode = OFF; BEGIN");
  forget_identity(to);
  survives([&] { copy_start_count(from, to); });
  auto holes = Copier{from, to}.copy_all();
  if (!holes.empty() && holes.front() == Hole{}) {
    throw SqliteError{SQLITE_CORRUPT, 0, "the first page of its records is broken"};
  }
  to.execute("COMMIT");
  return holes;
}

}  // namespace

void salvage(DataDir& directory, const StoreSettings& settings) try {
  const auto database = directory.database();
  check_room(directory);
  settings.log(Severity::warning, database + " has a broken page; copying the rest to a new file");
  const auto copy = directory.new_copy();
  for (const auto& hole : copy_readable(database, copy)) {
    settings.log(Severity::error,
                 fmt::format("the records between {} and {} are lost", printable_key(hole.after),
                             printable_key(hole.before)));
  }
  std::filesystem::remove(broken_page_note(database));
  directory.replace_database(copy);
  settings.log(Severity::warning, "the damaged file is kept as " + directory.damaged_database());
} catch (const SqliteError& error) {
  if (!error.corrupt()) throw;
  throw Damaged{damage_report(directory.database(), std::nullopt,
                              fmt::format("nothing in it can be read ({})", error.what()))};
}

}  // namespace blaster::store
