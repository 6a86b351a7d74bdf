#include "broker/store/backup.hpp"

#include <filesystem>

#include "broker/store/db_reader.hpp"
#include "broker/store/schema.hpp"

namespace blaster::store {
namespace {

void copy_checked(const std::string& database, const std::string& copy, std::stop_token& stop) {
  DbReader reader{database};
  const auto stopped = [](void* token) -> int {
    return static_cast<std::stop_token*>(token)->stop_requested();
  };
  sqlite3_progress_handler(reader.connection().handle(), 1000, stopped, &stop);
  reader.scan("", std::nullopt, [](auto /*key*/, auto /*value*/) { return true; });
  reader.connection().execute("PRAGMA synchronous = OFF");  // The copy is only passing through.
  Statement{reader.connection(), "VACUUM INTO CAST(? AS TEXT)"}.run(copy);

  DbConnection written{copy};
  written.execute("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF");
  forget_identity(written);
}

}  // namespace

Result<std::string> write_backup(const std::string& database, const std::string& copy,
                                 std::stop_token stop) {
  try {
    copy_checked(database, copy, stop);
    return copy;
  } catch (const std::exception& error) {
    std::error_code ignored;
    std::filesystem::remove(copy, ignored);
    return Error{Code::unavailable, std::string{"the backup failed: "} + error.what()};
  }
}

}  // namespace blaster::store
