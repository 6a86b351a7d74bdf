#pragma once

// The body of a JSON string: what stands between its quotes. Every payload passes here.

#include <bit>
#include <string_view>

#include "client/wire/byte_buffer.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace blaster::json {

using Bits = std::uint64_t;
constexpr std::size_t kVector = 16;

// A bit for each byte of a stretch of text, the first byte lowest.
struct ByteClasses {
  Bits quotes = 0;
  Bits backslashes = 0;
  Bits unusual = 0;  // Control characters, and all that is not ASCII.
  Bits beyond_ascii = 0;
  Bits controls() const { return unusual & ~beyond_ascii; }
  Bits special() const { return quotes | backslashes | unusual; }
};

template <std::size_t kBytes>
[[gnu::always_inline]] inline ByteClasses classify_whole(const char* text) {
  ByteClasses classes;
#ifdef __SSE2__
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kBytes; at += kVector) {
    const auto bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text + at));
    const auto bits = [at](__m128i found) { return Bits(_mm_movemask_epi8(found)) << at; };
    classes.quotes |= bits(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')));
    classes.backslashes |= bits(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
    classes.unusual |= bits(_mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')));
    classes.beyond_ascii |= bits(bytes);
  }
#else
  for (std::size_t at = 0; at < kBytes; ++at) {
    classes.quotes |= Bits{text[at] == '"'} << at;
    classes.backslashes |= Bits{text[at] == '\\'} << at;
    classes.unusual |= Bits{static_cast<signed char>(text[at]) < ' '} << at;
    classes.beyond_ascii |= Bits{static_cast<signed char>(text[at]) < 0} << at;
  }
#endif
  return classes;
}

struct BodyEnd {
  std::size_t size = 0;
  bool valid = false;  // Its escapes, surrogates and UTF-8 are.
  bool has_escapes = false;
};

// Checks the body that `text` starts with, which ends at its closing quote or else with `text`.
BodyEnd scan_body(std::string_view text);

// The size of that body if it is short ASCII without escapes, as names are; else npos.
inline std::size_t short_plain_body(std::string_view text) {
  if (text.size() < kVector) return std::string_view::npos;
  const auto classes = classify_whole<kVector>(text.data());
  const auto first = classes.special() & (0 - classes.special());
  return (first & classes.quotes) != 0 ? std::countr_zero(first) : std::string_view::npos;
}

// Appends the text that a valid body stands for.
void unescape(ByteBuffer& out, std::string_view body);

// The most that put_escaped() needs.
constexpr std::size_t escaped_bytes_at_most(std::size_t bytes) { return 6 * bytes + kVector; }

// Writes the body that stands for `text`, and returns its end. Where that is not UTF-8, its bad
// bytes become U+FFFD.
char* put_escaped(char* at, std::string_view text);

// The same for text that is mostly short and needs no escapes, as names are.
[[gnu::always_inline]] inline char* put_escaped_name(char* at, std::string_view text) {
  const auto size = text.size();
  bool plain = true;
  const auto copy = [&]<class Word>(std::size_t from, Word word) {
    constexpr Word kOnes = static_cast<Word>(~Word{0}) / 0xff;
    std::memcpy(&word, text.data() + from, sizeof word);
    std::memcpy(at + from, &word, sizeof word);
    // A byte's top bit is set if it is a control character, a quote, a backslash or no ASCII.
    const Word marks = (word - ' ' * kOnes) | ((word ^ '"' * kOnes) - kOnes) |
                       ((word ^ '\\' * kOnes) - kOnes) | word;
    plain &= (marks & 0x80 * kOnes) == 0;
  };
  if (size >= sizeof(std::uint64_t)) {
    for (std::size_t from = 0; from + 8 < size; from += 8) copy(from, std::uint64_t{});
    copy(size - 8, std::uint64_t{});
  } else if (size >= sizeof(std::uint32_t)) {
    copy(0, std::uint32_t{});
    copy(size - 4, std::uint32_t{});
  } else {
    for (std::size_t from = 0; from < size; ++from) copy(from, std::uint8_t{});
  }
  return plain ? at + size : put_escaped(at, text);
}

// Appends the body that stands for `text`. If that is not UTF-8, it only returns false.
bool escape(ByteBuffer& out, std::string_view text);

inline void skip_blanks(std::string_view& text) {
  while (!text.empty() && text[0] <= ' ' &&
         (text[0] == ' ' || text[0] == '\n' || text[0] == '\r' || text[0] == '\t')) {
    text.remove_prefix(1);
  }
}

}  // namespace blaster::json
