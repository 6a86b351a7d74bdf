#pragma once

#include <string>

namespace blaster::store {

// SQLite takes the first bad frame of its write-ahead log for a torn tail, and drops all that
// follows in silence. This tells the two apart, before SQLite sees the log: it throws Damaged if a
// bad frame had been synced. It also throws if the log cannot belong to the database beside it.
void check_wal(const std::string& database);

}  // namespace blaster::store
