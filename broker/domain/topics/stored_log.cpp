#include "broker/domain/topics/stored_log.hpp"

#include <limits>

#include "client/wire/binary.hpp"

namespace blaster {
namespace {

constexpr Seq kReservedBlock = Seq{1} << 22;
constexpr Seq kLastSeq = std::numeric_limits<Seq>::max() - 1;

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
      return (bytes += stored.entry->bytes()) < 4 * kMiB;
    });
    if (piece.empty()) break;
    for (const auto& stored : piece) {
      after = stored.entry->seq;
      if (after > state_.trimmed) ++count_;
      replay(stored);
    }
    last = std::max(last, after);
    end_offset_ = std::max(end_offset_, piece.back().end);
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

void StoredLog::store(const Message& entry) {
  establish();
  const auto body = encode_message(entry);
  std::string record;
  record.reserve(body.size() + 16);
  binary::put_varint(record, binary::zigzag(context_.loop.wall_millis()));
  binary::put_varint(record, end_offset_);
  record += body;
  end_offset_ += body.size();
  ++count_;
  context_.journal.put(key(entry.seq), std::move(record));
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

void StoredLog::release(const Message& entry) {
  if (entry.seq <= state_.trimmed && entry.envelope->persistent) {
    context_.journal.erase(key(entry.seq));
  }
}

// It matters on disk only once such an erasure has left the stored log too, which trim sees to
// for the later ones.
void StoredLog::forget_through(Seq seq) {
  if (seq <= state_.forgotten) return;
  state_.forgotten = seq;
  if (seq <= state_.trimmed) save();
}

void StoredLog::walk(Seq after, Seq through, const Visit& visit) const {
  if (after >= through) return;
  EnvelopePtr last;  // Neighbours share one again, as they did before they were stored.
  context_.journal.scan({key(after + 1), key(through + 1)}, [&](auto /*key*/, auto record) {
    binary::Input input{record};
    Stored stored;
    stored.logged = binary::unzigzag(input.varint());
    stored.offset = input.varint();
    stored.end = stored.offset + input.rest().size();
    auto entry = decode_message(input.rest());
    if (last && *last == *entry.envelope) entry.envelope = last;
    last = entry.envelope;
    stored.entry = std::make_shared<const Message>(std::move(entry));
    return visit(stored);
  });
}

LogPage StoredLog::read(const Selector& selector, Seq after, Seq through) const {
  LogPage page{.through = through};
  PageBudget budget;
  walk(after, through, [&](const Stored& stored) {
    budget.step(selector.cost() + 1 + stored.entry->data.size() / kKiB);
    if (selector.matches(*stored.entry)) budget.take(page, stored.entry);
    if (budget.spent()) page.through = stored.entry->seq;
    return !budget.spent();
  });
  return page;
}

Seq StoredLog::locate(std::int64_t wall_millis, Seq head) const {
  Seq found = 0;
  for (Seq limit = head; found < limit;) {
    const auto middle = found + (limit - found) / 2;
    std::optional<Stored> next;
    walk(middle, limit, [&](const Stored& stored) {
      next = stored;
      return false;
    });
    if (next && next->logged < wall_millis) {
      found = next->entry->seq;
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

bool StoredLog::trim(Seq limit, const std::function<bool(const Message&)>& kept) {
  const auto& limits = context_.limits;
  const auto before = state_.trimmed;
  std::vector<KeyRange> removed;
  auto from = before + 1;
  PageBudget budget;
  walk(before, limit, [&](const Stored& stored) {
    if (count_ <= limits.log_messages && end_offset_ - stored.end < limits.log_bytes) return false;
    const auto seq = stored.entry->seq;
    if (kept(*stored.entry)) {
      removed.push_back({key(from), key(seq)});
      from = seq + 1;
    }
    --count_;
    state_.trimmed = seq;
    state_.trimmed_offset = stored.end;
    budget.step(1 + stored.entry->data.size() / (4 * kKiB));
    return !budget.spent();
  });
  if (state_.trimmed == before) return false;
  removed.push_back({key(from), key(state_.trimmed + 1)});
  for (auto& range : removed) context_.journal.clear(std::move(range));
  save();
  return true;
}

}  // namespace blaster
