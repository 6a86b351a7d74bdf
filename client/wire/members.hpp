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
  return member == "body" || member == "persistent" || member == "options";
}

// Calls `visit` for each member but the empty optionals. Most of a reply's fifty members are such,
// so the test is made inline, where it costs one comparison.
template <class T, class Visit>
void for_present_members(const T& record, Visit visit) {
  T::fields(
      record, [&](unsigned tag, std::string_view name, const auto& member)
                  __attribute__((always_inline)) {
                    if constexpr (requires { member.has_value(); }) {
                      if (!member) return;
                    }
                    visit(tag, name, member);
                  });
}

}  // namespace blaster
