#include "broker/log/log_tail.hpp"

#include <algorithm>

namespace blaster {
namespace {

// With the cache line before it, where the allocator and shared_ptr keep their counts.
void prefetch(const void* start, std::size_t bytes) {
  constexpr std::ptrdiff_t kLine = 64;
  for (auto at = -kLine / 2; at < static_cast<std::ptrdiff_t>(bytes) + kLine; at += kLine) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 1);
  }
  asm volatile("");  // Else g++ sees no effect, and drops the calls that lead here.
}

}  // namespace

void LogTail::start_at(Seq seq, Instant time) {
  pieces_.clear();
  bytes_ = 0;
  floor_ = seq;
  floor_time_ = time;
}

std::size_t LogTail::add(MessagePtr entry, Instant now) {
  return push({std::move(entry), nullptr, now});
}

std::size_t LogTail::add(const Message& like, const Burst& burst, Instant now) {
  return push({std::make_shared<const Message>(like), std::make_unique<const Burst>(burst), now});
}

std::size_t LogTail::push(Piece piece) {
  const auto added = pieces_.emplace_back(std::move(piece)).bytes();
  bytes_ += added;
  return added;
}

void LogTail::shrink_to(std::size_t bytes) {
  for (; bytes_ > bytes; pieces_.pop_front()) {
    prefetch_next_to_go();
    const auto& oldest = pieces_.front();
    bytes_ -= oldest.bytes();
    floor_ = oldest.last();
    floor_time_ = oldest.arrived;
    if (!oldest.entry->envelope->persistent) dropped_unstored_ = floor_;
  }
}

// The oldest entries left the processor's cache long ago. A payload is fetched later than its
// message, which says where it is.
void LogTail::prefetch_next_to_go() const {
  constexpr std::size_t kAhead = 8;
  if (pieces_.size() <= 2 * kAhead) return;
  prefetch(pieces_[2 * kAhead].entry.get(), sizeof(Message));
  const auto& payload = pieces_[kAhead].entry->data;
  prefetch(payload.data(), std::min<std::size_t>(payload.size(), 256));
}

std::optional<Seq> LogTail::locate(Instant time, Seq head) const {
  if (time < floor_time_) return std::nullopt;
  const auto later = std::partition_point(pieces_.begin(), pieces_.end(),
                                          [&](const Piece& one) { return one.arrived <= time; });
  if (later == pieces_.end()) return head;
  return later == pieces_.begin() ? floor_ : later->entry->seq - 1;
}

LogPage LogTail::read(const Selector& selector, const LogQuery& query) const {
  LogPage page{.through = query.through};
  PageBudget budget;
  auto piece = std::partition_point(pieces_.begin(), pieces_.end(),
                                    [&](const Piece& one) { return one.last() <= query.after; });
  for (; piece != pieces_.end(); ++piece) {
    for (auto seq = std::max(piece->entry->seq, query.after + 1); seq <= piece->last(); ++seq) {
      if (seq > query.through || budget.spent()) {
        page.through = std::min(query.through, seq - 1);
        return page;
      }
      budget.step(selector.cost());
      if (auto entry = piece->entry_if_selected(seq, selector)) budget.take(page, std::move(entry));
    }
  }
  return page;
}

MessagePtr LogTail::Piece::entry_if_selected(Seq seq, const Selector& selector) const {
  if (!burst) return selector.matches(*entry) ? entry : nullptr;
  const auto index = seq - entry->seq;
  if (!selector.matches_topic(burst->topic(index))) return nullptr;
  auto unpacked = unpack(*entry, *burst, index);
  return selector.matches_key(*unpacked) ? std::move(unpacked) : nullptr;
}

}  // namespace blaster
