#include "broker/domain/topics/stored_log.hpp"

#include <limits>

#include "broker/log/stored_slice.hpp"

namespace blaster {
namespace {

constexpr Seq kReservedBlock = Seq{1} << 22;
constexpr Seq kLastSeq = std::numeric_limits<Seq>::max() - 1;

// A row is a run of these. Returns what it adds to the offset.
std::size_t append_to_row(std::string& row, const Slice& entries, std::int64_t logged,
                          std::uint64_t offset) {
  binary::put_varint(row, binary::zigzag(logged));
  binary::put_varint(row, offset);
  const auto start = row.size();
  append_stored(row, entries);
  return row.size() - start;
}

}  // namespace

StoredLog::StoredLog(const DomainContext& context)
    : context_{context}, entries_{context.prefix + section::kLog} {
  const auto stored = context.journal.get(context.prefix + section::kLogState);
  exists_ = stored.has_value();
  if (stored) state_ = binary::decode<State>(*stored);
  const auto identity = context.journal.disk().identity();
  // A restored store would use numbers again that readers have seen. A group's never goes back.
  const bool restored = exists_ && identity != 0 && identity != state_.identity;
  if (!exists_ || restored) begin_log();
  if (restored) save();
}

// Subscribers learn the name before any record holds it, so the next master must arrive at the
// same.
void StoredLog::begin_log() {
  const auto& disk = context_.journal.disk();
  state_.identity = disk.identity();
  state_.log = short_name(stable_hash(context_.prefix, disk.lineage()) >> 12);
}

Seq StoredLog::recover(const std::function<void(const Stored&)>& replay) {
  auto last = state_.trimmed;
  end_offset_ = state_.trimmed_offset;
  for (Seq after = 0; exists_;) {
    // In pieces, because replaying may write.
    std::vector<Stored> piece;
    std::size_t bytes = 0;
    walk(after, kLastSeq, [&](const Stored& stored) {
      piece.push_back(stored);
      return (bytes += stored.entries.bytes()) < 4 * kMiB || !stored.ends_row;
    });
    if (piece.empty()) break;
    bool row_begins = true;
    for (const auto& stored : piece) {
      after = stored.entries.last_seq();
      if (after > state_.trimmed) {
        auto& extent = row_begins ? growing_extent() : extents_.back();
        extent = {after, extent.count + stored.entries.count, extent.start,
                  end_offset_ = stored.end};
        count_ += stored.entries.count;
      }
      row_begins = stored.ends_row;
      replay(stored);
    }
    last = std::max(last, after);
  }
  if (state_.reserved > state_.restarted) {
    // Memory-only entries may have been shown, and are gone: no earlier position is whole.
    state_.restarted = std::max(last, state_.reserved) + 1;
    save();
  }
  return std::max(last, state_.restarted);
}

void StoredLog::establish() {
  if (!exists_) save();
}

void StoredLog::save() {
  exists_ = true;
  context_.journal.put(context_.prefix + section::kLogState, binary::encode(state_));
}

// A read checks a whole row on the core's thread, which bounds an extent however much is kept.
bool StoredLog::is_full(std::size_t count, std::uint64_t bytes) const {
  const auto& limits = context_.limits;
  return count >= std::clamp<std::size_t>(limits.log_messages / 64, 1, kPageSteps / 2) ||
         bytes >= std::clamp<std::size_t>(limits.log_bytes / 64, 1, 256 * kKiB);
}

StoredLog::Extent& StoredLog::growing_extent() {
  if (extents_.empty() || is_full(extents_.back().count, end_offset_ - extents_.back().start)) {
    finish_row();
    extents_.push_back({.start = end_offset_});
  }
  return extents_.back();
}

void StoredLog::store(Slice entries) {
  establish();
  while (!entries.empty()) {
    auto& extent = growing_extent();
    auto bytes = end_offset_ - extent.start + entries.front().text_bytes();
    auto count = extent.count + 1;
    const auto part = entries.take_while([&](const Message& next) {
      return !is_full(count++, std::exchange(bytes, bytes + next.text_bytes()));
    });
    if (row_.empty()) context_.journal.before_commit(lifetime_.guard([this] { finish_row(); }));
    end_offset_ += append_to_row(row_, part, context_.loop.wall_millis(), end_offset_);
    extent = {part.last_seq(), extent.count + part.count, extent.start, end_offset_};
    count_ += part.count;
  }
}

void StoredLog::finish_row() {
  if (!row_.empty()) context_.journal.put(key(extents_.back().last), std::exchange(row_, {}));
}

// The next block is asked for halfway through this one, so that a steady flow never waits.
bool StoredLog::reserve(Seq seq) {
  if (seq + kReservedBlock / 2 > state_.reserved) {
    state_.reserved = seq + kReservedBlock;
    save();
    context_.journal.after_commit(
        lifetime_.guard([this, reserved = state_.reserved] { usable_ = reserved; }));
  }
  return seq <= usable_;
}

void StoredLog::release(Seq seq) {
  if (seq <= state_.trimmed) context_.journal.erase(key(seq));
}

// It matters on disk only once such an erasure has left the stored log too, which trim sees to
// for the later ones.
void StoredLog::forget_through(Seq seq) {
  if (seq <= state_.forgotten) return;
  state_.forgotten = seq;
  if (seq <= state_.trimmed) save();
}

void StoredLog::walk(Seq after, Seq through, const Visit& visit) {
  if (after >= through) return;
  finish_row();
  context_.journal.scan({key(after + 1), key(kLastSeq)}, [&](auto /*key*/, auto row) {
    for (binary::Input input{row}; !input.empty();) {
      Stored stored{.logged = binary::unzigzag(input.varint()), .offset = input.varint()};
      const auto rest = input.rest().size();
      auto& entries = stored.entries = take_stored(input);
      stored.end = stored.offset + rest - input.rest().size();
      stored.ends_row = input.empty();
      if (entries.seq > through) return false;
      const auto last = entries.last_seq();
      if (last <= after) continue;
      stored.drop_through(after);
      if (last > through) entries.count -= static_cast<std::uint32_t>(last - through);
      if (!visit(stored) || last >= through) return false;
    }
    return true;
  });
}

LogPage StoredLog::read(const Selector& selector, Seq after, Seq through) {
  PageBuilder builder{selector, after, through};
  walk(after, through, [&](const Stored& stored) {
    const bool going = builder.offer(stored.entries);
    builder.charge(stored.end - stored.offset);
    return going;
  });
  return std::move(builder.page);
}

Seq StoredLog::locate(std::int64_t wall_millis, Seq head) {
  Seq found = 0;
  for (Seq limit = head; found < limit;) {
    const auto middle = found + (limit - found) / 2;
    std::optional<Stored> next;
    walk(middle, limit, [&](const Stored& stored) {
      next = stored;
      return false;
    });
    if (next && next->logged < wall_millis) {
      found = next->entries.last_seq();
    } else {
      limit = middle;
    }
  }
  return found;
}

bool StoredLog::overgrown() const {
  const auto& limits = context_.limits;
  return count_ > limits.log_messages + limits.log_messages / 64 ||
         end_offset_ - state_.trimmed_offset > limits.log_bytes + limits.log_bytes / 64;
}

bool StoredLog::trim(Seq limit, const TopicTable& table) {
  const auto& limits = context_.limits;
  const auto before = state_;
  for (std::size_t steps = 0; steps < kPageSteps && !extents_.empty(); extents_.pop_front()) {
    const auto& oldest = extents_.front();
    const bool surplus = count_ - oldest.count >= limits.log_messages ||
                         end_offset_ - oldest.end >= limits.log_bytes;
    if (!surplus || oldest.last > limit) break;
    count_ -= oldest.count;
    state_.trimmed = oldest.last;
    state_.trimmed_offset = oldest.end;
    steps += oldest.count + (oldest.end - oldest.start) / (4 * kKiB);
  }
  if (state_.trimmed == before.trimmed) return false;

  context_.journal.clear({key(before.trimmed + 1), key(state_.trimmed + 1)});
  table.walk_by_seq(before.trimmed, [&](const Topic& /*topic*/, const Value& value) {
    if (value.seq() > state_.trimmed) return false;
    if (!value.in->slice.envelope->persistent) return true;
    std::string row;
    append_to_row(row, value.slice(), value.in->logged, before.trimmed_offset);
    context_.journal.put(key(value.seq()), std::move(row));
    return true;
  });
  save();
  return true;
}

}  // namespace blaster
