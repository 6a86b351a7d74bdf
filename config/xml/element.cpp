#include "config/xml/element.hpp"

#include "config/text.hpp"

namespace blaster::xml {
namespace {

// A parser turns tabs and line ends within an attribute's value into spaces, unless escaped.
enum class Place { content, anywhere };

void append_text(std::string& out, std::string_view text, Place place) {
  const bool anywhere = place == Place::anywhere;
  for (const char c : text) {
    switch (c) {
      case '<':
        out += "&lt;";
        break;
      case '>':
        out += "&gt;";
        break;
      case '&':
        out += "&amp;";
        break;
      case '\r':
        out += "&#13;";
        break;
      case '\'':
        out += anywhere ? "&apos;" : "'";
        break;
      case '"':
        out += anywhere ? "&quot;" : "\"";
        break;
      case '\n':
        out += anywhere ? "&#10;" : "\n";
        break;
      case '\t':
        out += anywhere ? "&#9;" : "\t";
        break;
      default:
        if (static_cast<unsigned char>(c) < 0x20) {
          out += "\xEF\xBF\xBD";
        } else if ((c == '\xBE' || c == '\xBF') && out.ends_with("\xEF\xBF")) {
          out += '\xBD';  // XML has no U+FFFE or U+FFFF either.
        } else {
          out += c;
        }
    }
  }
}

void append_element(std::string& out, const Element& element);

void append_content(std::string& out, const Element& element) {
  const std::string_view text = element.text;
  std::size_t written = 0;
  for (const Element& child : element.children) {
    const std::size_t offset = std::clamp(child.offset, written, text.size());
    append_text(out, text.substr(written, offset - written), Place::content);
    written = offset;
    append_element(out, child);
  }
  append_text(out, text.substr(written), Place::content);
}

void append_element(std::string& out, const Element& element) {
  out.append("<").append(element.name);
  for (const Header& attribute : element.attributes) {
    out.append(" ").append(attribute.name).append("='");
    append_escaped(out, attribute.value);
    out += '\'';
  }
  if (element.text.empty() && element.children.empty()) {
    out += "/>";
    return;
  }
  out += '>';
  append_content(out, element);
  out.append("</").append(element.name).append(">");
}

}  // namespace

bool Element::is(std::string_view tag) const { return text::same_letters(name, tag); }

const Element* Element::child(std::string_view tag) const {
  for (const Element& candidate : children) {
    if (candidate.is(tag)) return &candidate;
  }
  return nullptr;
}

const std::string* Element::attribute(std::string_view key) const {
  for (const Header& candidate : attributes) {
    if (candidate.name == key) return &candidate.value;
  }
  return nullptr;
}

std::string_view Element::attribute_or(std::string_view key, std::string_view fallback) const {
  const std::string* value = attribute(key);
  return value != nullptr ? std::string_view{*value} : fallback;
}

std::string inner_xml(const Element& element) {
  std::string out;
  append_content(out, element);
  return out;
}

std::string outer_xml(const Element& element) {
  std::string out;
  append_element(out, element);
  return out;
}

void append_escaped(std::string& out, std::string_view text) {
  append_text(out, text, Place::anywhere);
}

std::string escape(std::string_view text) {
  std::string out;
  append_escaped(out, text);
  return out;
}

}  // namespace blaster::xml
