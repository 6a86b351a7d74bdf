#pragma once

// The pages of a JobIndex, which alone uses them.

#include <algorithm>
#include <boost/endian/arithmetic.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "broker/domain/queues/job_slot.hpp"

namespace blaster::work {

constexpr JobRank kNoRank{kNever, 0};
constexpr std::uint32_t kMaxCountedAttempts = (1U << 17) - 1;
constexpr std::size_t kPageSlots = 128;

struct PackedSlot {
  std::uint32_t offset;
  std::int32_t priority;
  std::uint64_t time : 42;
  std::uint64_t attempts : 17;
  std::uint64_t state : 3;
  std::uint64_t large : 1;
  std::uint64_t annotated : 1;
};
static_assert(sizeof(PackedSlot) == 16);
constexpr std::size_t kSlotsPerCacheLine = 4;

// A deadline in six bytes: one more than the time, so that zero can stand for none.
using PackedDeadline = boost::endian::little_int48_t;

struct PackedTags {
  std::uint64_t key : 63;
  std::uint64_t has_turn : 1;
  std::uint64_t unique;
};

constexpr unsigned bit_of(State state) {
  return 1U << static_cast<unsigned>(state == State::expired ? State::dead : state);
}

inline Time due_time(const JobSlot& slot) {
  if (slot.state == State::delayed) return std::min(slot.time, slot.deadline);
  return slot.due() ? slot.deadline : kNever;
}

struct PageSummary {
  JobRank best = kNoRank;
  JobRank second = kNoRank;  // No other ready job is before this.
  Time oldest = kNever;
  Time due = kNever;
  unsigned states = 0;  // At least those that occur.

  void include(const JobSlot& slot, const Ranking& ranking) {
    states |= bit_of(slot.state);
    due = std::min(due, due_time(slot));
    if (slot.due()) oldest = std::min(oldest, slot.time);
    if (slot.state != State::ready) return;
    if (const auto rank = ranking.rank_of(slot.id, slot.priority, slot.time); rank < second) {
      second = std::max(best, rank);
      best = std::min(best, rank);
    }
  }
  bool rests_on(const JobSlot& slot) const {
    if (due != kNever && due_time(slot) == due) return true;
    return slot.due() && (slot.id == best.id || slot.time == oldest);
  }
};

struct JobPage {
  JobId name = 0;
  std::vector<PackedSlot> slots;
  std::vector<PackedDeadline> deadlines;          // Ends after the last job that has had one.
  std::unique_ptr<std::vector<PackedTags>> tags;  // The same.
  PageSummary summary;
  std::uint32_t gone = 0;
  bool stale = false;
  // All its jobs have one priority, and none has an earlier time than those before it. Under any
  // Ranking they then rank as they lie.
  bool in_order = true;

  [[gnu::always_inline]] JobSlot get(std::size_t at) const {
    const auto& packed = slots[at];
    const auto tag = tags && at < tags->size() ? (*tags)[at] : PackedTags{};
    return {name + packed.offset,
            packed.priority,
            static_cast<State>(packed.state),
            static_cast<Time>(packed.time),
            at < deadlines.size() && deadlines[at] != 0 ? deadlines[at] - 1 : kNever,
            static_cast<std::uint32_t>(packed.attempts),
            packed.large != 0,
            packed.annotated != 0,
            tag.has_turn != 0,
            tag.key,
            tag.unique};
  }

  // Each step of a search would miss the processor's cache, and ids without gaps need none.
  std::optional<std::size_t> find(JobId id) const {
    const auto offset = id - name;
    if (offset < slots.size() && slots[offset].offset == offset) return offset;
    prefetch_slots();
    const auto found = std::partition_point(slots.begin(), slots.end(),
                                            [offset](const auto& s) { return s.offset < offset; });
    if (found == slots.end() || found->offset != offset) return std::nullopt;
    return found - slots.begin();
  }

  // g++ drops calls of functions that only prefetch, unless it has inlined them.
  [[gnu::always_inline]] void prefetch() const {
    __builtin_prefetch(this);
    __builtin_prefetch(&summary);
    __builtin_prefetch(&stale);
  }
  // Only in a full page is a job's place known beforehand.
  [[gnu::always_inline]] void prefetch_slot(JobId id) const {
    if (slots.size() < kPageSlots) return prefetch_slots();
    if (id - name < slots.size()) __builtin_prefetch(&slots[id - name]);
  }
  [[gnu::always_inline]] void prefetch_slots() const {
    for (std::size_t at = 0; at < slots.size(); at += kSlotsPerCacheLine) {
      __builtin_prefetch(&slots[at]);
    }
  }

  void set(std::size_t at, const JobSlot& slot) {
    slots[at] = {static_cast<std::uint32_t>(slot.id - name),
                 slot.priority,
                 static_cast<std::uint64_t>(slot.time),
                 std::min(slot.attempts, kMaxCountedAttempts),
                 static_cast<std::uint64_t>(slot.state),
                 slot.large ? 1U : 0U,
                 slot.annotated ? 1U : 0U};
    in_order = in_order && follows(at) && follows(at + 1);
    if (slot.key != 0 || slot.unique != 0) set_tags(at, slot);
    if (at >= deadlines.size()) {
      if (slot.deadline == kNever) return;
      deadlines.reserve(slots.capacity());
      deadlines.resize(at + 1, 0);
    }
    deadlines[at] = slot.deadline == kNever ? 0 : slot.deadline + 1;
  }

  void set_tags(std::size_t at, const JobSlot& slot) {
    if (!tags) tags = std::make_unique<std::vector<PackedTags>>();
    if (at >= tags->size()) {
      tags->reserve(slots.capacity());
      tags->resize(at + 1);
    }
    (*tags)[at] = {slot.key, slot.has_turn ? 1U : 0U, slot.unique};
  }

  bool follows(std::size_t at) const {
    return at == 0 || at >= slots.size() ||
           (slots[at].priority == slots[at - 1].priority && slots[at].time >= slots[at - 1].time);
  }

  void push(const JobSlot& slot) {
    if (slots.size() == slots.capacity()) slots.reserve(std::min(kPageSlots, 2 * slots.size()));
    slots.emplace_back();
    set(slots.size() - 1, slot);
    if (slot.state == State::gone) ++gone;
  }

  void push_all(const std::vector<JobSlot>& more) {
    slots.reserve(slots.size() + more.size());
    for (const auto& slot : more) push(slot);
  }

  std::vector<JobSlot> all() const {
    std::vector<JobSlot> unpacked;
    unpacked.reserve(slots.size());
    for (std::size_t at = 0; at < slots.size(); ++at) unpacked.push_back(get(at));
    return unpacked;
  }
};

}  // namespace blaster::work
