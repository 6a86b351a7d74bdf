#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"

namespace blaster {

// The bytes of a settings file, which may have up to 16 MiB.
Result<std::string> read_settings_file(const std::string& path);

// The lines of a UTF-8 text, without byte order mark, line ends, or blanks at either end.
Result<std::vector<std::string_view>> trimmed_lines(std::string_view text,
                                                    const std::string& source);

// Refuses a line that is not UTF-8. Comments need not be asked about.
Fault check_utf8_line(std::string_view line, const std::string& source, std::size_t number);

}  // namespace blaster
