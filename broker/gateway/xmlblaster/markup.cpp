#include "broker/gateway/xmlblaster/markup.hpp"

#include "broker/gateway/xmlblaster/error.hpp"
#include "client/wire/text.hpp"

namespace blaster::xmlblaster {
namespace {

bool read_flag(std::string_view value, const xml::Element& element) {
  if (text::same_letters(value, "true")) return true;
  if (text::same_letters(value, "false")) return false;
  throw XmlBlasterError{codes::kIllegalArgument, "<{}> has {} where true or false belongs",
                        element.name, cite(value)};
}

}  // namespace

xml::Element read_markup(std::string_view text, std::string_view root) {
  text = text::trim(text);
  if (text.empty()) return {};
  auto element = xml::parse(text, {.bytes = kMaxMarkupBytes});
  if (!element) {
    const auto& error = element.error();
    throw XmlBlasterError{error.code == Code::too_large ? codes::kTooLarge : codes::kConfiguration,
                          "the {} cannot be read as UTF-8 XML: {}", root, error.message};
  }
  if (!element->is(root)) {
    throw XmlBlasterError{codes::kConfiguration, "expected <{}> but found {}", root,
                          cite(element->name)};
  }
  return std::move(*element);
}

std::string_view value_of(const xml::Element* element, std::string_view attribute) {
  return element != nullptr ? text::trim(element->attribute_or(attribute)) : std::string_view{};
}

bool flag_of(const xml::Element* element, bool fallback) {
  if (element == nullptr) return fallback;
  const auto value = text::trim(element->text);
  return value.empty() || read_flag(value, *element);
}

bool flag_of(const xml::Element* element, std::string_view attribute, bool fallback) {
  const auto value = value_of(element, attribute);
  return value.empty() ? fallback : read_flag(value, *element);
}

std::int64_t whole_number(std::string_view value, std::string_view what) {
  constexpr std::int64_t kBound = std::int64_t{1} << 42;
  const auto number = text::number<std::int64_t>(value);
  if (number) return std::clamp(*number, -kBound, kBound);
  throw XmlBlasterError{codes::kIllegalArgument, "{} must be a whole number, not {}", what,
                        cite(value)};
}

std::optional<std::int64_t> number_of(const xml::Element* element, std::string_view attribute) {
  const auto value = value_of(element, attribute);
  if (value.empty()) return std::nullopt;
  return whole_number(value, fmt::format("{} of <{}>", attribute, element->name));
}

const xml::Element* queue_of(const xml::Element* parent, std::string_view relating) {
  if (parent == nullptr) return nullptr;
  for (const auto& child : parent->children) {
    if (child.is("queue") && text::same_letters(child.attribute_or("relating"), relating)) {
      return &child;
    }
  }
  return nullptr;
}

std::string decode_base64(std::string_view text, std::string_view what) {
  std::string joined{text};
  std::erase_if(joined, [](char c) { return text::kBlanks.find(c) != std::string_view::npos; });
  if (auto bytes = from_base64(joined)) return std::move(*bytes);
  throw XmlBlasterError{codes::kIllegalArgument, "{} is not valid base64", what};
}

}  // namespace blaster::xmlblaster
