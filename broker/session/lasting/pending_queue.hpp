#pragma once

#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include "broker/session/lasting/pending.hpp"

namespace blaster {

// A session's unacknowledged deliveries. It is a window on the logs and never overflows: while it
// is full, subscriptions wait at their positions. A Pending stays where it is until it is removed.
class PendingQueue {
 public:
  struct Shape {
    bool by_priority = false;  // Else in order of arrival.
    std::uint64_t max_entries = 10'000;
    std::uint64_t max_bytes = 16 * kMiB;

    bool operator==(const Shape&) const = default;
    static void fields(auto& self, auto&& visit) {
      visit(1, "byPriority", self.by_priority);
      visit(2, "maxEntries", self.max_entries);
      visit(3, "maxBytes", self.max_bytes);
    }
  };
  // Past this, for all of a node's queues together, each takes a message only when it is empty.
  static constexpr std::size_t kMaxNodeBytes = 512 * kMiB;

  explicit PendingQueue(std::size_t& node_bytes) : node_bytes_{node_bytes} {}
  ~PendingQueue() { node_bytes_ -= all_.bytes; }
  PendingQueue(const PendingQueue&) = delete;
  PendingQueue& operator=(const PendingQueue&) = delete;

  // The one to send next; null if none waits.
  const Pending* next() const;
  const Pending* find(std::uint64_t number) const { return entries_.find(number); }
  const Pending* first_after(std::uint64_t number) const { return entries_.first_after(number); }
  // Both visit until told false, and must not change the queue.
  void visit_waiting(
      absl::FunctionRef<bool(const Pending&)> visit) const;             // As they would be sent.
  void visit_all(absl::FunctionRef<bool(const Pending&)> visit) const;  // By number.

  // It no longer waits, and stays until it is acknowledged or recalled.
  void note_sent(const Pending& pending) { set_state(pending.number, Pending::State::sent); }
  // All that were sent wait again, ahead of the rest.
  void recall();
  // It is passed over until restore().
  void set_aside(const Pending& pending) { set_state(pending.number, Pending::State::set_aside); }
  void restore();

  std::size_t size() const { return all_.entries; }
  std::uint64_t last_number() const { return last_number_; }
  std::size_t waiting() const { return waiting_; }
  std::size_t bytes() const { return all_.bytes; }
  bool empty() const { return all_.entries == 0; }
  // What is set aside has room of its own, so that it does not hold up the rest.
  bool full() const { return exceeds({all_.entries - aside_.entries, all_.bytes - aside_.bytes}); }
  bool full_of_set_aside() const {
    return aside_.bytes >= kMaxAsideBytes || (aside_.entries > 0 && node_bytes_ >= kMaxNodeBytes);
  }
  // Those that came by no subscription cannot wait in a log, so they have room of their own.
  bool full_of_direct() const { return exceeds(direct_); }

 private:
  friend class Session;
  friend class SessionRecords;
  static constexpr std::size_t kMaxAsideBytes = 32 * kMiB;
  struct Load {
    std::size_t entries = 0;
    std::size_t bytes = 0;

    void add(std::size_t size) { *this = {entries + 1, bytes + size}; }
    void remove(std::size_t size) { *this = {entries - 1, bytes - size}; }
  };
  using Rank = std::pair<std::int32_t, std::uint64_t>;  // The lowest goes first.

  Pending& insert(Pending&& pending);  // Numbers it, unless it has a number.
  void remove(const Pending& pending);
  // A message keeps its whole block alive, while only its own bytes are counted. So each time that
  // more has left than remains, this says so once, and compact() is due. That copies out the
  // messages whose neighbours have mostly gone.
  bool has_become_sparse();
  void compact();
  void reshape(const Shape& shape);
  void set_state(std::uint64_t number, Pending::State state);
  void enter(const Pending& pending);
  void leave(const Pending& pending);
  void move_all(Pending::State from, Pending::State to);
  bool is_ranked(const Pending& pending) const;
  Rank rank_of(const Pending& pending) const;
  bool exceeds(const Load& load) const;

  std::size_t& node_bytes_;
  Shape shape_;
  PendingList entries_;
  std::size_t waiting_ = 0;
  // Those of them that go ahead of their numbers. The rest follow in order, and all are past
  // `passed_`.
  absl::btree_set<Rank> ranked_;
  mutable std::uint64_t passed_ = 0;
  Load all_;
  Load direct_;
  Load aside_;
  std::size_t left_bytes_ = 0;  // Since it was last empty or sparse.
  std::uint64_t last_number_ = 0;
};

}  // namespace blaster
