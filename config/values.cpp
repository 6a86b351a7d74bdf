#include "config/values.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <array>
#include <cmath>

#include "config/limits.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

struct Multiple {
  Unit unit;
  std::string_view suffix;
  std::uint64_t factor;
};

// The first that fits is the one printed.
constexpr std::array<Multiple, 20> kMultiples{{
    {Unit::bytes, "TiB", kGiB* kKiB},
    {Unit::bytes, "GiB", kGiB},
    {Unit::bytes, "MiB", kMiB},
    {Unit::bytes, "KiB", kKiB},
    {Unit::bytes, "B", 1},
    {Unit::bytes, "T", kGiB* kKiB},
    {Unit::bytes, "G", kGiB},
    {Unit::bytes, "M", kMiB},
    {Unit::bytes, "K", kKiB},
    {Unit::bytes, "TB", 1'000'000'000'000},
    {Unit::bytes, "GB", 1'000'000'000},
    {Unit::bytes, "MB", 1'000'000},
    {Unit::bytes, "kB", 1'000},
    {Unit::bytes, "bytes", 1},
    {Unit::millis, "s", 1'000},
    {Unit::millis, "ms", 1},
    {Unit::millis, "min", 60'000},
    {Unit::millis, "m", 60'000},
    {Unit::millis, "h", 3'600'000},
    {Unit::millis, "d", 86'400'000},
}};

Error expected(std::string_view what, std::string_view value) {
  return {Code::bad_request, fmt::format("'{}' is not {}", value.substr(0, 80), what)};
}

}  // namespace

Result<std::uint64_t> parse_quantity(std::string_view value, Unit unit) {
  if (const auto plain = text::number<std::uint64_t>(value)) return *plain;
  const std::size_t end = std::min(value.find_first_not_of("0123456789."), value.size());
  const auto amount = text::number<double>(value.substr(0, end));
  for (const Multiple& multiple : kMultiples) {
    if (!amount || multiple.unit != unit ||
        !text::same_letters(multiple.suffix, text::trim(value.substr(end)))) {
      continue;
    }
    const double quantity = std::round(*amount * static_cast<double>(multiple.factor));
    if (quantity < 1e19) return static_cast<std::uint64_t>(quantity);
  }
  if (unit == Unit::bytes) return expected("a size; write bytes, or a unit as in 16MiB", value);
  if (unit == Unit::millis)
    return expected("a time; write milliseconds, or a unit as in 10s", value);
  return expected("a count; write digits only, as in 1000", value);
}

std::string format_quantity(std::uint64_t quantity, Unit unit) {
  for (const Multiple& multiple : kMultiples) {
    if (multiple.unit == unit && quantity != 0 && quantity % multiple.factor == 0) {
      return fmt::format("{}{}", quantity / multiple.factor, multiple.suffix);
    }
  }
  return std::to_string(quantity);
}

Result<bool> parse_boolean(std::string_view value) {
  const std::string word = text::lower(value);
  if (word == "true" || word == "yes" || word == "ok" || word == "1") return true;
  if (word == "false" || word == "no" || word == "0") return false;
  return expected("a boolean; write true or false", value);
}

Names parse_list(std::string_view value) {
  Names items;
  while (!value.empty()) {
    const std::size_t end = std::min(value.find(','), value.size());
    if (const auto item = text::trim(value.substr(0, end)); !item.empty()) items.emplace_back(item);
    value.remove_prefix(std::min(end + 1, value.size()));
  }
  return items;
}

Fault check_label(std::string_view name, std::string_view what) {
  if (!name.empty() && name.size() <= kMaxNameBytes &&
      std::none_of(name.begin(), name.end(), text::is_control)) {
    return std::nullopt;
  }
  return Error{Code::bad_request,
               fmt::format("{} must have 1 to {} bytes and no control character; rename it", what,
                           kMaxNameBytes)};
}

Fault check_node_id(std::string_view id) {
  if (auto fault = check_label(id, "a node's id")) return fault;
  // It is a login, a folder's name, and part of `/node/ID/client/USER`.
  if (id.find_first_of("/,") != std::string_view::npos || id == "." || id == "..") {
    return expected("a node's id; choose a name with no slash or comma", id);
  }
  return std::nullopt;
}

Result<Url> parse_url(std::string_view value) {
  static const RE2 kUrl{
      R"((?:(\w+)://)?(?:\[([0-9A-Fa-f:.]+(?:%[\w.-]+)?)\]|([\w.-]*))(?::(-?\d*))?(/[^\s@]*)?)"};
  Url url;
  std::string bracketed;
  std::string port;
  // Not quoted, since it may hold a password.
  if (!RE2::FullMatch(value, kUrl, &url.scheme, &bracketed, &url.host, &port, &url.path)) {
    return Error{Code::bad_request,
                 "an address is not of the form SCHEME://HOST:PORT; write it so, with no blanks, "
                 "user or password, and with an IPv6 host in brackets"};
  }
  url.scheme = text::lower(url.scheme);
  if (url.host.empty()) url.host = bracketed.empty() ? "127.0.0.1" : bracketed;
  if (!port.empty()) {
    url.port = text::number<int>(port);
    if (!url.port || *url.port > UINT16_MAX) return expected("a port; write 1 to 65535", port);
  }
  return url;
}

}  // namespace blaster
