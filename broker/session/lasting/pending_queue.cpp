#include "broker/session/lasting/pending_queue.hpp"

namespace blaster {

const Pending* PendingQueue::next() const {
  if (waiting_ == 0) return nullptr;
  if (!ranked_.empty()) return find(ranked_.begin()->second);
  const auto* pending = first_after(passed_);
  while (pending->state != Pending::State::waiting) pending = first_after(pending->number);
  passed_ = pending->number - 1;
  return pending;
}

void PendingQueue::visit_waiting(absl::FunctionRef<bool(const Pending&)> visit) const {
  for (const auto& [rank, number] : ranked_) {
    if (!visit(*find(number))) return;
  }
  if (waiting_ == ranked_.size()) return;
  entries_.visit_after(passed_, [&](const Pending& pending) {
    return pending.state != Pending::State::waiting || visit(pending);
  });
}

void PendingQueue::visit_all(absl::FunctionRef<bool(const Pending&)> visit) const {
  entries_.visit_after(0, visit);
}

void PendingQueue::recall() {
  if (waiting_ + aside_.entries < all_.entries) {
    move_all(Pending::State::sent, Pending::State::recalled);
  }
}

void PendingQueue::restore() {
  if (aside_.entries > 0) move_all(Pending::State::set_aside, Pending::State::waiting);
}

void PendingQueue::move_all(Pending::State from, Pending::State to) {
  visit_all([&](const Pending& pending) {
    if (pending.state == from) set_state(pending.number, to);
    return true;
  });
}

Pending& PendingQueue::insert(Pending&& pending) {
  if (pending.number == 0) pending.number = last_number_ + 1;
  last_number_ = pending.number;
  pending.bytes = static_cast<std::uint32_t>(pending.message.bytes());
  all_.add(pending.bytes);
  if (!pending.label) direct_.add(pending.bytes);
  node_bytes_ += pending.bytes;
  enter(pending);
  return entries_.append(std::move(pending));
}

void PendingQueue::remove(const Pending& pending) {
  leave(pending);
  all_.remove(pending.bytes);
  if (!pending.label) direct_.remove(pending.bytes);
  node_bytes_ -= pending.bytes;
  left_bytes_ = empty() ? 0 : left_bytes_ + pending.bytes;
  entries_.erase(pending.number);
}

bool PendingQueue::has_become_sparse() {
  constexpr std::size_t kSlackBytes = 4 * kKiB;
  if (left_bytes_ <= all_.bytes + kSlackBytes) return false;
  left_bytes_ = 0;
  return true;
}

void PendingQueue::compact() {
  for (auto* first = entries_.first_after(0); first != nullptr;) {
    const auto block = first->message.block;
    std::size_t used = 0;
    auto* end = first;
    for (; end != nullptr && end->message.block == block; end = entries_.first_after(end->number)) {
      used += block->bytes(end->message.from, 1);
    }
    for (; first != end; first = entries_.first_after(first->number)) {
      if (2 * used <= block->bytes()) first->message = first->message.compacted();
    }
  }
}

void PendingQueue::set_state(std::uint64_t number, Pending::State state) {
  auto& pending = *entries_.find(number);
  leave(pending);
  pending.state = state;
  enter(pending);
}

void PendingQueue::enter(const Pending& pending) {
  if (pending.state == Pending::State::set_aside) {
    aside_.add(pending.bytes);
  } else if (pending.state != Pending::State::sent) {
    ++waiting_;
    if (is_ranked(pending)) ranked_.insert(rank_of(pending));
    passed_ = std::min(passed_, pending.number - 1);
  }
}

void PendingQueue::leave(const Pending& pending) {
  if (pending.state == Pending::State::set_aside) {
    aside_.remove(pending.bytes);
  } else if (pending.state != Pending::State::sent) {
    --waiting_;
    if (is_ranked(pending)) ranked_.erase(rank_of(pending));
  }
}

void PendingQueue::reshape(const Shape& shape) {
  if (std::exchange(shape_, shape).by_priority == shape.by_priority) return;
  ranked_.clear();
  waiting_ = 0;
  visit_all([this](const Pending& pending) {
    if (pending.state != Pending::State::set_aside) enter(pending);
    return true;
  });
}

bool PendingQueue::is_ranked(const Pending& pending) const {
  return shape_.by_priority || pending.state == Pending::State::recalled;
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
