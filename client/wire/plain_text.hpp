#pragma once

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
  for (; at + sizeof(__m128i) <= text.size(); at += sizeof(__m128i)) {
    const auto block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text.data() + at));
    const auto special = _mm_cmplt_epi8(block, _mm_set1_epi8(' ')) |
                         _mm_cmpeq_epi8(block, _mm_set1_epi8('"')) |
                         _mm_cmpeq_epi8(block, _mm_set1_epi8('\\'));
    const auto marks = static_cast<unsigned>(_mm_movemask_epi8(special));
    if (marks != 0) return at + std::countr_zero(marks);
  }
#endif
  for (; at < text.size(); ++at) {
    if (static_cast<signed char>(text[at]) < ' ' || text[at] == '"' || text[at] == '\\') break;
  }
  return at;
}

}  // namespace blaster::json
