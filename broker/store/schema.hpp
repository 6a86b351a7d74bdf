#pragma once

// The store's tables.
//
//   records(key, value, sum)   Every record, in key order. `sum` is the checksum of key and value.
//   large(key, value)          Values too long for a page of `records`, where each comparison of
//                              keys would read them whole. Their `records.value` is their checksum.
//   store(identity, starts, sum)   One row. A backup has identity 0, and draws one when opened.

#include <cstdint>
#include <string_view>

#include "broker/store/sqlite.hpp"

namespace blaster::store {

// Of a new store; one of format 1 keeps its 4 KiB. SQLite makes several system calls for each page,
// so larger ones speed up large commits, and slow down small ones.
constexpr std::uint64_t kFilePageBytes = 16384;

std::int64_t checksum(std::string_view key, std::string_view value);
std::int64_t checksum(std::string_view key, std::int64_t value);

// A row's `sum`: the checksum and, above its 32 bits, 16 for the key alone. Format 1 has not those.
std::int64_t with_key_sum(std::string_view key, std::int64_t checksum);
// For a row of `records`, with its three columns.
bool is_sound(const Rows& record);

// 0 for an empty file. Throws if it is not a store that this version can read.
std::int64_t readable_version(DbConnection& connection);

struct Start {
  std::uint64_t identity = 0;
  std::uint64_t count = 0;
};

// Sets up the writing connection, creates or migrates the tables, and counts this start. Throws,
// having changed nothing, if the file is not a store that this version can read.
Start begin_start(DbConnection& connection);

void forget_identity(DbConnection& connection);
// The outbox numbers its writes by that count, so a copy must go on from it. It has no identity.
void copy_start_count(DbConnection& from, DbConnection& copy);

}  // namespace blaster::store
