#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "test/bench/load/traffic.hpp"

namespace blaster::bench {

// An object or array of compact JSON, cut into the texts of its values. Unlike a parser's values
// they point into the original, so a Stencil can be made from it.
class JsonParts {
 public:
  struct Part {
    std::string_view name;  // Empty in an array.
    std::string_view value;
  };

  explicit JsonParts(std::string_view front);  // Reads the first object or array, or throws.

  std::string_view text() const { return text_; }
  const std::vector<Part>& parts() const { return parts_; }
  std::string_view operator[](std::string_view name) const;  // Empty if there is none.

 private:
  std::string_view text_;
  std::vector<Part> parts_;
};

std::string json_string(std::string_view text);

// The members of a publish that say what `shape` says, each after a comma.
std::string publish_members(const Shape& shape);

// Matches events that deliver `shape` and are laid out as `event` is. Nothing if it has the wrong
// members.
std::optional<Stencil> learn_event(const JsonParts& event, const Shape& shape);

// Matches replies that differ from this one only in their numbers.
Stencil learn_reply(const JsonParts& reply);

}  // namespace blaster::bench
