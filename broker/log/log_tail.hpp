#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "broker/log/log_page.hpp"
#include "broker/log/selector.hpp"

namespace blaster {

// The end of a log, in memory: every entry after floor(). A burst stays packed, and leaves whole.
class LogTail {
 public:
  // Starts anew, empty, as the log stood at `time`.
  void start_at(Seq seq, Instant time);
  // These return the bytes that they have added.
  std::size_t add(MessagePtr entry, Instant now);
  std::size_t add(const Message& like, const Burst& burst, Instant now);
  void shrink_to(std::size_t bytes);

  std::size_t bytes() const { return bytes_; }
  Seq floor() const { return floor_; }
  // The newest entry that has left without having been stored.
  Seq dropped_unstored() const { return dropped_unstored_; }

  // Where the log stood at `time`, if it ends at `head`. Empty if memory does not reach back so
  // far.
  std::optional<Seq> locate(Instant time, Seq head) const;
  // For a query that starts at the floor or later.
  LogPage read(const Selector& selector, const LogQuery& query) const;

 private:
  struct Piece {
    MessagePtr entry;  // With a burst: what its entries are like.
    std::unique_ptr<const Burst> burst;
    Instant arrived;

    Seq last() const { return entry->seq + (burst ? burst->size() - 1 : 0); }
    std::size_t bytes() const { return entry->bytes() + (burst ? burst->bytes() : 0); }
    MessagePtr entry_if_selected(Seq seq, const Selector& selector) const;
  };

  std::size_t push(Piece piece);
  void prefetch_next_to_go() const;

  std::deque<Piece> pieces_;
  std::size_t bytes_ = 0;
  Seq floor_ = 0;
  Instant floor_time_{};  // All that came later is here.
  Seq dropped_unstored_ = 0;
};

}  // namespace blaster
