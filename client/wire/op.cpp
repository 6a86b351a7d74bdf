#include "client/wire/op.hpp"

#include <algorithm>
#include <array>

#include "client/wire/members.hpp"

namespace blaster {
namespace {

constexpr auto kOps = std::to_array<std::string_view>(
    {"hello",       "ping",      "status",  "list",      "delete",   "publish",    "subscribe",
     "unsubscribe", "ack",       "get",     "erase",     "send",     "inbox",      "enqueue",
     "modify",      "cancel",    "worker",  "pull",      "done",     "fail",       "extend",
     "stats",       "peek",      "retry",   "configure", "buckets",  "elect",      "register",
     "unregister",  "query",     "request", "reply",     "schedule", "unschedule", "result",
     "purge",       "disconnect"});

constexpr auto kCodes = std::to_array<std::string_view>(
    {"bad_request", "unauthenticated", "forbidden", "not_found", "conflict", "too_large", "full",
     "stale_lease", "unavailable", "timeout"});

template <class Enum>
std::optional<Enum> find(const auto& names, std::string_view name) {
  const auto* found =
      std::ranges::find_if(names, [name](auto known) { return is_same_name(known, name); });
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

std::string_view at(const auto& names, auto value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace

std::string_view name_of(Op op) { return at(kOps, op); }
std::string_view name_of(Code code) { return at(kCodes, code); }
std::optional<Op> op_named(std::string_view name) { return find<Op>(kOps, name); }
std::optional<Code> code_named(std::string_view name) { return find<Code>(kCodes, name); }

}  // namespace blaster
