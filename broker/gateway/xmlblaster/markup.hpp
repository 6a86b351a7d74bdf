#pragma once

// Reading values from xmlBlaster's XML. Each function throws XmlBlasterError, and takes a null
// element for one that is absent.

#include <cstdint>
#include <optional>
#include <string_view>

#include "config/text.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {

constexpr std::size_t kMaxMarkupBytes = 256 * kKiB;  // One key or qos.

// Blank text reads as an empty `root`.
xml::Element read_markup(std::string_view text, std::string_view root);

// Trimmed; empty if there is none.
std::string_view value_of(const xml::Element* element, std::string_view attribute);

// For a property, where anything else is false.
inline bool says_true(std::string_view value) {
  return text::same_letters(text::trim(value), "true");
}

// `<x/>`, `<x>true</x>` or `<x>false</x>`.
bool flag_of(const xml::Element* element, bool fallback);
bool flag_of(const xml::Element* element, std::string_view attribute, bool fallback);

// Values are brought within ±2^42, which as milliseconds is over a century and cannot overflow.
std::int64_t whole_number(std::string_view value, std::string_view what);
std::optional<std::int64_t> number_of(const xml::Element* element, std::string_view attribute);

// The child `<queue relating='...'>`.
const xml::Element* queue_of(const xml::Element* parent, std::string_view relating);

// The Java client breaks base64 into lines.
std::string decode_base64(std::string_view text, std::string_view what);

}  // namespace blaster::xmlblaster
