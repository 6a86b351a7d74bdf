#include <algorithm>

#include "client/wire/reading/json_request.hpp"

namespace blaster::reading {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

// Where the string that opens at `at` ends. One that is never closed ends with its line, if an
// object starts the next.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  for (++at; at < text.size(); ++at) {
    if (text[at] == '"') return at + 1;
    if (text.substr(at).starts_with("\n{")) return at;
    if (text[at] == '\\') ++at;
  }
  return text.size();
}

// The id in `: 7, ...`, which is what follows the key.
std::string_view id_after_key(std::string_view text) {
  const auto colon = text.find_first_not_of(kBlanks);
  if (colon == std::string_view::npos || text[colon] != ':') return {};
  const auto start = text.find_first_not_of(kBlanks, colon + 1);
  if (start == std::string_view::npos) return {};
  text = text.substr(start, kMaxIdBytes + 1);
  const auto id =
      text.substr(0, text[0] == '"' ? end_of_string(text, 0) : text.find_first_of(",} \t\r\n"));
  return is_id(id) ? id : std::string_view{};
}

}  // namespace

// Counts brackets without recursion, so any depth is fine. Valid JSON is never cut: an object
// starts a new request only where no value could stand.
Remains resync(std::string_view text) {
  Remains remains;
  std::size_t depth = 0;
  bool id_seen = false;
  char last = 0;
  auto& at = remains.length;
  while (at < text.size()) {
    const char c = text[at];
    if (c == '"') {
      const auto start = std::exchange(at, end_of_string(text, at));
      const bool is_key = depth == 1 && text[0] == '{' && last != ':';
      if (is_key && !id_seen && text.substr(start, at - start) == R"("id")") {
        id_seen = true;
        remains.id = id_after_key(text.substr(at));
      }
      last = c;
      continue;
    }
    const bool value_due = depth > 0 && (last == ':' || last == ',' || last == '[');
    if (c == '{' && at > 0 && !value_due && (depth == 0 || text[at - 1] == '\n')) break;
    ++at;
    if (c == '{' || c == '[') ++depth;
    if ((c == '}' || c == ']') && depth > 0 && --depth == 0) break;
    if (kBlanks.find(c) == std::string_view::npos) last = c;
  }
  return remains;
}

}  // namespace blaster::reading
