#pragma once

#include <string>
#include <string_view>

#include "client/wire/error.hpp"

namespace blaster {

// Refuses a name that is too long or holds a NUL. `field` is what the request calls it.
Fault check_name(std::string_view field, std::string_view name);
// The same, and refuses an empty one.
Fault require_name(std::string_view field, std::string_view name);
// A domain is named in settings too, so it holds no control character or `*`.
Fault check_domain(std::string_view domain);

// Refuses a number that is given and lies outside the range.
Fault check_range(std::string_view field, std::optional<std::int64_t> value, std::int64_t least,
                  std::int64_t most);
// Milliseconds, up to a century: sums of such times cannot overflow.
Fault check_duration(std::string_view field, std::optional<std::int64_t> value, std::int64_t least);

// "the domain 'A'" or "the default domain", for messages.
std::string describe_domain(std::string_view domain);

}  // namespace blaster
