#include "broker/session/lasting/feed.hpp"

#include <algorithm>

namespace blaster {

std::uint64_t GroupLoans::add(Position position) {
  loans_.emplace_back(std::move(position), false);
  return first_ + loans_.size() - 1;
}

bool GroupLoans::settle(std::uint64_t loan) {
  const bool was_due = due.has_value();
  loans_.at(loan - first_).second = true;
  for (; !loans_.empty() && loans_.front().second; ++first_) {
    due = std::move(loans_.front().first);
    loans_.pop_front();
  }
  return due && !was_due;
}

bool Feed::advance(std::string_view domain, std::string_view log, Seq seq, std::int64_t time) {
  if (!last_values.empty()) {
    std::erase_if(last_values,
                  [&](const Position& last) { return last.log == log && last.seq <= seq; });
  }
  const auto known = std::ranges::find(cursors, log, &FeedCursor::log);
  if (known != cursors.end()) {
    if (seq > known->seq) known->time = time;
    known->seq = std::max(known->seq, seq);
    known->doubted = false;
    return false;
  }
  std::erase_if(cursors,
                [&](const FeedCursor& old) { return old.doubted && old.domain == domain; });
  cursors.push_back({std::string{domain}, std::string{log}, seq, false, time});
  return true;
}

void Feed::note_values(std::string_view log, Seq last) {
  const auto known = std::ranges::find(last_values, log, &Position::log);
  known != last_values.end() ? void(known->seq = last)
                             : last_values.push_back({std::string{log}, last});
}

Seq Feed::last_value_in(std::string_view log) const {
  const auto known = std::ranges::find(last_values, log, &Position::log);
  return known != last_values.end() ? known->seq : 0;
}

void Feed::note_gap(const Event& gap) {
  // The log is gone or has gone back, so its next numbers may be lower.
  const auto is_void = [&](const auto& place) {
    return gap.reset && gap.seq == 0 && place.log == gap.log;
  };
  std::erase_if(last_values, is_void);
  for (auto& cursor : cursors) {
    if (cursor.domain == gap.domain) cursor.doubted = true;
    if (is_void(cursor)) cursor.seq = 0;
  }
}

}  // namespace blaster
