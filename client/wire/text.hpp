#pragma once

// Bytes as text.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace blaster {

bool is_utf8(std::string_view bytes);
// With U+FFFD for each byte that is no part of a character.
std::string as_utf8(std::string_view bytes);

// The length of the well-formed UTF-8 character that `bytes` starts with; 0 if there is none.
std::size_t utf8_length(std::string_view bytes);

// Safe for a terminal or a log line. Control characters, unless among `kept`, become escapes that
// JSON would read too, and bytes that are not UTF-8 become `\xNN`.
std::string printable(std::string_view text, std::string_view kept = {});

void append_base64(std::string& out, std::string_view bytes);

// Empty unless `text` is standard base64. The padding may be left out.
std::optional<std::string> from_base64(std::string_view text);

// The name that `typed` is most likely a slip for; empty if none is close.
std::string_view near_miss(std::string_view typed, const std::vector<std::string_view>& names);

}  // namespace blaster
