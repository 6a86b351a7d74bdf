#pragma once

// Bytes as text.

#include <optional>
#include <string>
#include <string_view>

namespace blaster {

bool is_utf8(std::string_view bytes);

// The length of the well-formed UTF-8 character that `bytes` starts with; 0 if there is none.
std::size_t utf8_length(std::string_view bytes);

void append_base64(std::string& out, std::string_view bytes);

// Empty unless `text` is standard base64. The padding may be left out.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace blaster
