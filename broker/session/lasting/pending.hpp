#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <memory>
#include <vector>

#include "broker/log/slice.hpp"

namespace blaster {

// The hold on a message that is safe somewhere else, such as an inbox, shared by the sessions that
// are to get it. When the last lets go, `release` hears whether any has acknowledged or stored it.
class PendingLease {
 public:
  explicit PendingLease(std::function<void(bool handled)> release) : release_{std::move(release)} {}
  ~PendingLease() { release_(handled_); }
  PendingLease(const PendingLease&) = delete;
  PendingLease& operator=(const PendingLease&) = delete;

  void set_handled() { handled_ = true; }

 private:
  std::function<void(bool)> release_;
  bool handled_ = false;
};

// A few bytes that only the gateway reads, such as a subscription's id and options.
using Label = std::shared_ptr<const std::string>;

// A message that a session's client has yet to acknowledge.
struct Pending {
  Slice message;  // Of one.
  Label label;    // Its subscription's, as that was on arrival; null if it came by none.
  bool initial = false;
  bool after_gap = false;  // Its subscription has missed messages before this one.
  // Its lease is never given up for a stored copy, and goes back when the client leaves.
  bool borrowed = false;
  std::shared_ptr<PendingLease> lease;

  // The queue sets the rest.
  std::uint64_t number = 0;  // In order of arrival; it stays the same across restarts.
  std::uint64_t mark = 0;    // See Session::mark.
  std::uint64_t shared = 0;  // The record of its message, if other sessions may have that too.
  std::uint32_t bytes = 0;
  enum class State : std::uint8_t { waiting, recalled, sent, set_aside } state{};
  bool stored = false;
};

// Deliveries by number. Most leave in the order that they came, so a number usually gives its place
// by subtraction. One that stays while later ones leave is found by a search, and costs no room.
class PendingList {
 public:
  Pending* find(std::uint64_t number) const;
  Pending* first_after(std::uint64_t number) const;
  // Those after that number, until told false. `visit` may erase.
  void visit_after(std::uint64_t number, absl::FunctionRef<bool(Pending&)> visit) const;

  Pending& append(Pending&& pending);  // Its number is the highest yet.
  void erase(std::uint64_t number);

 private:
  struct Slot {
    std::uint64_t number = 0;
    std::unique_ptr<Pending> pending;  // Null once it has left.
  };

  std::size_t place_of(std::uint64_t number) const;  // Or of the next higher.

  std::vector<Slot> slots_;
  std::size_t vacant_ = 0;  // At most half of them.
};

}  // namespace blaster
