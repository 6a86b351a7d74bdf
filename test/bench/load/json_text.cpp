#include "test/bench/load/json_text.hpp"

#include <cctype>
#include <stdexcept>

#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

// Takes a name or a value off the front, and leaves the comma, colon or bracket that ends it.
std::string_view take_token(std::string_view& text) {
  std::size_t depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = text[at];
    const bool closes = byte == '}' || byte == ']';
    if (byte == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (byte == '\\') ++at;
    } else if (depth == 0 && (closes || byte == ',' || byte == ':')) {
      const auto token = text.substr(0, at);
      text.remove_prefix(at);
      return token;
    } else if (closes) {
      --depth;
    } else if (byte == '{' || byte == '[') {
      ++depth;
    }
  }
  throw std::runtime_error{"this JSON is cut short: " + std::string{text.substr(0, 200)}};
}

std::size_t offset_in(const JsonParts& object, std::string_view value) {
  return static_cast<std::size_t>(value.data() - object.text().data());
}

// The broker chooses the numbers, such as `seq`, `time` and what is left of `ttl`, and `mid`.
Stencil ignoring_counters(const JsonParts& object, std::string pattern) {
  Stencil stencil{std::move(pattern)};
  for (const auto& [name, value] : object.parts()) {
    const bool number = !value.empty() && std::isdigit(static_cast<unsigned char>(value[0])) != 0;
    if ((number && name != "priority") || name == "mid") {
      stencil.ignore(offset_in(object, value), value.size());
    }
  }
  return stencil;
}

}  // namespace

JsonParts::JsonParts(std::string_view front) {
  const bool named = front.starts_with('{');
  if (!named && !front.starts_with('[')) {
    throw std::runtime_error{"not an object or array: " + std::string{front.substr(0, 200)}};
  }
  auto rest = front;
  do {
    rest.remove_prefix(1);
    Part part{.value = take_token(rest)};
    if (rest.starts_with(':') && part.value.size() >= 2) {
      part.name = part.value.substr(1, part.value.size() - 2);
      rest.remove_prefix(1);
      part.value = take_token(rest);
    }
    if (!part.value.empty()) parts_.push_back(part);
  } while (rest.starts_with(','));
  text_ = front.substr(0, front.size() - rest.size() + 1);
}

std::string_view JsonParts::operator[](std::string_view name) const {
  for (const auto& part : parts_) {
    if (part.name == name) return part.value;
  }
  return {};
}

std::string json_string(std::string_view text) {
  std::string quoted{'"'};
  for (const auto byte : text) {
    if (byte == '"' || byte == '\\') quoted += '\\';
    quoted += byte;
  }
  return quoted += '"';
}

std::string publish_members(const Shape& shape) {
  auto members = concat(R"(,"topic":)", json_string(shape.topic));
  if (shape.priority) append_all(members, R"(,"priority":)", std::to_string(*shape.priority));
  if (shape.ttl) append_all(members, R"(,"ttl":)", std::to_string(*shape.ttl));
  if (!shape.meta.empty()) append_all(members, R"(,"meta":)", json_string(shape.meta));
  if (!shape.headers.empty()) {
    members += R"(,"headers":{)";
    for (const auto& [name, value] : shape.headers) {
      append_all(members, json_string(name), ":", json_string(value), ",");
    }
    members.back() = '}';
  }
  return concat(members, R"(,"data":)", json_string(shape.payload));
}

std::optional<Stencil> learn_event(const JsonParts& event, const Shape& shape) {
  constexpr std::size_t kDefaultPriority = 5;
  std::string pattern{event.text()};
  bool fits = event["ttl"].empty() != shape.ttl.has_value();
  const auto expect = [&](std::string_view found, std::string_view wanted) {
    fits = fits && found.size() == wanted.size();
    if (fits && !found.empty()) pattern.replace(offset_in(event, found), found.size(), wanted);
  };
  expect(event["topic"], json_string(shape.topic));
  expect(event["data"], json_string(shape.payload));
  expect(event["meta"], shape.meta.empty() ? "" : json_string(shape.meta));
  const auto priority = shape.priority.value_or(kDefaultPriority);
  if (priority != kDefaultPriority || !event["priority"].empty()) {
    expect(event["priority"], std::to_string(priority));
  }
  const JsonParts headers{event["headers"].empty() ? "{}" : event["headers"]};
  for (const auto& [name, value] : shape.headers) expect(headers[name], json_string(value));
  if (!fits || headers.parts().size() != shape.headers.size()) return {};
  return ignoring_counters(event, std::move(pattern));
}

Stencil learn_reply(const JsonParts& reply) {
  return ignoring_counters(reply, std::string{reply.text()});
}

}  // namespace blaster::bench
