#pragma once

// What the codecs need to know of members, beyond the structs' `fields` lists.

#include <array>
#include <string_view>

namespace blaster {

// By Event::Kind.
constexpr auto kEventNames = std::to_array<std::string_view>(
    {"message", "correct", "erased", "gap", "progress", "ready", "error"});

// Names of members and ops are so short that a call to memcmp takes longer than comparing them.
constexpr bool is_same_name(std::string_view one, std::string_view other) {
  if (one.size() != other.size()) return false;
  for (std::size_t at = 0; at < one.size(); ++at) {
    if (one[at] != other[at]) return false;
  }
  return true;
}

// Members of replies and events that no client is sent.
constexpr bool is_for_nodes(std::string_view member) {
  return member == "body" || member == "persistent" || member == "options";
}

// Calls `visit` for each member but the empty optionals. Most of a reply's fifty members are such,
// so the test is made inline, where it costs one comparison.
template <class T, class Visit>
void for_present_members(T& record, Visit visit) {
  T::fields(
      record, [&](unsigned tag, std::string_view name, auto& member)
                  __attribute__((always_inline)) {
                    if constexpr (requires { member.has_value(); }) {
                      if (!member) return;
                    }
                    visit(tag, name, member);
                  });
}

}  // namespace blaster
