#include "broker/session/lasting/pending_queue.hpp"

#include "broker/base/lookup.hpp"

namespace blaster {

const Pending* PendingQueue::find(std::uint64_t number) const {
  return find_or_null(entries_, number);
}

const Pending* PendingQueue::first_after(std::uint64_t number) const {
  const auto found = entries_.upper_bound(number);
  return found != entries_.end() ? &found->second : nullptr;
}

void PendingQueue::visit_waiting(absl::FunctionRef<bool(const Pending&)> visit) const {
  for (const auto& [rank, number] : waiting_) {
    if (!visit(entries_.at(number))) return;
  }
}

void PendingQueue::visit_all(absl::FunctionRef<bool(const Pending&)> visit) const {
  for (const auto& [number, pending] : entries_) {
    if (!visit(pending)) return;
  }
}

void PendingQueue::recall() {
  if (waiting_.size() + aside_.entries < all_.entries) {
    move_all(Pending::State::sent, Pending::State::recalled);
  }
}

void PendingQueue::restore() {
  if (aside_.entries > 0) move_all(Pending::State::set_aside, Pending::State::waiting);
}

void PendingQueue::move_all(Pending::State from, Pending::State to) {
  for (const auto& [number, pending] : entries_) {
    if (pending.state == from) set_state(number, to);
  }
}

Pending& PendingQueue::insert(Pending pending) {
  if (pending.number == 0) pending.number = last_number_ + 1;
  last_number_ = pending.number;
  pending.bytes = static_cast<std::uint32_t>(pending.message.bytes());
  all_.add(pending.bytes);
  if (!pending.label) direct_.add(pending.bytes);
  node_bytes_ += pending.bytes;
  enter(pending);
  return entries_.emplace_hint(entries_.end(), last_number_, std::move(pending))->second;
}

void PendingQueue::remove(const Pending& pending) {
  leave(pending);
  all_.remove(pending.bytes);
  if (!pending.label) direct_.remove(pending.bytes);
  node_bytes_ -= pending.bytes;
  const auto number = pending.number;
  entries_.erase(number);
}

void PendingQueue::set_state(std::uint64_t number, Pending::State state) {
  auto& pending = entries_.at(number);
  leave(pending);
  pending.state = state;
  enter(pending);
}

void PendingQueue::enter(const Pending& pending) {
  if (pending.state == Pending::State::set_aside) {
    aside_.add(pending.bytes);
  } else if (pending.state != Pending::State::sent) {
    waiting_.insert(rank_of(pending));
  }
}

void PendingQueue::leave(const Pending& pending) {
  if (pending.state == Pending::State::set_aside) {
    aside_.remove(pending.bytes);
  } else if (pending.state != Pending::State::sent) {
    waiting_.erase(rank_of(pending));
  }
}

void PendingQueue::reshape(const Shape& shape) {
  if (std::exchange(shape_, shape).by_priority == shape.by_priority) return;
  for (const auto& [rank, number] : std::exchange(waiting_, {})) enter(entries_.at(number));
}

PendingQueue::Rank PendingQueue::rank_of(const Pending& pending) const {
  constexpr std::int32_t kAheadOfEveryPriority = -10;
  const auto start = pending.state == Pending::State::recalled ? kAheadOfEveryPriority : 0;
  return {start - (shape_.by_priority ? pending.message.front().priority : 0), pending.number};
}

bool PendingQueue::exceeds(const Load& load) const {
  return load.entries > 0 && (load.entries >= shape_.max_entries ||
                              load.bytes >= shape_.max_bytes || node_bytes_ >= kMaxNodeBytes);
}

}  // namespace blaster
