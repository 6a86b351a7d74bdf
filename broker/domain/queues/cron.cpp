#include "broker/domain/queues/cron.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "broker/base/names.hpp"

namespace blaster::work {
namespace {

// The 29th of February falls on a given weekday at least this often.
constexpr int kYearsToLook = 41;
constexpr std::size_t kHoursOfDay = 24;
constexpr std::size_t kLongestZoneName = 64;

struct CronField {
  std::string_view name;
  int least = 0;
  int most = 0;
  std::string_view words;  // Three letters for each value, from the least.
};
constexpr CronField kSecondField{"second", 0, 59};
constexpr CronField kMinuteField{"minute", 0, 59};
constexpr CronField kHourField{"hour", 0, 23};
constexpr CronField kDayField{"day of the month", 1, 31};
constexpr CronField kMonthField{"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"};
constexpr CronField kWeekdayField{"day of the week", 0, 7, "sunmontuewedthufrisat"};

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kCronNicknames{{
    {"@hourly", "0 * * * *"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"},
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
}};

Error bad_cron(const std::string& fault) { return {Code::bad_request, "`cron` " + fault}; }

std::optional<int> whole_number(std::string_view text) {
  int number = 0;
  const auto* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, number);
  return problem == std::errc{} && stop == end ? std::optional{number} : std::nullopt;
}

Result<int> cron_value(const CronField& field, std::string_view text) {
  constexpr std::size_t kLetters = 3;
  for (std::size_t at = 0; at < field.words.size(); at += kLetters) {
    if (field.words.substr(at, kLetters) == text) {
      return field.least + static_cast<int>(at / kLetters);
    }
  }
  const auto number = whole_number(text);
  if (number && *number >= field.least && *number <= field.most) return *number;
  return bad_cron(fmt::format("has '{}' as its {}; give a number from {} to {}{}", text, field.name,
                              field.least, field.most,
                              field.words.empty() ? "" : ", or a name's first three letters"));
}

// `*`, a value or a range, with any step. A value with a step begins a range to the end.
Fault add_cron_item(const CronField& field, std::string_view item, std::bitset<64>& values) {
  const auto slash = item.find('/');
  const auto range = item.substr(0, slash);
  const bool steps = slash != std::string_view::npos;
  const auto step = steps ? whole_number(item.substr(slash + 1)).value_or(0) : 1;
  if (step < 1 || step > field.most + 1) {
    return bad_cron(fmt::format("has '{}' as its {}; the step after / must be from 1 to {}", item,
                                field.name, field.most + 1));
  }
  auto first = field.least;
  auto last = field.most;
  if (range != "*" && range != "?") {
    const auto dash = range.find('-');
    const auto from = cron_value(field, range.substr(0, dash));
    if (!from) return from.error();
    first = *from;
    if (dash != std::string_view::npos) {
      const auto to = cron_value(field, range.substr(dash + 1));
      if (!to) return to.error();
      const bool to_sunday = &field == &kWeekdayField && *to == 0 && first > 0;
      last = to_sunday ? field.most : *to;
    } else if (!steps) {
      last = first;
    }
  }
  if (last < first) {
    return bad_cron(
        fmt::format("has the range '{}' as its {}, which runs backwards; write two "
                    "ranges with a comma between them",
                    range, field.name));
  }
  for (auto value = first; value <= last; value += step) values.set(value);
  return std::nullopt;
}

Fault read_cron_field(const CronField& field, const std::string& text, std::bitset<64>& values) {
  for (const auto& item : std::vector<std::string>(absl::StrSplit(text, ','))) {
    if (&field == &kDayField && item == "l") {
      values.set(0);
    } else if (auto fault = add_cron_item(field, item, values)) {
      return fault;
    }
  }
  return std::nullopt;
}

// Abseil takes any path as a name, and remembers every name that it has failed to load.
bool is_zone_file(std::string_view name) {
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view{"/_+-"}.find(c) != std::string_view::npos;
  };
  if (name.size() > kLongestZoneName || !absl::ascii_isupper(name.front()) ||
      !std::ranges::all_of(name, fits) || name.find("//") != std::string_view::npos) {
    return false;
  }
  const char* chosen = std::getenv("TZDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  const std::filesystem::path folder{chosen != nullptr && *chosen != 0 ? chosen
                                                                       : "/usr/share/zoneinfo"};
  std::error_code unreadable;
  return std::filesystem::is_regular_file(folder / name, unreadable);
}

}  // namespace

Result<absl::TimeZone> find_time_zone(std::string_view name) {
  auto zone = absl::UTCTimeZone();
  if (name.empty() || name == "UTC") return zone;
  if (is_zone_file(name) && absl::LoadTimeZone(std::string{name}, &zone)) return zone;
  return Error{Code::bad_request,
               fmt::format("`timezone` is '{}', which the master's tzdata does not have; give a "
                           "name such as Europe/Berlin or UTC",
                           name)};
}

Result<CronLine> CronLine::parse(std::string_view text) {
  auto lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string{text}));
  for (const auto& [nickname, meaning] : kCronNicknames) {
    if (lower == nickname) lower = meaning;
  }
  std::vector<std::string> fields =
      absl::StrSplit(lower, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (fields.size() == 5) fields.insert(fields.begin(), "0");
  if (fields.size() != 6) {
    return bad_cron(
        fmt::format("is '{}', which has {} fields; give minute, hour, day of the "
                    "month, month and day of the week, as in '30 2 * * *'",
                    text, fields.size()));
  }
  CronLine line;
  const std::array<std::pair<const CronField*, Values*>, 6> parts{{
      {&kSecondField, &line.seconds_},
      {&kMinuteField, &line.minutes_},
      {&kHourField, &line.hours_},
      {&kDayField, &line.days_},
      {&kMonthField, &line.months_},
      {&kWeekdayField, &line.weekdays_},
  }};
  for (std::size_t at = 0; at < parts.size(); ++at) {
    if (auto fault = read_cron_field(*parts[at].first, fields[at], *parts[at].second))
      return *fault;
  }
  if (line.weekdays_[0]) line.weekdays_.set(kWeekdayField.most);
  const auto given = [](const std::string& field) { return field[0] != '*' && field[0] != '?'; };
  line.either_day_ = given(fields[3]) && given(fields[5]);
  if (!line.first_from(absl::CivilSecond{})) {
    return bad_cron(
        fmt::format("is '{}', which never ticks: none of its months has such a day", text));
  }
  return line;
}

bool CronLine::names_day(absl::CivilDay day) const {
  const bool by_date = days_[day.day()] || (days_[0] && (day + 1).day() == 1);
  const bool by_weekday = weekdays_[static_cast<std::size_t>(absl::GetWeekday(day)) + 1];
  return either_day_ ? by_date || by_weekday : by_date && by_weekday;
}

std::optional<absl::CivilSecond> CronLine::first_from(absl::CivilSecond from) const {
  for (auto time = from; time.year() <= from.year() + kYearsToLook;) {
    if (!months_[time.month()]) {
      time = absl::CivilMonth{time} + 1;
    } else if (!names_day(absl::CivilDay{time})) {
      time = absl::CivilDay{time} + 1;
    } else if (!hours_[time.hour()]) {
      time = absl::CivilHour{time} + 1;
    } else if (!minutes_[time.minute()]) {
      time = absl::CivilMinute{time} + 1;
    } else if (!seconds_[time.second()]) {
      ++time;
    } else {
      return time;
    }
  }
  return std::nullopt;
}

std::int64_t CronLine::next_after(std::int64_t wall, const absl::TimeZone& zone) const {
  using Info = absl::TimeZone::TimeInfo;
  const auto after = absl::FromUnixMillis(wall);
  const auto local = absl::ToCivilSecond(after, zone);
  const bool hourly = hours_.count() == kHoursOfDay;
  auto tick = absl::InfiniteFuture();
  // The clocks are about to go back, to times that lie before `local`.
  if (const auto now = zone.At(local); hourly && now.kind == Info::REPEATED && after < now.trans) {
    tick = zone.At(*first_from(absl::ToCivilSecond(now.trans, zone))).post;
  }
  for (auto from = local + 1;;) {
    const auto named = *first_from(from);
    const auto info = zone.At(named);
    auto time = info.kind == Info::SKIPPED ? info.trans : info.pre;
    if (hourly && time <= after) time = info.post;
    if (time > after && !(hourly && info.kind == Info::SKIPPED)) {
      return absl::ToUnixMillis(std::min(tick, time));
    }
    from = named + 1;
  }
}

}  // namespace blaster::work
