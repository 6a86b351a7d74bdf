#pragma once

// Finding and describing damage. The searches hold up the core, so they give up on a large file.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "broker/store/sqlite.hpp"

namespace blaster::store {

std::string damage_report(const std::string& file, std::optional<std::uint64_t> offset,
                          std::string_view finding);

// For a record that failed its checksum. `value` is as it was read.
std::string bad_record_report(DbConnection& connection, std::string_view key,
                              std::string_view value, bool locate);

// For a file whose structure SQLite found broken.
std::string bad_structure_report(DbConnection& connection, std::string_view finding);

// A key as text that is safe in a log line.
std::string printable_key(std::string_view key);

}  // namespace blaster::store
