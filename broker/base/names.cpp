#include "broker/base/names.hpp"

#include <algorithm>

#include "config/limits.hpp"

namespace blaster {

Fault check_name(std::string_view field, std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return Error{Code::too_large, "`" + std::string{field} + "` has " +
                                      std::to_string(name.size()) + " bytes; shorten it to " +
                                      std::to_string(kMaxNameBytes)};
  }
  if (name.find('\0') != std::string_view::npos) {
    return Error{Code::bad_request, "`" + std::string{field} + "` holds a NUL; remove it"};
  }
  return std::nullopt;
}

Fault require_name(std::string_view field, std::string_view name) {
  if (!name.empty()) return check_name(field, name);
  return Error{Code::bad_request, "`" + std::string{field} + "` is missing or empty; give one"};
}

Fault check_domain(std::string_view domain) {
  if (auto fault = check_name("domain", domain)) return fault;
  const auto unfit = [](unsigned char c) { return c < ' ' || c == '*'; };
  if (std::none_of(domain.begin(), domain.end(), unfit)) return std::nullopt;
  return Error{Code::bad_request,
               "`domain` holds `*` or a control character; name one domain or, to read from all, "
               "leave it out"};
}

Fault check_range(std::string_view field, std::optional<std::int64_t> value, std::int64_t least,
                  std::int64_t most) {
  if (!value || (*value >= least && *value <= most)) return std::nullopt;
  return Error{Code::bad_request, "`" + std::string{field} + "` is " + std::to_string(*value) +
                                      "; give a number from " + std::to_string(least) + " to " +
                                      std::to_string(most)};
}

Fault check_duration(std::string_view field, std::optional<std::int64_t> value,
                     std::int64_t least) {
  constexpr std::int64_t kCentury = 100LL * 365 * 24 * 60 * 60 * 1000;
  return check_range(field, value, least, kCentury);
}

std::string describe_domain(std::string_view domain) {
  return domain.empty() ? "the default domain" : "the domain '" + std::string{domain} + "'";
}

}  // namespace blaster
