#pragma once

#include <charconv>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace blaster::bench {

template <class... Parts>
void append_all(std::string& out, const Parts&... parts) {
  (out.append(std::string_view{parts}), ...);
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  append_all(text, parts...);
  return text;
}

inline std::size_t to_number(std::string_view text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) {
    throw std::runtime_error{"not a whole number: " + std::string{text}};
  }
  return number;
}

// Takes what stands before `end`, and `end` itself, off the front. Nothing if there is no `end`.
inline std::optional<std::string_view> take_until(std::string_view& text, std::string_view end) {
  const auto at = text.find(end);
  if (at == std::string_view::npos) return {};
  const auto taken = text.substr(0, at);
  text.remove_prefix(at + end.size());
  return taken;
}

// A line of NATS or beanstalkd, and the block that follows if the line announces one.
struct Stanza {
  std::string_view line;  // Without the block's length, which is its last word.
  std::string_view block;
};

// Lines that start with `block_verb` have a block. Takes nothing until all has come.
inline std::optional<Stanza> take_stanza(std::string_view& bytes, std::string_view block_verb) {
  auto rest = bytes;
  const auto line = take_until(rest, "\r\n");
  if (!line) return {};
  Stanza stanza{*line};
  if (line->starts_with(block_verb)) {
    stanza.line = line->substr(0, line->rfind(' '));
    const auto size = to_number(line->substr(stanza.line.size() + 1));
    if (rest.size() < size + 2) return {};
    stanza.block = rest.substr(0, size);
    rest.remove_prefix(size + 2);
  }
  bytes = rest;
  return stanza;
}

}  // namespace blaster::bench
