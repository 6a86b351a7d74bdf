#pragma once

#include <deque>

#include "broker/log/log_page.hpp"

namespace blaster {

// The end of a log, in memory: every entry after floor().
class LogTail {
 public:
  // Starts anew, empty, as the log stood at `time`.
  void start_at(Seq seq, Instant time);
  // Returns the bytes that it has added.
  std::size_t add(const Slice& entries, Instant now);
  void shrink_to(std::size_t bytes);

  // What would be left without the entries that came before that time.
  std::size_t bytes_since(Instant time) const;
  std::size_t bytes() const { return bytes_; }
  Seq floor() const { return floor_; }
  // The newest entry that has left without having been stored.
  Seq dropped_unstored() const { return dropped_unstored_; }

  // Where the log stood at `time`, if it ends at `head`. Empty if that is before the floor.
  std::optional<Seq> locate(Instant time, Seq head) const;
  // The slice that has the entry with this number; null if none does.
  const Slice* find(Seq seq) const;
  // For a query that starts at the floor or later.
  LogPage read(Loop& loop, const Selector& selector, const LogQuery& query) const;

 private:
  struct Piece {
    Slice entries;
    Instant arrived;
    std::size_t bytes = 0;
  };

  std::deque<Piece>::const_iterator first_after(Seq seq) const;

  std::deque<Piece> pieces_;
  std::size_t bytes_ = 0;
  Seq floor_ = 0;
  Instant floor_time_{};  // All that came later is here.
  Seq dropped_unstored_ = 0;
};

}  // namespace blaster
