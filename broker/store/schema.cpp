#include "broker/store/schema.hpp"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <random>

namespace blaster::store {
namespace {

constexpr std::int64_t kApplicationId = 0x426c7374;  // "Blst"

// Entry N takes a store from version N to N + 1. Append only.
constexpr std::array kMigrations{
    "CREATE TABLE records(key BLOB PRIMARY KEY, value, sum) WITHOUT ROWID;"
    "CREATE TABLE large(key BLOB UNIQUE, value);"
    "CREATE TABLE store(identity, starts, sum);"
    "INSERT INTO store VALUES(0, 0, 0);",
    // A record of a log or an outbox may hold many messages. Those with one stay as they are.
    "",
};
constexpr std::int64_t kSchemaVersion = kMigrations.size();

// Four bytes in SQLite's encoding.
std::int64_t shortened(std::uint64_t hash) { return static_cast<std::int32_t>(hash); }

std::int64_t checksum_of(const Start& start) {
  return checksum(std::to_string(start.identity), static_cast<std::int64_t>(start.count));
}

Start last_start(DbConnection& connection) {
  Statement select{connection, "SELECT identity, starts, sum FROM store"};
  auto row = select.query();
  const bool found = row.next();
  const Start start{static_cast<std::uint64_t>(row.number(0)),
                    static_cast<std::uint64_t>(row.number(1))};
  if (!found || (start.identity != 0 && row.number(2) != checksum_of(start))) {
    throw SqliteError{SQLITE_CORRUPT, 0, "the store's identity fails its checksum"};
  }
  return start;
}

Start next_start(DbConnection& connection) {
  auto start = last_start(connection);
  ++start.count;
  if (start.identity == 0) {
    std::random_device entropy;
    start.identity = std::uniform_int_distribution<std::uint64_t>{1}(entropy);
  }
  Statement{connection, "UPDATE store SET identity = ?, starts = ?, sum = ?"}.run(
      static_cast<std::int64_t>(start.identity), static_cast<std::int64_t>(start.count),
      checksum_of(start));
  return start;
}

// Closing a connection otherwise folds the log into the file.
void leave_untouched_on_close(DbConnection& connection, bool untouched) {
  sqlite3_db_config(connection.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, untouched, nullptr);
}

}  // namespace

std::int64_t checksum(std::string_view key, std::string_view value) {
  return shortened(XXH3_64bits(value.data(), value.size()) ^
                   XXH3_64bits_withSeed(key.data(), key.size(), 1));
}

std::int64_t checksum(std::string_view key, std::int64_t value) {
  return shortened(XXH3_64bits_withSeed(key.data(), key.size(), value));
}

std::int64_t with_key_sum(std::string_view key, std::int64_t checksum) {
  const std::int64_t high = static_cast<std::int16_t>(XXH3_64bits(key.data(), key.size()));
  return high << 32 | static_cast<std::uint32_t>(checksum);
}

bool is_sound(const Rows& record) {
  const auto key = record.bytes(0);
  const auto sum =
      record.is_number(1) ? checksum(key, record.number(1)) : checksum(key, record.bytes(1));
  return sum == shortened(record.number(2));
}

std::int64_t readable_version(DbConnection& connection) {
  if (connection.number("SELECT count(*) FROM sqlite_schema") == 0) return 0;
  const auto version = connection.number("PRAGMA user_version");
  if (connection.number("PRAGMA application_id") != kApplicationId || version < 1) {
    throw std::runtime_error{
        fmt::format("{} is another program's database; move it away, or choose another store/dir",
                    connection.path())};
  }
  if (version > kSchemaVersion) {
    throw std::runtime_error{fmt::format(
        "{} has format {}, from a newer Blaster, and this one reads up to {}; run the newer "
        "version, or restore a backup from before the upgrade",
        connection.path(), version, kSchemaVersion)};
  }
  return version;
}

Start begin_start(DbConnection& connection) {
  leave_untouched_on_close(connection, true);
  const auto version = readable_version(connection);
  if (version == 0) {
    connection.execute(
        fmt::format("PRAGMA page_size = {}; PRAGMA auto_vacuum = INCREMENTAL", kFilePageBytes));
  }
  connection.execute(
      "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;"
      "PRAGMA temp_store = MEMORY; PRAGMA cell_size_check = ON; BEGIN IMMEDIATE");
  for (auto from = version; from < kSchemaVersion; ++from) {
    connection.execute(kMigrations.at(from));
    connection.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                   kApplicationId, from + 1));
  }
  const auto start = next_start(connection);
  connection.execute("COMMIT");
  leave_untouched_on_close(connection, false);
  return start;
}

void forget_identity(DbConnection& connection) {
  connection.execute("UPDATE store SET identity = 0");
}

void copy_start_count(DbConnection& from, DbConnection& copy) {
  const auto count = static_cast<std::int64_t>(last_start(from).count);
  Statement{copy, "UPDATE store SET starts = ?"}.run(count);
}

}  // namespace blaster::store
