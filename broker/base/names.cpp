#include "broker/base/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace blaster {

Error bad_name(std::string_view field, std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return {Code::too_large,
            fmt::format("`{}` has {} bytes; shorten it to {}", field, name.size(), kMaxNameBytes)};
  }
  const auto* fault = name.empty() ? "is missing or empty; give one" : "holds a NUL; remove it";
  return {Code::bad_request, fmt::format("`{}` {}", field, fault)};
}

Fault check_domain(std::string_view domain) {
  if (auto fault = check_name("domain", domain)) return fault;
  const auto unfit = [](unsigned char c) { return c < ' ' || c == '*'; };
  if (std::ranges::none_of(domain, unfit)) return std::nullopt;
  return Error{Code::bad_request,
               "`domain` holds `*` or a control character; name one domain or, to read from all, "
               "leave it out"};
}

Error out_of_range(std::string_view field, std::int64_t value, std::int64_t least,
                   std::int64_t most) {
  return {Code::bad_request,
          fmt::format("`{}` is {}; give a number from {} to {}", field, value, least, most)};
}

std::string describe_domain(std::string_view domain) {
  return domain.empty() ? "the default domain" : "the domain '" + std::string{domain} + "'";
}

std::string join_names(const Names& names, std::string_view separator) {
  return fmt::to_string(fmt::join(names, separator));
}

}  // namespace blaster
