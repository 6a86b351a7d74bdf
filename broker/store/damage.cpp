#include "broker/store/damage.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "broker/store/schema.hpp"
#include "config/limits.hpp"

namespace blaster::store {
namespace {

// Reads through SQLite's own descriptor: closing any other would drop the process's locks on the
// file. `which` is the file control that gives the database, or its log.
bool read_file(DbConnection& connection, int which, std::uint64_t offset, std::string& block) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection.handle(), "main", which, &file);
  return file != nullptr && file->pMethods != nullptr &&
         file->pMethods->xRead(file, block.data(), static_cast<int>(block.size()),
                               static_cast<sqlite3_int64>(offset)) == SQLITE_OK;
}

std::optional<std::uint64_t> find_bytes(DbConnection& connection, int which,
                                        std::string_view bytes) {
  constexpr std::uint64_t kMostBytes = 32 * kMiB;
  // What is searched for lies within a page, and the blocks overlap by one.
  constexpr std::uint64_t kStep = 64 * kKiB;
  std::string block(kStep + kFilePageBytes, '\0');
  bool more = true;
  for (std::uint64_t start = 0; more && start < kMostBytes; start += kStep) {
    more = read_file(connection, which, start, block);  // The last block is filled with zeros.
    if (const auto* found = memmem(block.data(), block.size(), bytes.data(), bytes.size())) {
      return start + (static_cast<const char*>(found) - block.data());
    }
  }
  return std::nullopt;
}

// The layout is that of sqlite.org/fileformat2.html, sections 1.6 and 2.1. The page may hold
// anything.
std::optional<std::string_view> first_key_of_leaf(std::string_view page) {
  constexpr char kIndexLeaf = 0x0a;
  constexpr std::size_t kFirstCellAt = 8;
  constexpr std::size_t kEmptyBlobType = 12;
  if (page[0] != kIndexLeaf) return std::nullopt;
  const auto byte = [&](std::size_t at) -> std::size_t {
    return at < page.size() ? static_cast<unsigned char>(page[at]) : 0;
  };
  auto at = byte(kFirstCellAt) << 8 | byte(kFirstCellAt + 1);
  const auto varint = [&] {
    std::size_t number = 0;
    do {
      number = number << 7 | (byte(at) & 0x7f);
    } while (byte(at++) > 0x7f);
    return number;
  };
  varint();  // The row's size.
  const auto row = at;
  const auto key = row + varint();
  const auto type = varint();
  if (key >= page.size() || type < kEmptyBlobType) return std::nullopt;
  return page.substr(key, (type - kEmptyBlobType) / 2);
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

std::string describe_damage(const std::string& file, std::optional<std::uint64_t> offset,
                            std::string_view finding) {
  return fmt::format("{} is damaged{}: {}", file,
                     offset ? fmt::format(" at offset {}", *offset) : "", finding);
}

}  // namespace

std::string damage_report(const std::string& file, std::optional<std::uint64_t> offset,
                          std::string_view finding) {
  return describe_damage(file, offset, finding) +
         "; the file is kept for inspection: stop the node, move the store's directory aside and "
         "restore a backup (requirements/storage.md)";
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
  auto report = describe_damage(connection.path(), find_broken_page(connection), finding);
  std::ofstream{broken_page_note(connection.path())} << report << '\n';
  return report + "; at its next start the node copies all that can be read to a new file";
}

std::string broken_page_note(const std::string& database) { return database + ".broken"; }

void for_each_leaf_key(DbConnection& connection,
                       const std::function<void(std::string_view)>& visit) {
  std::string page(connection.number("PRAGMA page_size"), '\0');
  const auto size = std::filesystem::file_size(connection.path());
  for (std::uint64_t offset = 0; offset < size; offset += page.size()) {
    if (!read_file(connection, SQLITE_FCNTL_FILE_POINTER, offset, page)) continue;
    if (const auto key = first_key_of_leaf(page)) visit(*key);
  }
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
