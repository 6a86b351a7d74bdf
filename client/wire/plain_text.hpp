#pragma once

#include <algorithm>
#include <bit>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace blaster::json {

// How many bytes at the front are ASCII that a JSON string holds without an escape. Every payload
// passes here on its way in and out. Bytes count as signed, so those from 0x80 on are below ' '.
inline std::size_t plain_prefix(std::string_view text) {
  std::size_t at = 0;
#ifdef __SSE2__
  constexpr auto kBlock = sizeof(__m128i);
  // Flipping one bit puts the quote, and no other printable character, next to the control ones.
  const auto special_at = [&](std::size_t from) {
    const auto block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text.data() + from));
    return _mm_cmpgt_epi8(_mm_set1_epi8(' ' + 1), block ^ _mm_set1_epi8(' ' ^ '"')) |
           _mm_cmpeq_epi8(block, _mm_set1_epi8('\\'));
  };
  const auto marks = [](__m128i special) {
    return static_cast<unsigned>(_mm_movemask_epi8(special));
  };
  for (; at + 2 * kBlock <= text.size(); at += 2 * kBlock) {
    const auto low = special_at(at);
    const auto high = special_at(at + kBlock);
    if (marks(low | high) != 0) return at + std::countr_zero(marks(low) | marks(high) << kBlock);
  }
  if (at < text.size() && text.size() >= kBlock) {
    for (const auto from : {std::min(at, text.size() - kBlock), text.size() - kBlock}) {
      if (const auto found = marks(special_at(from))) return from + std::countr_zero(found);
    }
    return text.size();
  }
#endif
  for (; at < text.size(); ++at) {
    if (static_cast<signed char>(text[at]) < ' ' || text[at] == '"' || text[at] == '\\') break;
  }
  return at;
}

// Takes a string that needs no decoding off the front, if one stands there. To return an optional
// would cost a third of the time: g++ passes it through memory, in pieces.
inline bool take_plain_string(std::string_view& text, std::string_view& value) {
  if (!text.starts_with('"')) return false;
  const auto size = plain_prefix(text.substr(1));
  if (size + 1 == text.size() || text[size + 1] != '"') return false;
  value = {text.data() + 1, size};
  text.remove_prefix(size + 2);
  return true;
}

inline void skip_blanks(std::string_view& text) {
  while (!text.empty() &&
         (text[0] == ' ' || text[0] == '\n' || text[0] == '\r' || text[0] == '\t')) {
    text.remove_prefix(1);
  }
}

}  // namespace blaster::json
