#pragma once

// What the codecs need to know of members, beyond the structs' `fields` lists.

#include <array>
#include <string_view>

namespace blaster {

// By Event::Kind.
constexpr auto kEventNames = std::to_array<std::string_view>(
    {"message", "correct", "erased", "gap", "progress", "ready", "error"});

// Members of replies and events that no client is sent.
constexpr bool is_for_nodes(std::string_view member) {
  return member == "body" || member == "persistent" || member == "xmlblaster";
}

}  // namespace blaster
