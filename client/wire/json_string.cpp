#include "client/wire/json_string.hpp"

#include <array>
#include <bit>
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
    return {last.quotes >> seen, last.backslashes >> seen, last.unusual >> seen,
            last.beyond_ascii >> seen};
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

// For other bytes, a value that no four digits reach.
constexpr auto kHexValues = [] {
  std::array<char32_t, 256> values{};
  values.fill(0x10000);
  for (char32_t value = 0; value < 16; ++value) {
    values["0123456789abcdef"[value]] = values["0123456789ABCDEF"[value]] = value;
  }
  return values;
}();

std::optional<char32_t> take_code_unit(std::string_view& text) {
  constexpr std::size_t kLength = 6;
  if (text.size() < kLength || text[0] != '\\' || text[1] != 'u') return std::nullopt;
  const auto digit = [&](std::size_t at) {
    return kHexValues[static_cast<std::uint8_t>(text[at])];
  };
  const auto unit = digit(2) << 12 | digit(3) << 8 | digit(4) << 4 | digit(5);
  if (unit > 0xffff) return std::nullopt;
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

// The length of the escape that `text` starts with; 0 if it is not valid.
std::size_t escape_length(std::string_view text) {
  const auto letter = static_cast<unsigned char>(text.size() > 1 ? text[1] : 0);
  if (letter < kCharacterOf.size() && kCharacterOf[letter] != 0) return 2;
  auto rest = text;
  return take_code_point(rest) ? text.size() - rest.size() : 0;
}

// Copies up to the first byte that `stops_at` marks, or the end. It may write a vector too far.
char* copy_until(char* at, std::string_view& text, auto stops_at) {
  while (text.size() >= kVector) {
    std::memcpy(at, text.data(), kVector);
    if (const auto stops = stops_at(classify_whole<kVector>(text.data()))) {
      text.remove_prefix(std::countr_zero(stops));
      return at + std::countr_zero(stops);
    }
    at += kVector;
    text.remove_prefix(kVector);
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

char* put_escaped_utf8(char* at, std::string_view text) {
  const auto to_escape = [](const ByteClasses& classes) {
    return classes.quotes | classes.backslashes | classes.controls();
  };
  for (; at = copy_until(at, text, to_escape), !text.empty(); text.remove_prefix(1)) {
    at = put_escape(at, text[0]);
  }
  return at;
}

}  // namespace

// Escaped quotes and backslashes, which JSON inside JSON is full of, cost nothing here. Only other
// escapes are looked at one by one.
[[gnu::flatten]] BodyEnd scan_body(std::string_view text) {
  Bits carry = 0;
  Bits any_escapes = 0;
  bool is_ascii = true;
  std::size_t checked = 0;
  const auto end_at = [&](std::size_t size) {
    return BodyEnd{size, is_ascii || is_utf8(text.substr(0, size)), any_escapes != 0};
  };
  for (std::size_t at = 0; at < text.size(); at += kStep) {
    const auto classes = classify<kStep>(text, at);
    const auto escaped = escaped_bytes(classes.backslashes, carry);
    const auto ends = classes.quotes & ~escaped;
    const auto inside = (ends - 1) & ~ends;
    if ((classes.unusual & inside) != 0) {
      if ((classes.controls() & inside) != 0) return {};
      is_ascii = false;
    }
    any_escapes |= classes.backslashes & inside;
    const auto letters = escaped & ~(classes.quotes | classes.backslashes);
    for (auto rest = letters & inside; rest != 0; rest &= rest - 1) {
      const auto start = at + std::countr_zero(rest) - 1;
      if (start < checked) continue;
      checked = start + escape_length(text.substr(start));
      if (checked == start) return {};
    }
    if (ends != 0) return end_at(at + std::countr_zero(ends));
  }
  return carry == 0 ? end_at(text.size()) : BodyEnd{};
}

[[gnu::flatten]] void unescape(ByteBuffer& out, std::string_view body) {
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

char* put_escaped(char* at, std::string_view text) {
  return is_utf8(text) ? put_escaped_utf8(at, text) : put_escaped_utf8(at, as_utf8(text));
}

// Space for the worst case is reserved a piece at a time.
bool escape(ByteBuffer& out, std::string_view text) {
  constexpr std::size_t kPiece = 4096;
  if (!is_utf8(text)) return false;
  for (std::size_t from = 0; from < text.size(); from += kPiece) {
    const auto piece = text.substr(from, kPiece);
    out.end_at(put_escaped_utf8(out.reserve(escaped_bytes_at_most(piece.size())), piece));
  }
  return true;
}

}  // namespace blaster::json
