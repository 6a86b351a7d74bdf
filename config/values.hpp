#pragma once

// The forms that settings' values take. An error here says what was expected; the caller adds the
// place.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"

namespace blaster {

enum class Unit { count, bytes, millis };

Result<std::uint64_t> parse_quantity(std::string_view value, Unit unit);
std::string format_quantity(std::uint64_t quantity, Unit unit);

Result<bool> parse_boolean(std::string_view value);

// Comma-separated.
Names parse_list(std::string_view value);

// Refuses what is empty, too long or has a control character. `what` is, say, "a domain".
Fault check_label(std::string_view name, std::string_view what);
Fault check_node_id(std::string_view id);

// [SCHEME://][HOST][:PORT][/PATH]
struct Url {
  std::string scheme;       // In lower case.
  std::string host;         // 127.0.0.1 if left out; IPv6 without its brackets.
  std::optional<int> port;  // Up to 65535, and perhaps negative.
  std::string path;         // With its first slash.
};
Result<Url> parse_url(std::string_view value);

}  // namespace blaster
