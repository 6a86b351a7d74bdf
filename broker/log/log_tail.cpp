#include "broker/log/log_tail.hpp"

namespace blaster {

void LogTail::start_at(Seq seq, Instant time) {
  pieces_.clear();
  bytes_ = 0;
  floor_ = seq;
  floor_time_ = time;
}

std::size_t LogTail::add(const Slice& entries, Instant now) {
  const auto bytes = entries.block->bytes() + entries.head_bytes();
  pieces_.push_back({entries, now, bytes});
  bytes_ += bytes;
  return bytes;
}

void LogTail::shrink_to(std::size_t bytes) {
  while (bytes_ > bytes) {
    auto oldest = std::move(pieces_.front());
    pieces_.pop_front();
    bytes_ -= oldest.bytes;
    // The last slice goes by halves, so that a small share still holds the newest entries.
    auto& entries = oldest.entries;
    const auto staying = pieces_.empty() ? entries.count / 2 : 0;
    floor_ = entries.last_seq() - staying;
    floor_time_ = oldest.arrived;
    if (!entries.envelope->persistent) dropped_unstored_ = floor_;
    if (staying > 0) add(entries.sub(entries.count - staying, staying).compacted(), oldest.arrived);
  }
}

std::size_t LogTail::bytes_since(Instant time) const {
  auto left = bytes_;
  for (auto piece = pieces_.begin(); piece != pieces_.end() && piece->arrived < time; ++piece) {
    left -= piece->bytes;
  }
  return left;
}

std::optional<Seq> LogTail::locate(Instant time, Seq head) const {
  if (time < floor_time_) return std::nullopt;
  const auto later = std::partition_point(pieces_.begin(), pieces_.end(),
                                          [&](const Piece& one) { return one.arrived <= time; });
  if (later == pieces_.end()) return head;
  return later == pieces_.begin() ? floor_ : later->entries.seq - 1;
}

std::deque<LogTail::Piece>::const_iterator LogTail::first_after(Seq seq) const {
  return std::ranges::partition_point(
      pieces_, [seq](const Piece& one) { return one.entries.last_seq() <= seq; });
}

const Slice* LogTail::find(Seq seq) const {
  const auto piece = first_after(seq - 1);
  return piece != pieces_.end() && piece->entries.seq <= seq ? &piece->entries : nullptr;
}

LogPage LogTail::read(Loop& loop, const Selector& selector, const LogQuery& query) const {
  PageBuilder builder{loop, selector, query.after, query.through};
  auto piece = first_after(query.after);
  while (piece != pieces_.end() && builder.offer(piece->entries)) ++piece;
  return builder.finish();
}

}  // namespace blaster
