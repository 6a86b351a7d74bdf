#pragma once

#include <stop_token>
#include <string>

#include "client/wire/error.hpp"

namespace blaster::store {

// Checks every record of a database in use, and copies one moment's state of it, without its
// identity, into an empty file. On failure that file is removed.
Result<std::string> write_backup(const std::string& database, const std::string& copy,
                                 std::stop_token stop);

}  // namespace blaster::store
