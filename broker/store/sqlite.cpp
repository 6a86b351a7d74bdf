#include "broker/store/sqlite.hpp"

#include <cerrno>
#include <system_error>

namespace blaster::store {
namespace {

constexpr int kPrimaryCode = 0xff;

std::string with_cause(int code, int system_error, const std::string& text) {
  const auto primary = code & kPrimaryCode;
  if (primary != SQLITE_IOERR && primary != SQLITE_CANTOPEN) return text;
  return text + " (" + std::generic_category().message(system_error) + ")";
}

// A failed sync never counts: the kernel may have dropped the pages that it could not write.
bool means_out_of_space(int code, int system_error) {
  if (code == SQLITE_FULL) return true;
  return (code == SQLITE_IOERR_WRITE || code == SQLITE_IOERR_TRUNCATE) &&
         (system_error == ENOSPC || system_error == EDQUOT || system_error == EFBIG);
}

}  // namespace

SqliteError::SqliteError(int code, int system_error, const std::string& text)
    : std::runtime_error{with_cause(code, system_error, text)},
      out_of_space_{means_out_of_space(code, system_error)},
      corrupt_{(code & kPrimaryCode) == SQLITE_CORRUPT || code == SQLITE_NOTADB} {}

DbConnection::DbConnection(std::string path) : path_{std::move(path)} {
  // Memory statistics would put a global lock around every allocation.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* opened = nullptr;
  // "unix-excl" keeps the log's index and its locks in this process: a read makes no system call
  // for locking, and there is no shared-memory file to fault on when the disk is full.
  const auto code = sqlite3_open_v2(
      path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE,
      "unix-excl");
  handle_.reset(opened);
  check(code);
}

void DbConnection::execute(const std::string& sql) {
  check(sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t DbConnection::number(const std::string& sql) { return Statement{*this, sql}.number(); }

void DbConnection::check(int code) const {
  if (code == SQLITE_OK) return;
  const auto system_error = errno;
  throw SqliteError{code, system_error, sqlite3_errmsg(handle())};
}

bool Rows::next() {
  const auto code = sqlite3_step(statement_);
  if (code == SQLITE_ROW) return true;
  if (code != SQLITE_DONE) connection_.check(code);
  return false;
}

bool Rows::is_number(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_INTEGER;
}

std::string_view Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Rows::bind(int place, std::int64_t number) {
  connection_.check(sqlite3_bind_int64(statement_, place, number));
}

void Rows::bind(int place, std::string_view bytes) {
  const auto* data = bytes.empty() ? "" : bytes.data();  // A null pointer would bind NULL.
  connection_.check(sqlite3_bind_blob64(statement_, place, data, bytes.size(), SQLITE_STATIC));
}

Statement::Statement(DbConnection& connection, const std::string& sql) : connection_{connection} {
  sqlite3_stmt* prepared = nullptr;
  connection.check(sqlite3_prepare_v2(connection.handle(), sql.c_str(), -1, &prepared, nullptr));
  handle_.reset(prepared);
}

std::int64_t Statement::number() {
  auto rows = query();
  rows.next();
  return rows.number(0);
}

}  // namespace blaster::store
