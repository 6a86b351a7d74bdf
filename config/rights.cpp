#include "config/rights.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "config/limits.hpp"

namespace blaster {

RightText RightText::split(std::string_view item) {
  RightText right{item};
  if (const auto open = item.find('['); open != std::string_view::npos && item.ends_with(']')) {
    right = {item.substr(0, open), item.substr(open + 1, item.size() - open - 2)};
  }
  if (right.domain == "(default)") right.domain = {};
  return right;
}

Fault check_right(std::string_view item) {
  static const RE2 kPattern{R"(((\+|[^/+#]*)/)*(\+|#|[^/+#]*))"};
  const auto refusal = [&](std::string_view problem) {
    return Error{Code::bad_request, fmt::format("in '{:.80}', {}", item, problem)};
  };
  const auto [domain, names] = RightText::split(item);
  if (domain.size() > kMaxNameBytes || names.size() > kMaxNameBytes ||
      std::ranges::count(names, '/') >= kMaxPatternLevels) {
    return refusal(fmt::format("a name may have {} bytes, and a pattern {} levels; shorten it",
                               kMaxNameBytes, kMaxPatternLevels));
  }
  if (names.empty() || std::ranges::count(domain, '[') != std::ranges::count(domain, ']')) {
    return refusal("brackets hold one pattern; write it as in NEWS[scores/#],NEWS[tables/+]");
  }
  if (RE2::FullMatch(names, kPattern)) return std::nullopt;
  return refusal("+ stands for one whole level and # for all the last ones, as in NEWS[+/live/#]");
}

}  // namespace blaster
