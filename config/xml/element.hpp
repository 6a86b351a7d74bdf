#pragma once

// All XML from outside is read here, by Xerces-C, as UTF-8. A DTD is refused, so no entity is ever
// expanded and no file is ever opened.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"
#include "config/limits.hpp"

namespace blaster::xml {

// Comments and processing instructions are dropped.
struct Element {
  std::string name;
  Headers attributes;  // In the order written.
  std::string text;    // All the text directly inside, CDATA included, untrimmed.
  std::vector<Element> children;
  std::size_t line = 0;    // Where its start tag ends, from 1.
  std::size_t offset = 0;  // How much of the parent's `text` comes before it.

  // xmlBlaster matches elements' names without regard to case, and attributes' names exactly.
  bool is(std::string_view tag) const;
  const Element* child(std::string_view tag) const;  // The first, or null.
  const std::string* attribute(std::string_view key) const;
  std::string_view attribute_or(std::string_view key, std::string_view fallback = {}) const;
};

constexpr std::size_t kMaxAttributes = 64;  // On one element.

// Elements may also lie at most kMaxNesting levels below the root.
struct Bounds {
  std::size_t bytes = 1 * kMiB;
  std::size_t nodes = 16'384;  // Elements, attributes and runs of text that are not blank.
};

// The root of a document. `bad_request` if it is malformed or has a DOCTYPE, `too_large` past a
// bound. Thread-safe.
Result<Element> parse(std::string_view document, const Bounds& bounds = {});

// An element's text and children as XML, and the same within the element's own tags.
std::string inner_xml(const Element& element);
std::string outer_xml(const Element& element);

// Makes UTF-8 safe as text or as an attribute's value in either kind of quotes. Control characters
// that XML cannot hold become U+FFFD.
void append_escaped(std::string& out, std::string_view text);
std::string escape(std::string_view text);

}  // namespace blaster::xml
