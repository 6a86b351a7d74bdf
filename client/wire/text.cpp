#include "client/wire/text.hpp"

#include <openssl/evp.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <utility>

namespace blaster {
namespace {

unsigned char* bytes_of(char* text) { return reinterpret_cast<unsigned char*>(text); }
const unsigned char* bytes_of(const char* text) {
  return reinterpret_cast<const unsigned char*>(text);
}

// Levenshtein's distance, without regard to case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    auto diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const auto replaced = diagonal + (lower(letter) == lower(b[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::size_t utf8_length(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const auto* byte = bytes_of(bytes.data());
  const auto lead = byte[0];
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (bytes.size() < length) return 0;
  // The second byte's range rules out overlong forms, surrogates and all above U+10FFFF.
  const int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte[1] < low || byte[1] > high) return 0;
  for (std::size_t i = 2; i < length; ++i) {
    if ((byte[i] & 0xc0) != 0x80) return 0;
  }
  return length;
}

bool is_utf8(std::string_view bytes) { return simdjson::validate_utf8(bytes); }

std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto length = utf8_length(bytes);
    text += length == 0 ? "\uFFFD" : bytes.substr(0, length);
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string printable(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    const auto length = utf8_length(text);
    const auto last = static_cast<unsigned char>(text[length == 2 ? 1 : 0]);
    const bool is_control =
        length == 1 ? last < 0x20 || last == 0x7f : length == 2 && text[0] == '\xc2' && last < 0xa0;
    if (length == 0 || (is_control && kept.find(text[0]) == std::string_view::npos)) {
      std::array<char, 8> escape{};
      std::snprintf(escape.data(), escape.size(), length == 0 ? "\\x%02x" : "\\u%04x", last);
      shown += last == '\n' ? "\\n" : escape.data();
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return shown;
}

void append_base64(std::string& out, std::string_view bytes) {
  const auto start = out.size();
  out.resize(start + (bytes.size() + 2) / 3 * 4 + 1);
  EVP_EncodeBlock(bytes_of(&out[start]), bytes_of(bytes.data()), static_cast<int>(bytes.size()));
  out.pop_back();  // OpenSSL's terminator.
}

std::optional<std::string> from_base64(std::string_view text) {
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  if (text.size() % 4 == 1 || text.find('=') != std::string_view::npos) return {};
  // OpenSSL decodes whole groups of four only.
  std::string groups{text};
  groups.resize((text.size() + 3) / 4 * 4, 'A');
  std::string bytes(groups.size() / 4 * 3, '\0');
  const auto size = EVP_DecodeBlock(bytes_of(bytes.data()), bytes_of(groups.data()),
                                    static_cast<int>(groups.size()));
  if (std::cmp_not_equal(size, bytes.size())) return {};  // Less, if it has passed over blanks.
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

std::string_view near_miss(std::string_view typed, const std::vector<std::string_view>& names) {
  std::string_view best;
  std::size_t to_beat = typed.size() < 4 ? 2 : 3;
  for (const auto name : names) {
    if (typed.size() >= name.size() + to_beat) continue;
    const auto distance = edit_distance(typed, name);
    if (distance >= to_beat) continue;
    best = name;
    to_beat = distance;
  }
  return best;
}

}  // namespace blaster
