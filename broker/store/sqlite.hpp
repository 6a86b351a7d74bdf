#pragma once

// Ownership and errors for SQLite's C interface. A connection belongs to one thread at a time.

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace blaster::store {

class SqliteError : public std::runtime_error {
 public:
  // `system_error` is errno as the failed call left it.
  SqliteError(int code, int system_error, const std::string& text);

  // Nothing was harmed, and the same write can succeed once there is room.
  bool out_of_space() const { return out_of_space_; }
  bool corrupt() const { return corrupt_; }

 private:
  bool out_of_space_;
  bool corrupt_;
};

class DbConnection {
 public:
  // The file must exist.
  explicit DbConnection(std::string path);

  void execute(const std::string& sql);
  std::int64_t number(const std::string& sql);  // The first column of the first row.

  // Throws unless `code` is SQLITE_OK.
  void check(int code) const;
  sqlite3* handle() const { return handle_.get(); }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> handle_{nullptr, sqlite3_close};
};

// One execution of a statement. Bound and returned bytes are borrowed, not copied.
class Rows {
 public:
  template <class... Values>
  Rows(const DbConnection& connection, sqlite3_stmt* statement, const Values&... values)
      : connection_{connection}, statement_{statement} {
    [[maybe_unused]] int place = 0;
    (bind(++place, values), ...);
  }
  ~Rows() { sqlite3_reset(statement_); }
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;

  bool next();
  bool is_number(int column) const;
  std::int64_t number(int column) const { return sqlite3_column_int64(statement_, column); }
  std::string_view bytes(int column) const;

 private:
  void bind(int place, std::int64_t number);
  void bind(int place, std::string_view bytes);

  const DbConnection& connection_;
  sqlite3_stmt* statement_;
};

class Statement {
 public:
  Statement(DbConnection& connection, const std::string& sql);

  template <class... Values>
  Rows query(const Values&... values) {
    return Rows{connection_, handle_.get(), values...};
  }

  // Returns how many rows changed.
  template <class... Values>
  int run(const Values&... values) {
    query(values...).next();
    return sqlite3_changes(connection_.handle());
  }

  std::int64_t number();  // The first column of the first row.
  bool in_use() const { return sqlite3_stmt_busy(handle_.get()) != 0; }

 private:
  const DbConnection& connection_;
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> handle_{nullptr, sqlite3_finalize};
};

}  // namespace blaster::store
