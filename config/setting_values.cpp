#include <fmt/format.h>
#include <fmt/ranges.h>

#include "config/machine.hpp"
#include "config/settings.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

using std::chrono::milliseconds;

Result<std::uint64_t> quantity_within(std::string_view value, Unit unit, std::uint64_t least,
                                      std::uint64_t most) {
  auto quantity = parse_quantity(value, unit);
  if (!quantity || (*quantity >= least && *quantity <= most)) return quantity;
  const bool low = *quantity < least;
  return Error{Code::bad_request,
               fmt::format("{} is too {}; write at {} {}", value, low ? "small" : "large",
                           low ? "least" : "most", format_quantity(low ? least : most, unit))};
}

// Habits from other formats, which here would become part of the value.
Fault check_bare(std::string_view value) {
  for (const std::string_view quote : {"\"", "'", "“", "‘", "„"}) {
    if (value.starts_with(quote))
      return Error{Code::bad_request, "a value takes no quotes; remove them"};
  }
  if (text::contains(value, " #") || text::contains(value, "\t#")) {
    return Error{Code::bad_request,
                 "a comment cannot follow a value; move it to a line of its own"};
  }
  if (text::contains(value, "\u00A0") || text::contains(value, "\u200B")) {
    return Error{Code::bad_request, "the value has a no-break or zero-width space; type it again"};
  }
  if (std::any_of(value.begin(), value.end(),
                  [](char c) { return text::is_control(c) && c != '\t'; })) {
    return Error{Code::bad_request,
                 R"(the value has a control character; write \\ for a backslash)"};
  }
  return std::nullopt;
}

struct Assigner {
  const std::string& value;

  template <class Parsed, class Member>
  static Fault store(const Result<Parsed>& parsed, Member* member) {
    if (!parsed) return parsed.error();
    *member = Member(*parsed);
    return std::nullopt;
  }

  Fault operator()(Setting::Family /*unused*/) const { return std::nullopt; }
  Fault operator()(bool* flag) const { return store(parse_boolean(value), flag); }
  Fault operator()(std::string* text) const { return store<std::string>(value, text); }
  Fault operator()(Names* names) const { return store<Names>(parse_list(value), names); }

  Fault operator()(const Setting::Amount& amount) const {
    return store(quantity_within(value, amount.unit, amount.least, amount.most), amount.value);
  }

  Fault operator()(milliseconds* time) const {
    constexpr milliseconds kDay = std::chrono::hours{24};
    return store(quantity_within(value, Unit::millis, 1, kDay.count()), time);
  }

  Fault operator()(std::optional<std::uint64_t>* bytes) const {
    return store(quantity_within(value, Unit::bytes, 1, INT64_MAX), bytes);
  }

  Fault operator()(const Setting::Choice& choice) const {
    *choice.value = text::lower(value);
    if (std::find(choice.among.begin(), choice.among.end(), *choice.value) != choice.among.end()) {
      return std::nullopt;
    }
    return Error{Code::bad_request, fmt::format("'{}' is not offered; write one of {}", value,
                                                fmt::join(choice.among, ", "))};
  }

  Fault operator()(Setting::Path path) const {
    const auto home = value.starts_with("~/") ? home_folder() : std::nullopt;
    *path.value = home ? *home + value.substr(1) : value;
    return std::nullopt;
  }

  Fault operator()(Setting::Port port) const {
    const auto number = text::number<int>(value);
    if (!number || *number > UINT16_MAX) {
      return Error{Code::bad_request,
                   fmt::format("'{}' is not a port; write 1 to 65535, or 0 for off", value)};
    }
    *port.value = static_cast<std::uint16_t>(std::max(*number, 0));
    return std::nullopt;
  }
};

struct Shower {
  using Text = std::string;
  Text operator()(Setting::Family /*unused*/) const { return {}; }
  Text operator()(const bool* flag) const { return *flag ? "true" : "false"; }
  Text operator()(const std::string* text) const { return *text; }
  Text operator()(const Names* names) const { return fmt::format("{}", fmt::join(*names, ",")); }
  Text operator()(const Setting::Amount& amount) const {
    return format_quantity(*amount.value, amount.unit);
  }
  Text operator()(const milliseconds* time) const {
    return format_quantity(static_cast<std::uint64_t>(time->count()), Unit::millis);
  }
  Text operator()(const std::optional<std::uint64_t>* bytes) const {
    return *bytes ? format_quantity(**bytes, Unit::bytes) : "";
  }
  Text operator()(const Setting::Choice& choice) const { return *choice.value; }
  Text operator()(Setting::Path path) const { return *path.value; }
  Text operator()(Setting::Port port) const { return std::to_string(*port.value); }
};

}  // namespace

Fault Setting::assign(const std::string& value) const {
  if (auto fault = check_bare(value)) return fault;
  return std::visit(Assigner{value}, target);
}

std::string Setting::show() const { return std::visit(Shower{}, target); }

}  // namespace blaster::loading
