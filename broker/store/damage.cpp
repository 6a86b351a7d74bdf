#include "broker/store/damage.hpp"

#include <fmt/core.h>

#include <chrono>
#include <cstdlib>
#include <fstream>

#include "broker/store/schema.hpp"
#include "config/limits.hpp"

namespace blaster::store {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

Deadline search_deadline() { return std::chrono::steady_clock::now() + std::chrono::seconds{2}; }

bool passed(const Deadline& deadline) { return std::chrono::steady_clock::now() > deadline; }

// What is searched for lies within a page, and the blocks overlap by one.
std::optional<std::uint64_t> find_bytes(const std::string& path, std::string_view bytes) {
  const auto deadline = search_deadline();
  std::ifstream file{path, std::ios::binary};
  std::string block(kMiB + kFilePageBytes, '\0');
  for (std::streamoff start = 0; file.seekg(start) && !passed(deadline); start += kMiB) {
    file.read(block.data(), std::ssize(block));
    const auto found = std::string_view(block.data(), file.gcount()).find(bytes);
    if (found != std::string_view::npos) return start + found;
  }
  return std::nullopt;
}

// SQLite's check names the page at fault as "Page 7: ..." or "On tree page 7 cell 2: ...".
std::optional<std::uint64_t> find_broken_page(DbConnection& connection) {
  auto deadline = search_deadline();
  const auto give_up = [](void* at) -> int { return passed(*static_cast<Deadline*>(at)); };
  sqlite3_progress_handler(connection.handle(), 1000, give_up, &deadline);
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

std::string bad_record_report(const std::string& database, std::string_view key,
                              std::string_view value) {
  constexpr std::size_t kBytesInFirstPage = 400;  // Of a row that overflows, at the least.
  const auto row = std::string{key}.append(value.substr(0, kBytesInFirstPage));
  const auto finding = fmt::format("the record {} fails its checksum", printable_key(key));
  for (const auto& file : {database, database + "-wal"}) {
    const auto offset = find_bytes(file, std::string_view{row}.substr(0, kBytesInFirstPage));
    if (offset) return damage_report(file, offset, finding);
  }
  return damage_report(database, std::nullopt, finding);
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
