#include "broker/store/damage.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "broker/store/schema.hpp"
#include "config/limits.hpp"

namespace blaster::store {
namespace {

// Reads through SQLite's own descriptor: closing any other would drop the process's locks on the
// file. `which` is the file control that gives the database, or its log.
std::optional<std::uint64_t> find_bytes(DbConnection& connection, int which,
                                        std::string_view bytes) {
  constexpr std::uint64_t kMostBytes = 32 * kMiB;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection.handle(), "main", which, &file);
  if (file == nullptr || file->pMethods == nullptr) return std::nullopt;
  // What is searched for lies within a page, and the blocks overlap by one.
  constexpr std::uint64_t kStep = 64 * kKiB;
  std::string block(kStep + kFilePageBytes, '\0');
  int code = SQLITE_OK;
  for (std::uint64_t start = 0; code == SQLITE_OK && start < kMostBytes; start += kStep) {
    code = file->pMethods->xRead(file, block.data(), static_cast<int>(block.size()),
                                 static_cast<sqlite3_int64>(start));
    if (const auto* found = memmem(block.data(), block.size(), bytes.data(), bytes.size())) {
      return start + (static_cast<const char*>(found) - block.data());
    }
  }
  return std::nullopt;
}

// SQLite's check names the page at fault as "Page 7: ..." or "On tree page 7 cell 2: ...".
std::optional<std::uint64_t> find_broken_page(DbConnection& connection) {
  constexpr int kMostSteps = 100'000;
  const auto give_up = [](void* /*nothing*/) { return 1; };
  sqlite3_progress_handler(connection.handle(), kMostSteps, give_up, nullptr);
  std::string verdict;
  try {
    Statement check{connection, "PRAGMA quick_check(1)"};
    if (auto rows = check.query(); rows.next()) verdict = rows.bytes(0);
  } catch (const SqliteError& error) {
    verdict = error.what();
  }
  sqlite3_progress_handler(connection.handle(), 0, nullptr, nullptr);

  constexpr std::string_view kBeforeNumber = "age ";
  const auto word = verdict.find(kBeforeNumber);
  if (word == std::string::npos) return std::nullopt;
  const auto page = std::strtoull(&verdict[word + kBeforeNumber.size()], nullptr, 10);
  if (page == 0) return std::nullopt;
  return (page - 1) * connection.number("PRAGMA page_size");
}

}  // namespace

std::string damage_report(const std::string& file, std::optional<std::uint64_t> offset,
                          std::string_view finding) {
  return fmt::format(
      "{} is damaged{}: {}; the file is kept for inspection: stop the node, move the store's "
      "directory aside and restore a backup (requirements/storage.md)",
      file, offset ? fmt::format(" at offset {}", *offset) : "", finding);
}

std::string bad_record_report(DbConnection& connection, std::string_view key,
                              std::string_view value, bool locate) {
  constexpr std::size_t kBytesInFirstPage = 400;  // Of a row that overflows, at the least.
  auto row = std::string{key}.append(value.substr(0, kBytesInFirstPage));
  row.resize(std::min(row.size(), kBytesInFirstPage));
  const auto finding = fmt::format("the record {} fails its checksum", printable_key(key));
  for (const int which : {SQLITE_FCNTL_FILE_POINTER, SQLITE_FCNTL_JOURNAL_POINTER}) {
    const auto offset = locate ? find_bytes(connection, which, row) : std::nullopt;
    const auto* suffix = which == SQLITE_FCNTL_FILE_POINTER ? "" : "-wal";
    if (offset) return damage_report(connection.path() + suffix, offset, finding);
  }
  return damage_report(connection.path(), std::nullopt, finding);
}

std::string bad_structure_report(DbConnection& connection, std::string_view finding) {
  return damage_report(connection.path(), find_broken_page(connection), finding);
}

std::string printable_key(std::string_view key) {
  std::string text;
  for (const unsigned char byte : key.substr(0, 100)) {
    const bool plain = byte >= ' ' && byte <= '~';
    text += plain ? fmt::format("{:c}", byte) : fmt::format("\\x{:02x}", byte);
  }
  return '"' + text + '"';
}

}  // namespace blaster::store
