#include "client/wire/json_string.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <optional>

#include "client/wire/text.hpp"

namespace blaster::json {
namespace {

// An escape's letter, and below it the character that it stands for.
constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapedCharacters = "\"\\/\b\f\n\r\t";

constexpr std::array<char, 128> translation(std::string_view from, std::string_view to) {
  std::array<char, 128> table{};
  for (std::size_t i = 0; i < from.size(); ++i) table[from[i]] = to[i];
  return table;
}
constexpr auto kCharacterOf = translation(kEscapeLetters, kEscapedCharacters);
constexpr auto kLetterOf = translation("\"\\\n\r\t", "\"\\nrt");

constexpr std::size_t kStep = 64;

// The bytes from `at` on, which is inside the text. Those past its end are of no class.
template <std::size_t kBytes>
[[gnu::always_inline]] inline ByteClasses classify(std::string_view text, std::size_t at) {
  if (at + kBytes <= text.size()) return classify_whole<kBytes>(text.data() + at);
  if (text.size() >= kBytes) {
    const auto last = classify_whole<kBytes>(text.data() + text.size() - kBytes);
    const auto seen = at + kBytes - text.size();
    return {last.quotes >> seen, last.backslashes >> seen, last.unusual >> seen};
  }
  std::array<char, kBytes> padded{};
  padded.fill(' ');
  text.copy(padded.data(), kBytes, at);
  return classify_whole<kBytes>(padded.data());
}

// The bytes that end a run of an odd number of backslashes. Adding a run's first bit to the run
// carries past its end, and whether the run was odd shows in where it began and ended. `carry` says
// that the first byte is escaped, and is then set for the next step.
Bits escaped_bytes(Bits backslashes, Bits& carry) {
  constexpr Bits kEven = 0x5555'5555'5555'5555;
  backslashes &= ~carry;
  const auto starts = backslashes & ~(backslashes << 1);
  const auto after_even_starts = (backslashes + (starts & kEven)) & ~backslashes;
  const auto sum = backslashes + (starts & ~kEven);
  const auto escaped = (after_even_starts & ~kEven) | (sum & ~backslashes & kEven) | carry;
  carry = sum < backslashes ? 1 : 0;
  return escaped;
}

std::optional<char32_t> take_code_unit(std::string_view& text) {
  constexpr std::size_t kLength = 6;
  if (text.size() < kLength || !text.starts_with("\\u")) return std::nullopt;
  std::uint16_t unit = 0;
  const auto* end = text.data() + kLength;
  if (std::from_chars(text.data() + 2, end, unit, 16).ptr != end) return std::nullopt;
  text.remove_prefix(kLength);
  return unit;
}

// Takes `\uXXXX`, or two that are a surrogate pair.
std::optional<char32_t> take_code_point(std::string_view& text) {
  const auto high = take_code_unit(text);
  if (!high || *high < 0xd800 || *high > 0xdfff) return high;
  const auto low = take_code_unit(text).value_or(0);
  if (*high > 0xdbff || low < 0xdc00 || low > 0xdfff) return std::nullopt;
  return 0x10000 + ((*high - 0xd800) << 10) + (low - 0xdc00);
}

char* put_utf8(char* at, char32_t code) {
  constexpr std::array<char32_t, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  auto more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  *at++ = static_cast<char>(kLeads[more] | code >> 6 * more);
  while (more-- > 0) *at++ = static_cast<char>(0x80 | (code >> 6 * more & 0x3f));
  return at;
}

// The length of the valid escape, or character beyond ASCII, that `text` starts with; else 0.
std::size_t sequence_length(std::string_view text) {
  if (text[0] != '\\') return static_cast<unsigned char>(text[0]) < ' ' ? 0 : utf8_length(text);
  const auto letter = static_cast<unsigned char>(text.size() > 1 ? text[1] : 0);
  if (letter < kCharacterOf.size() && kCharacterOf[letter] != 0) return 2;
  auto rest = text;
  return take_code_point(rest) ? text.size() - rest.size() : 0;
}

// Copies up to the first byte that `stops_at` marks, or the end. It may write a vector too far.
char* copy_until(char* at, std::string_view& text, auto stops_at) {
  while (text.size() >= kVector) {
    std::memcpy(at, text.data(), kVector);
    const auto size =
        std::countr_zero(stops_at(classify_whole<kVector>(text.data())) | 1 << kVector);
    at += size;
    text.remove_prefix(size);
    if (size < static_cast<int>(kVector)) return at;
  }
  const auto size = std::countr_zero(stops_at(classify<kVector>(text, 0)) | 1 << text.size());
  at = put_text(at, text.substr(0, size));
  text.remove_prefix(size);
  return at;
}

char* put_escape(char* at, char character) {
  *at++ = '\\';
  if (const auto letter = kLetterOf[character]) return put_text(at, {&letter, 1});
  constexpr std::string_view kHex = "0123456789abcdef";
  const std::array code{'u', '0', '0', kHex[character >> 4], kHex[character & 15]};
  return put_text(at, {code.data(), code.size()});
}

}  // namespace

// Escaped quotes and backslashes, which JSON inside JSON is full of, cost nothing here. Only other
// escapes and characters beyond ASCII are looked at one by one.
BodyEnd scan_body(std::string_view text) {
  Bits carry = 0;
  Bits any_escapes = 0;
  std::size_t checked = 0;
  for (std::size_t at = 0; at < text.size(); at += kStep) {
    const auto classes = classify<kStep>(text, at);
    const auto escaped = escaped_bytes(classes.backslashes, carry);
    const auto ends = classes.quotes & ~escaped;
    const auto inside = (ends - 1) & ~ends;
    const auto letters = escaped & ~(classes.quotes | classes.backslashes);
    any_escapes |= classes.backslashes & inside;
    for (auto rest = (letters | classes.unusual) & inside; rest != 0; rest &= rest - 1) {
      const auto bit = std::countr_zero(rest);
      const auto start = at + bit - (letters >> bit & 1);
      if (start < checked) continue;
      checked = start + sequence_length(text.substr(start));
      if (checked == start) return {};
    }
    if (ends != 0) return {at + std::countr_zero(ends), true, any_escapes != 0};
  }
  return {text.size(), carry == 0, any_escapes != 0};
}

void unescape(ByteBuffer& out, std::string_view body) {
  auto* at = out.reserve(body.size() + kVector);
  const auto backslashes = [](const ByteClasses& classes) { return classes.backslashes; };
  while (at = copy_until(at, body, backslashes), !body.empty()) {
    if (body[1] == 'u') {
      at = put_utf8(at, take_code_point(body).value());
    } else {
      *at++ = kCharacterOf[body[1]];
      body.remove_prefix(2);
    }
  }
  out.end_at(at);
}

char* put_escaped(char* at, std::string_view text, bool& whole) {
  const auto special = [](const ByteClasses& classes) { return classes.special(); };
  while (at = copy_until(at, text, special), !text.empty()) {
    std::size_t length = 1;
    if (static_cast<unsigned char>(text[0]) < 0x80) {
      at = put_escape(at, text[0]);
    } else if (const auto size = utf8_length(text)) {
      at = put_text(at, text.substr(0, length = size));
    } else {
      at = put_text(at, "\xef\xbf\xbd");
      whole = false;
    }
    text.remove_prefix(length);
  }
  return at;
}

// Space for the worst case is reserved a piece at a time, and a piece ends between characters.
bool escape(ByteBuffer& out, std::string_view text) {
  constexpr std::size_t kPiece = 4096;
  bool whole = true;
  while (!text.empty()) {
    auto size = std::min(kPiece, text.size());
    while (size < std::min(kPiece + 3, text.size()) && (text[size] & 0xc0) == 0x80) ++size;
    out.end_at(put_escaped(out.reserve(escaped_bytes_at_most(size)), text.substr(0, size), whole));
    text.remove_prefix(size);
  }
  return whole;
}

}  // namespace blaster::json
