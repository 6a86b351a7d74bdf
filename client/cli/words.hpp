#pragma once

// From words on the command line to values. All throw client::Failure.

#include "client/cli/command.hpp"

namespace blaster::cli {

std::int64_t whole_number(const std::string& word);
std::int64_t positive_number(const std::string& word);
client::Millis duration(const std::string& word);
std::int64_t wall_time(const std::string& word);  // In milliseconds since 1970.
Scalar scalar(const std::string& word);           // A number if JSON would read it as one.

std::string from_environment(const char* name);  // Empty if it is not set.
std::string first_line_of(const std::string& path);

// Sets a field of the request, named as in JSON, according to its type. A flag turns it on.
Setter field(std::string_view name);

// The option that stands for a field of `op`'s request.
Option field_option(Op op, std::string_view name);

}  // namespace blaster::cli
