#include "broker/session/lasting/pending.hpp"

#include <algorithm>

namespace blaster {

std::size_t PendingList::place_of(std::uint64_t number) const {
  if (slots_.empty() || number > slots_.back().number) return slots_.size();
  const auto behind = slots_.back().number - number;
  if (behind < slots_.size() && slots_[slots_.size() - 1 - behind].number == number) {
    return slots_.size() - 1 - behind;
  }
  const auto found = std::ranges::lower_bound(slots_, number, {}, &Slot::number);
  return static_cast<std::size_t>(found - slots_.begin());
}

Pending* PendingList::find(std::uint64_t number) const {
  const auto place = place_of(number);
  const bool known = place < slots_.size() && slots_[place].number == number;
  return known ? slots_[place].pending.get() : nullptr;
}

Pending* PendingList::first_after(std::uint64_t number) const {
  for (auto place = place_of(number + 1); place < slots_.size(); ++place) {
    if (const auto& pending = slots_[place].pending) return pending.get();
  }
  return nullptr;
}

void PendingList::visit_after(std::uint64_t number, absl::FunctionRef<bool(Pending&)> visit) const {
  while (auto* pending = first_after(number)) {
    number = pending->number;
    if (!visit(*pending)) return;
  }
}

Pending& PendingList::append(Pending&& pending) {
  const auto number = pending.number;
  slots_.push_back({number, std::make_unique<Pending>(std::move(pending))});
  return *slots_.back().pending;
}

void PendingList::erase(std::uint64_t number) {
  // It goes last, since the release of its lease may look at the queue.
  const auto leaving = std::move(slots_[place_of(number)].pending);
  if (2 * ++vacant_ <= slots_.size()) return;
  std::erase_if(slots_, [](const Slot& slot) { return !slot.pending; });
  vacant_ = 0;
  if (slots_.capacity() > 16 * (slots_.size() + 1)) slots_.shrink_to_fit();
}

}  // namespace blaster
