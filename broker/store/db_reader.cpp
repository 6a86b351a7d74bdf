#include "broker/store/db_reader.hpp"

#include "broker/store/damage.hpp"
#include "broker/store/schema.hpp"

namespace blaster::store {

constexpr std::size_t kRecordsToLocate = 4;

DbReader::DbReader(const std::string& database) : connection_{database} {
  // The cache is emptied whenever the writer commits, so a large one would be wasted. The query
  // opens the log now, while the process has file descriptors to spare.
  connection_.execute(
      "PRAGMA busy_timeout = 10000; PRAGMA cache_size = -2048; PRAGMA cell_size_check = ON;"
      "PRAGMA temp_store = MEMORY; SELECT * FROM store");
}

void DbReader::scan(std::string_view from, std::optional<std::string_view> to,
                    const Visitor& visit) {
  try {
    walk(from, to, visit);
  } catch (const SqliteError& error) {
    if (!error.corrupt()) throw;
    if (bad_structure_.empty()) {
      bad_structure_ = bad_structure_report(connection_, "the pages that hold the records from " +
                                                             printable_key(from) + " are broken");
    }
    throw Damaged{bad_structure_};
  }
}

void DbReader::walk(std::string_view from, std::optional<std::string_view> to,
                    const Visitor& visit) {
  auto rows =
      idle(onwards_, "SELECT key, value, sum FROM records WHERE key >= ? ORDER BY key").query(from);
  bool more = rows.next();
  const bool exact = more && rows.bytes(0) == from;
  for (; more; more = rows.next()) {
    if (to && rows.bytes(0) >= *to) {
      check_neighbour(rows);
      break;
    }
    const auto key = checked_key(rows);
    const bool going =
        rows.is_number(1) ? visit_large(key, rows.number(1), visit) : visit(key, rows.bytes(1));
    if (!going) break;
  }
  if (!exact) check_before(from);
}

void DbReader::check_before(std::string_view key) {
  auto rows = idle(before_, "SELECT key, value, sum FROM records WHERE key < ? ORDER BY key DESC")
                  .query(key);
  if (rows.next()) check_neighbour(rows);
}

// Only its key matters.
void DbReader::check_neighbour(const Rows& row) {
  if (with_key_sum(row.bytes(0), row.number(2)) != row.number(2)) checked_key(row);
}

std::string_view DbReader::checked_key(const Rows& row) {
  const auto key = row.bytes(0);
  if (!is_sound(row)) report(key, row.is_number(1) ? std::string_view{} : row.bytes(1));
  return key;
}

bool DbReader::visit_large(std::string_view key, std::int64_t sum, const Visitor& visit) {
  auto rows = idle(large_, "SELECT value FROM large WHERE key = ?").query(key);
  if (!rows.next()) report(key, {});
  const auto value = rows.bytes(0);
  if (checksum(key, value) != sum) report(key, value);
  return visit(key, value);
}

Statement& DbReader::idle(std::deque<Statement>& copies, const char* sql) {
  for (auto& copy : copies) {
    if (!copy.in_use()) return copy;
  }
  return copies.emplace_back(connection_, sql);
}

void DbReader::report(std::string_view key, std::string_view value) {
  auto& text = bad_records_[std::string{key}];
  if (text.empty()) {
    text = bad_record_report(connection_, key, value, bad_records_.size() <= kRecordsToLocate);
  }
  throw DamagedRecord{text, key};
}

}  // namespace blaster::store
