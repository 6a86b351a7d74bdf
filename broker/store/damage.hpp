#pragma once

// Finding and describing damage. A report holds up the core, so its search gives up on a large
// file.

#include <cstdint>
#include <functional>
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

// For a file whose structure SQLite found broken. It also leaves a note for the next start.
std::string bad_structure_report(DbConnection& connection, std::string_view finding);
std::string broken_page_note(const std::string& database);  // The path of that file.

// The first key of each page that looks like a leaf, in use or not. These are only hints.
void for_each_leaf_key(DbConnection& connection,
                       const std::function<void(std::string_view)>& visit);

// A key as text that is safe in a log line.
std::string printable_key(std::string_view key);

}  // namespace blaster::store
