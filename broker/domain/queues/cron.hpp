#pragma once

#include <absl/time/time.h>

#include <bitset>
#include <optional>
#include <string_view>

#include "client/wire/error.hpp"

namespace blaster::work {

// A zone of the system's tzdata, by its name; UTC if that is empty. Abseil reads a zone's file at
// its first use, and keeps it.
Result<absl::TimeZone> find_time_zone(std::string_view name);

// The times that a line of a crontab names.
class CronLine {
 public:
  // Refuses a line that would never tick, too.
  static Result<CronLine> parse(std::string_view text);

  // The first tick after that wall time, both in milliseconds. Where the clocks change, a line
  // that names every hour goes on by the hour. Any other ticks once for each time that it names:
  // at the change if that skips the time, and the first time round if it repeats it.
  std::int64_t next_after(std::int64_t wall, const absl::TimeZone& zone) const;

 private:
  using Values = std::bitset<64>;

  bool names_day(absl::CivilDay day) const;
  std::optional<absl::CivilSecond> first_from(absl::CivilSecond from) const;

  Values seconds_;
  Values minutes_;
  Values hours_;
  Values days_;  // 0 stands for a month's last.
  Values months_;
  Values weekdays_;
  bool either_day_ = false;  // Both day fields are given, and one is enough.
};

}  // namespace blaster::work
