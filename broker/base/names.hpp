#pragma once

#include <string>
#include <string_view>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"
#include "config/limits.hpp"

namespace blaster {

// Every message passes several of these checks, so only the wording is out of line.
Error bad_name(std::string_view field, std::string_view name);
Error out_of_range(std::string_view field, std::int64_t value, std::int64_t least,
                   std::int64_t most);

// Refuses a name that is too long or holds a NUL. `field` is what the request calls it.
inline Fault check_name(std::string_view field, std::string_view name) {
  if (name.size() <= kMaxNameBytes && name.find('\0') == std::string_view::npos) return {};
  return bad_name(field, name);
}
// The same, and refuses an empty one.
inline Fault require_name(std::string_view field, std::string_view name) {
  return name.empty() ? bad_name(field, name) : check_name(field, name);
}
// A domain is named in settings too, so it holds no control character or `*`.
Fault check_domain(std::string_view domain);

// Refuses a number that is given and lies outside the range.
inline Fault check_range(std::string_view field, const std::optional<std::int64_t>& value,
                         std::int64_t least, std::int64_t most) {
  if (!value || (*value >= least && *value <= most)) return {};
  return out_of_range(field, *value, least, most);
}
// Milliseconds, up to a century: sums of such times cannot overflow.
inline Fault check_duration(std::string_view field, const std::optional<std::int64_t>& value,
                            std::int64_t least) {
  constexpr std::int64_t kCentury = 100LL * 365 * 24 * 60 * 60 * 1000;
  return check_range(field, value, least, kCentury);
}

// Takes all up to the separator, or the end, off the front.
inline std::string_view take_until(std::string_view& rest, char separator) {
  const auto part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

inline bool skip_prefix(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

// "the domain 'A'" or "the default domain", for messages.
std::string describe_domain(std::string_view domain);
std::string join_names(const Names& names, std::string_view separator = ", ");

}  // namespace blaster
