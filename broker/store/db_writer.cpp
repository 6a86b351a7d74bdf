#include "broker/store/db_writer.hpp"

#include "broker/store/damage.hpp"

namespace blaster::store {
namespace {

// A row of `records` overflows a page of 4 KiB past 1,002 bytes, of which SQLite and the checksum
// take 12.
constexpr std::size_t kInlineBytes = 990;

Start started(DbConnection& connection) {
  try {
    return begin_start(connection);
  } catch (const SqliteError& error) {
    if (!error.corrupt()) throw;
    throw Damaged{bad_structure_report(connection, error.what())};
  }
}

}  // namespace

DbWriter::DbWriter(const std::string& database, ReadGate& gate)
    : connection_{database}, gate_{gate}, start_{started(connection_)} {
  // Only a checkpoint ever waits, for a reader; commits are held up meanwhile.
  connection_.execute(
      "PRAGMA busy_timeout = 10; PRAGMA cache_size = -16384;"
      "PRAGMA journal_size_limit = 16777216");
  // This replaces SQLite's own checkpoints, which run before a commit returns.
  const auto count_log = [](void* writer, sqlite3* /*handle*/, const char* /*name*/, int pages) {
    auto& self = *static_cast<DbWriter*>(writer);
    if (pages <= self.log_pages_) self.tried_pages_ = 0;
    self.log_pages_ = pages;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(connection_.handle(), count_log, this);
}

void DbWriter::write(const std::vector<std::shared_ptr<const WriteBatch>>& batches) {
  try {
    begin_.run();
    for (const auto& batch : batches) apply(*batch);
    commit_.run();
  } catch (const SqliteError&) {
    if (sqlite3_get_autocommit(connection_.handle()) == 0) connection_.execute("ROLLBACK");
    throw;
  }
}

void DbWriter::apply(const WriteBatch& batch) {
  for (const auto& range : batch.cleared()) {
    clear_.run(range.from, range.to);
    clear_large_.run(range.from, range.to);
  }
  for (const auto& [key, value] : batch.records()) {
    if (value) {
      put(key, *value);
    } else if (erase_.run(key) > 0) {
      erase_large_.run(key);
    }
  }
}

void DbWriter::put(std::string_view key, std::string_view value) {
  if (key.size() + value.size() > kInlineBytes) {
    put_row(key, checksum(key, value));
    put_large_.run(key, value);
  } else if (!put_row(key, value)) {
    erase_large_.run(key);
  }
}

// Returns whether the key is new. Most are, and cost one statement.
template <class Value>
bool DbWriter::put_row(std::string_view key, Value value) {
  const auto sum = with_key_sum(key, checksum(key, value));
  if (insert_.run(key, value, sum) > 0) return true;
  update_.run(key, value, sum);
  return false;
}

void DbWriter::checkpoint(int mode) {
  const auto closed = gate_.close();
  tried_pages_ = log_pages_;
  const auto code = sqlite3_wal_checkpoint_v2(connection_.handle(), "main", mode, nullptr, nullptr);
  if (code == SQLITE_BUSY) return;
  connection_.check(code);
  tried_pages_ = log_pages_ = 0;
}

void DbWriter::shrink() { connection_.execute("PRAGMA incremental_vacuum(128)"); }

Usage DbWriter::usage() {
  const auto free_pages = free_pages_.number();
  return {(pages_.number() - free_pages) * page_bytes_, free_pages * page_bytes_};
}

}  // namespace blaster::store
