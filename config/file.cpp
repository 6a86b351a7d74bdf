#include "config/file.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "client/wire/text.hpp"
#include "config/limits.hpp"
#include "config/text.hpp"

namespace blaster {

Result<std::string> read_settings_file(const std::string& path) {
  constexpr std::size_t kMaxFileBytes = 16 * kMiB;
  std::ifstream file{path, std::ios::binary};
  std::string bytes;
  std::array<char, 16 * kKiB> block{};
  while (file && bytes.size() <= kMaxFileBytes) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (bytes.size() > kMaxFileBytes) {
    return Error{Code::too_large, path + " is larger than 16 MiB; is it the right file?"};
  }
  if (!file.eof()) {
    return Error{Code::not_found, fmt::format("cannot read {}: {}; check its path and permissions",
                                              path, std::generic_category().message(errno))};
  }
  return bytes;
}

Result<std::vector<std::string_view>> trimmed_lines(std::string_view text,
                                                    const std::string& source) {
  if (text.find('\0') != std::string_view::npos) {
    return Error{Code::bad_request,
                 source + ": the file has NUL bytes, as UTF-16 does; save it as UTF-8"};
  }
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    // Also on later lines, where files were joined.
    if (text.starts_with(text::kByteOrderMark)) text.remove_prefix(text::kByteOrderMark.size());
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(text::trim(text.substr(0, end)));
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  }
  return lines;
}

Fault check_utf8_line(std::string_view line, const std::string& source, std::size_t number) {
  if (is_utf8(line)) return std::nullopt;
  return Error{
      Code::bad_request,
      fmt::format("{}:{}: this line is not UTF-8, but perhaps Latin-1; save the file as UTF-8",
                  source, number)};
}

}  // namespace blaster
