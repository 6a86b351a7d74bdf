#pragma once

#include <deque>
#include <map>
#include <string>

#include "broker/base/disk.hpp"
#include "broker/store/sqlite.hpp"

namespace blaster::store {

// Reads checked records over a connection of its own.
//
// A damaged key can send a search astray or end a scan early, but only at that key. So the keys
// on either side of what is asked for are checked too, and none goes missing in silence.
class DbReader {
 public:
  explicit DbReader(const std::string& database);

  // Visits the records from `from` up to, but without, `to`, or to the end. The visitor may scan
  // too. Throws Damaged, or SqliteError for an I/O error.
  void scan(std::string_view from, std::optional<std::string_view> to, const Visitor& visit);

  DbConnection& connection() { return connection_; }

 private:
  void walk(std::string_view from, std::optional<std::string_view> to, const Visitor& visit);
  void check_before(std::string_view key);
  void check_neighbour(const Rows& row);
  std::string_view checked_key(const Rows& row);
  bool visit_large(std::string_view key, std::int64_t sum, const Visitor& visit);
  Statement& idle(std::deque<Statement>& copies, const char* sql);
  [[noreturn]] void report(std::string_view key, std::string_view value);

  DbConnection connection_;
  // A copy of each statement for every level to which scans nest.
  std::deque<Statement> onwards_;
  std::deque<Statement> before_;
  std::deque<Statement> large_;
  // Finding the place of damage is slow, so it is done once.
  std::map<std::string, std::string> bad_records_;
  std::string bad_structure_;
};

}  // namespace blaster::store
