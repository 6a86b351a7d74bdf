#include "broker/domain/topics/stored_log.hpp"

#include <limits>

#include "broker/log/stored_slice.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {
namespace {

constexpr Seq kReservedBlock = Seq{1} << 22;
constexpr std::size_t kStepsToRecover = 8;  // An entry.
constexpr std::uint64_t kSurveyedBytes = 16 * kMiB;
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
    : context_{context},
      state_key_{context.prefix + section::kLogState},
      entries_{context.prefix + section::kLog} {
  read_state();
  must_leap_ = exists_;
  end_offset_ = state_.trimmed_offset;
  surveyed_ = unsurveyed_ = std::max(state_.trimmed, state_.survey_after);
  state_.unretained = unretained();
  state_.keys_stored = state_.keys_stored || !exists_;
  const auto identity = context.journal.disk().identity();
  const bool restored = exists_ && identity != 0 && identity != state_.identity;
  if (!exists_ || restored) begin_log();
  if (restored) save();
}

// A damaged state has no identity, so the log goes on under a new name, as after a restore.
void StoredLog::read_state() {
  const auto take = [this](std::string_view key, std::string_view value) {
    exists_ = true;
    if (key == state_key_) {
      state_ = binary::decode<State>(value);
    } else {
      leaps_.add({number_of(value), number_of(key)});
    }
    return true;
  };
  context_.journal.scan_intact(starting_with(state_key_), take,
                               [this](auto /*key*/) { exists_ = lost_records_ = true; });
  try {
    if (!exists_) context_.journal.get(state_key_);
  } catch (const DamagedRecord&) {
    // A damaged key beside its place may be the state's own, or stand for a hole that took it.
    exists_ = lost_records_ = true;
  }
}

// Subscribers learn the name before any record holds it: see stem_of.
void StoredLog::begin_log() {
  const auto& disk = context_.journal.disk();
  const auto part = [this](std::uint64_t seed) {
    return short_name(stable_hash(context_.prefix, seed) | Seq{1} << 62).substr(5, kLogStemBytes);
  };
  state_.identity = disk.identity();
  state_.log = part(disk.lineage()) + part(context_.log_salt);
}

// All of a piece is read first, because taking it may write.
bool StoredLog::take_piece(Seq& after, Seq through, const Take& take) {
  if (!exists_) return false;
  std::vector<Stored> piece;
  std::size_t steps = 0;
  bool more = false;
  walk(after, through, [&](const Stored& stored) {
    piece.push_back(stored);
    steps += stored.entries.count * kStepsToRecover + (stored.end - stored.offset) / 128;
    more = steps >= 16 * kPageSteps && stored.ends_row;
    return !more;
  });
  context_.loop.spend(steps);
  for (const auto& stored : piece) {
    after = stored.entries.last_seq();
    take(stored);
  }
  return more;
}

bool StoredLog::survey_some(const Take& take) {
  return take_piece(surveyed_, kLastSeq, [&](const Stored& stored) {
    recover_extent(extents_, stored);
    end_offset_ = stored.end;
    take(stored);
  });
}

void StoredLog::recover_extent(Extents& extents, const Stored& stored) {
  const bool row_begins = std::exchange(row_begins_, stored.ends_row);
  if (extents.empty() || (row_begins && needs_new_extent(extents, stored.logged))) {
    extents.push_back({.start = stored.offset, .begun = stored.logged});
  }
  extents.back().add(stored.entries, stored.logged, stored.end);
  count_ += stored.entries.count;
}

Seq StoredLog::finish_survey() {
  const auto last = std::max({surveyed_, damaged_, state_.restarted});
  if (state_.reserved <= state_.restarted && damaged_ == 0 && !lost_records_) return last;
  // Entries that may have been shown are gone: no earlier position is whole.
  state_.restarted = leap(std::max(last, state_.reserved));
  save();
  return state_.restarted;
}

bool StoredLog::replay_some(const Take& take) {
  const bool more = take_piece(replayed_, surveyed_, [&](const Stored& stored) {
    const auto seq = stored.entries.seq;
    if (seq > state_.trimmed && seq <= unsurveyed_) recover_extent(older_extents_, stored);
    take(stored);
  });
  if (!more) {
    const auto older = std::exchange(older_extents_, {});
    extents_.insert(extents_.begin(), older.begin(), older.end());
  }
  // A value has gone with its row, and no erasure tells of it.
  if (damaged_ > 0) state_.forgotten = std::max({state_.forgotten, damaged_, surveyed_});
  return more;
}

// The record is committed with the first entry after it, or with that entry's reservation. A
// machine that is resumed twice from one snapshot draws the same random numbers, but at other
// times.
Seq StoredLog::leap(Seq from) {
  auto& loop = context_.loop;
  const auto leap = Leaps::draw(from, stable_hash({}, loop.random() + loop.wall_millis()));
  must_leap_ = false;
  leapt_from_ = from;
  context_.journal.put(numbered(state_key_, leap.to), numbered("", from));
  if (const auto oldest = leaps_.add(leap)) {
    // Positions inside it can no longer be told from true ones.
    context_.journal.erase(numbered(state_key_, oldest));
    state_.restarted = std::max(state_.restarted, oldest);
    save();
  }
  return leap.to;
}

Seq StoredLog::fork_of(Seq position, Seq head) const {
  return position <= head ? leaps_.before(position) : std::min(head, leapt_from_.value_or(head));
}

void StoredLog::remove() {
  if (!exists_) return;
  context_.journal.clear(starting_with(state_key_));
  context_.journal.clear(starting_with(entries_));
}

void StoredLog::establish() {
  if (!exists_) save();
}

void StoredLog::save() {
  exists_ = true;
  context_.journal.put(state_key_, binary::encode(state_));
}

// A read checks a whole row on the core's thread, which bounds an extent however much is kept.
bool StoredLog::is_full(std::size_t count, std::uint64_t bytes) const {
  const auto& limits = context_.limits;
  return count >= std::clamp<std::size_t>(limits.log_messages / 64, 1, kPageSteps / 2) ||
         bytes >= std::clamp<std::size_t>(limits.log_bytes / 64, 1, 256 * kKiB);
}

bool StoredLog::needs_new_extent(const Extents& extents, std::int64_t time) const {
  if (extents.empty()) return true;
  // Even without `log/maxAge` it spans an hour at most, since a reload may set that.
  const auto age = static_cast<std::int64_t>(context_.limits.log_millis);
  const auto span = age == 0 ? 3'600'000 : age / 64;
  const auto& last = extents.back();
  return is_full(last.count, last.end - last.start) || time - last.begun > span;
}

StoredLog::Extent& StoredLog::growing_extent(std::int64_t time) {
  if (!needs_new_extent(extents_, time)) return extents_.back();
  finish_row();
  if (const auto after = leaving(kSurveyedBytes);
      after > std::max(trimmed(), state_.survey_after)) {
    state_.survey_after = after;
    save();
  }
  return extents_.emplace_back(Extent{.start = end_offset_, .begun = time});
}

bool StoredLog::is_aged(const Extent& extent) const {
  const auto age = static_cast<std::int64_t>(context_.limits.log_millis);
  return age > 0 && extent.logged + age <= context_.loop.wall_millis();
}

void StoredLog::store(Slice entries) {
  establish();
  const auto now = context_.loop.wall_millis();
  while (!entries.empty()) {
    auto& extent = growing_extent(now);
    auto bytes = end_offset_ - extent.start + entries.front().text_bytes();
    auto count = extent.count + 1;
    const auto part = entries.take_while([&](const Message& next) {
      return !is_full(count++, std::exchange(bytes, bytes + next.text_bytes()));
    });
    if (row_.empty()) context_.journal.before_commit(lifetime_.guard([this] { finish_row(); }));
    end_offset_ += append_to_row(row_, part, now, end_offset_);
    extent.add(part, now, end_offset_);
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
  const auto take = [&](auto /*key*/, auto row) {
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
  };
  context_.journal.scan_intact({key(after + 1), key(kLastSeq)}, take, [this](auto lost) {
    // The key may be the damage, and numbers have to stay below 2^53.
    const auto seq = number_of(lost);
    damaged_ = std::max(damaged_, seq < Seq{1} << 52 ? seq : 1);
  });
}

LogPage StoredLog::read(const Selector& selector, Seq after, Seq through) {
  PageBuilder builder{context_.loop, selector, after, through};
  walk(after, through, [&](const Stored& stored) {
    const bool going = builder.offer(stored.entries);
    builder.charge(stored.end - stored.offset);
    return going;
  });
  return builder.finish();
}

Seq StoredLog::locate(std::int64_t wall_millis, Seq head) {
  Seq found = 0;
  for (Seq limit = head; found < limit; context_.loop.spend(kPageSteps / 4)) {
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

Seq StoredLog::leaving(std::uint64_t bytes) const {
  const auto kept = std::ranges::partition_point(
      extents_, [&](const Extent& extent) { return end_offset_ - extent.end >= bytes; });
  return kept == extents_.begin() ? trimmed() : std::prev(kept)->last;
}

bool StoredLog::overgrown() const {
  const auto& limits = context_.limits;
  return count_ > limits.log_messages + limits.log_messages / 64 ||
         end_offset_ - state_.trimmed_offset > limits.log_bytes + limits.log_bytes / 64 ||
         (!extents_.empty() && is_aged(extents_.front()));
}

bool StoredLog::trim(Seq limit, const TopicTable& table) {
  const auto& limits = context_.limits;
  const auto before = state_;
  for (std::size_t steps = 0; steps < kPageSteps && !extents_.empty(); extents_.pop_front()) {
    const auto& oldest = extents_.front();
    const bool surplus = count_ - oldest.count >= limits.log_messages ||
                         end_offset_ - oldest.end >= limits.log_bytes || is_aged(oldest);
    if (!surplus || oldest.last > limit) break;
    if (extents_.size() == 1) finish_row();
    count_ -= oldest.count;
    state_.trimmed = oldest.last;
    state_.trimmed_offset = oldest.end;
    steps += oldest.count + (oldest.end - oldest.start) / (4 * kKiB);
  }
  if (state_.trimmed == before.trimmed) return false;
  context_.loop.spend(kPageSteps);
  state_.topics = table.values();

  context_.journal.clear({key(before.trimmed + 1), key(state_.trimmed + 1)});
  table.walk_by_seq(before.trimmed, [&](const Topic& /*topic*/, const Value& value) {
    if (value.seq() > state_.trimmed) return false;
    if (!value.in->slice.envelope->persistent) return true;
    context_.loop.spend(kStepsToRecover);
    std::string row;
    append_to_row(row, value.slice(), value.in->logged, before.trimmed_offset);
    context_.journal.put(key(value.seq()), std::move(row));
    return true;
  });
  save();
  return true;
}

}  // namespace blaster
