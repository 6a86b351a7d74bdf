#include "broker/domain/queues/job_index.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace blaster::work {
namespace {

constexpr std::size_t kBlockSlots = 128;
constexpr std::size_t kJoinedSlots = 96;
constexpr std::size_t kHeadsAtOnce = 16;
constexpr JobId kMaxOffset = std::numeric_limits<std::uint32_t>::max();
constexpr std::uint32_t kMaxCountedAttempts = (1U << 17) - 1;
constexpr Place kNoPlace{kNever, 0};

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

// A deadline in six bytes. Zero stands for none.
class PackedDeadline {
 public:
  PackedDeadline() = default;
  explicit PackedDeadline(Time deadline) {
    const auto value = deadline == kNever ? 0 : deadline + 1;
    parts_ = {static_cast<std::uint16_t>(value), static_cast<std::uint16_t>(value >> 16),
              static_cast<std::uint16_t>(value >> 32)};
  }
  Time get() const {
    const auto value = Time{parts_[0]} | Time{parts_[1]} << 16 | Time{parts_[2]} << 32;
    return value == 0 ? kNever : value - 1;
  }

 private:
  std::array<std::uint16_t, 3> parts_{};
};

unsigned bit_of(State state) {
  return 1U << static_cast<unsigned>(state == State::expired ? State::dead : state);
}

Time due_time(const Slot& slot) {
  if (slot.state == State::delayed) return std::min(slot.time, slot.deadline);
  return slot.state == State::ready ? slot.deadline : kNever;
}

void move_entry(absl::btree_set<std::pair<Time, JobId>>& set, JobId name, Time from, Time to) {
  if (from == to) return;
  if (to != kNever) set.emplace(to, name);
  if (from != kNever) set.erase({from, name});
}

// The best `limit` of the jobs that it is given, none of them behind `bound`.
class Shortlist {
 public:
  Shortlist(std::size_t limit, Place bound) : limit_{limit}, bound_{bound} {}

  bool admits(const Place& place) const { return place <= bound_; }

  void add(const Place& place, const Slot& slot) {
    jobs_.emplace_back(place, slot);
    if (jobs_.size() == 2 * limit_) cut();
  }

  std::vector<Slot> take() {
    if (jobs_.size() > limit_) cut();
    std::sort(jobs_.begin(), jobs_.end(), kBetter);
    std::vector<Slot> slots;
    slots.reserve(jobs_.size());
    for (const auto& job : jobs_) slots.push_back(job.second);
    return slots;
  }

 private:
  static constexpr auto kBetter = [](const auto& a, const auto& b) { return a.first < b.first; };

  void cut() {
    std::nth_element(jobs_.begin(), jobs_.begin() + (limit_ - 1), jobs_.end(), kBetter);
    jobs_.resize(limit_);
    bound_ = jobs_.back().first;
  }

  std::size_t limit_;
  Place bound_;
  std::vector<std::pair<Place, Slot>> jobs_;
};

}  // namespace

struct JobIndex::Summary {
  Place best = kNoPlace;
  Place second = kNoPlace;  // No other ready job is before this.
  Time oldest = kNever;
  Time due = kNever;
  unsigned states = 0;  // At least those that occur.

  void include(const Slot& slot, const Ranking& ranking) {
    states |= bit_of(slot.state);
    due = std::min(due, due_time(slot));
    if (slot.state != State::ready) return;
    if (const auto place = ranking.place(slot.id, slot.priority, slot.time); place < second) {
      second = std::max(best, place);
      best = std::min(best, place);
    }
    oldest = std::min(oldest, slot.time);
  }
  bool rests_on(const Slot& slot) const {
    if (due != kNever && due_time(slot) == due) return true;
    return slot.state == State::ready && (slot.id == best.id || slot.time == oldest);
  }
};

struct JobIndex::Block {
  JobId name = 0;
  std::vector<PackedSlot> slots;
  std::vector<PackedDeadline> deadlines;  // Ends after the last job that has had one.
  Summary summary;
  std::uint32_t gone = 0;
  bool stale = false;

  Slot get(std::size_t at) const {
    const auto& packed = slots[at];
    return {name + packed.offset,
            packed.priority,
            static_cast<State>(packed.state),
            static_cast<Time>(packed.time),
            at < deadlines.size() ? deadlines[at].get() : kNever,
            static_cast<std::uint32_t>(packed.attempts),
            packed.large != 0,
            packed.annotated != 0};
  }

  // Each step of a search would miss the processor's cache, and ids without gaps need none.
  std::optional<std::size_t> find(JobId id) const {
    const auto offset = id - name;
    if (offset < slots.size() && slots[offset].offset == offset) return offset;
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
  [[gnu::always_inline]] void prefetch_slot(JobId id) const {
    if (id - name < slots.size()) __builtin_prefetch(&slots[id - name]);
  }
  [[gnu::always_inline]] void prefetch_slots() const {
    for (std::size_t at = 0; at < slots.size(); at += kSlotsPerCacheLine) {
      __builtin_prefetch(&slots[at]);
    }
  }

  void set(std::size_t at, const Slot& slot) {
    slots[at] = {static_cast<std::uint32_t>(slot.id - name),
                 slot.priority,
                 static_cast<std::uint64_t>(slot.time),
                 std::min(slot.attempts, kMaxCountedAttempts),
                 static_cast<std::uint64_t>(slot.state),
                 slot.large ? 1U : 0U,
                 slot.annotated ? 1U : 0U};
    if (at >= deadlines.size()) {
      if (slot.deadline == kNever) return;
      deadlines.reserve(slots.capacity());
      deadlines.resize(at + 1);
    }
    deadlines[at] = PackedDeadline{slot.deadline};
  }

  void push(const Slot& slot) {
    if (slots.size() == slots.capacity()) slots.reserve(std::min(kBlockSlots, 2 * slots.size()));
    slots.emplace_back();
    set(slots.size() - 1, slot);
    if (slot.state == State::gone) ++gone;
  }

  void push_all(const std::vector<Slot>& more) {
    slots.reserve(slots.size() + more.size());
    for (const auto& slot : more) push(slot);
  }

  std::vector<Slot> all() const {
    std::vector<Slot> unpacked;
    unpacked.reserve(slots.size());
    for (std::size_t at = 0; at < slots.size(); ++at) unpacked.push_back(get(at));
    return unpacked;
  }
};

JobIndex::JobIndex() = default;
JobIndex::~JobIndex() = default;

JobId JobIndex::append(const Slot& slot) {
  auto* block = blocks_.empty() ? nullptr : blocks_.rbegin()->second.get();
  if (block == nullptr || block->slots.size() == kBlockSlots ||
      slot.id - block->name > kMaxOffset) {
    block = blocks_.emplace_hint(blocks_.end(), slot.id, std::make_unique<Block>())->second.get();
    block->name = slot.id;
  }
  block->push(slot);
  ++counter(slot.state);
  auto summary = block->summary;
  summary.include(slot, ranking_);
  publish(*block, summary);
  return block->name;
}

JobIndex::Change JobIndex::update(const Slot& slot) {
  const auto spot = locate(slot.id);
  assert(spot.block != nullptr);
  auto& block = *spot.block;
  const bool shaken = block.summary.rests_on(block.get(spot.at));
  replace(spot, slot);
  if (shaken) {
    rescan(block);
  } else {
    auto summary = block.summary;
    summary.include(slot, ranking_);
    publish(block, summary);
  }
  return {block.name, !std::exchange(block.stale, true)};
}

std::optional<Slot> JobIndex::find(JobId id) const {
  const auto spot = locate(id);
  if (spot.block == nullptr) return std::nullopt;
  const auto slot = spot.block->get(spot.at);
  if (slot.state == State::gone) return std::nullopt;
  return slot;
}

std::optional<Slot> JobIndex::best() const {
  if (heads_.empty()) return std::nullopt;
  // In a deep queue the next blocks are far out of the processor's cache, and soon needed.
  auto next = heads_.begin();
  const auto& [place, block] = *next;
  if (++next != heads_.end()) {
    next->second->prefetch_slots();
    if (++next != heads_.end()) next->second->prefetch();
  }
  return block->get(*block->find(place.id));
}

std::vector<Slot> JobIndex::ready(std::optional<Place> after, std::size_t limit) const {
  if (limit == 0) return {};
  Shortlist list{limit, bound_of(after, limit)};
  const auto consider = [&](const Slot& slot) {
    if (slot.state != State::ready) return;
    const auto place = ranking_.place(slot.id, slot.priority, slot.time);
    if (list.admits(place) && (!after || *after < place)) list.add(place, slot);
  };
  // In groups, and step by step, so that the processor waits for their memory all at once.
  for (auto next = heads_.begin(); next != heads_.end() && list.admits(next->first);) {
    const auto first = next;
    for (std::size_t count = 0; count < kHeadsAtOnce && next != heads_.end(); ++count, ++next) {
      next->second->prefetch();
    }
    for (auto head = first; head != next; ++head) head->second->prefetch_slot(head->first.id);
    for (auto head = first; head != next && list.admits(head->first); ++head) {
      const auto& block = *head->second;
      if (list.admits(block.summary.second)) {
        for (std::size_t at = 0; at < block.slots.size(); ++at) consider(block.get(at));
      } else {
        consider(block.get(*block.find(head->first.id)));
      }
    }
  }
  return list.take();
}

// A place that at least `count` of the ready jobs after `after` reach, if the heads show one.
Place JobIndex::bound_of(std::optional<Place> after, std::size_t count) const {
  auto head = after ? heads_.upper_bound(*after) : heads_.begin();
  for (; head != heads_.end() && count > 1; --count) ++head;
  return head == heads_.end() ? kNoPlace : head->first;
}

std::vector<Slot> JobIndex::in_state(State state, JobId from, std::size_t limit) const {
  std::vector<Slot> slots;
  if (count(state) == 0) return slots;
  auto next = blocks_.upper_bound(from);
  if (next != blocks_.begin()) --next;
  for (; next != blocks_.end() && slots.size() < limit; ++next) {
    const auto& block = *next->second;
    if ((block.summary.states & bit_of(state)) == 0) continue;
    for (std::size_t at = 0; at < block.slots.size() && slots.size() < limit; ++at) {
      const auto slot = block.get(at);
      if (slot.id >= from && bit_of(slot.state) == bit_of(state)) slots.push_back(slot);
    }
  }
  return slots;
}

std::vector<Slot> JobIndex::due(Time now) const {
  if (next_due() > now) return {};
  auto slots = blocks_.at(dues_.begin()->second)->all();
  std::erase_if(slots, [now](const Slot& slot) { return due_time(slot) > now; });
  return slots;
}

std::size_t JobIndex::count(State state) const {
  const auto own = counts_[static_cast<std::size_t>(state)];
  return state == State::dead ? own + count(State::expired) : own;
}

std::size_t JobIndex::live() const {
  return count(State::ready) + count(State::delayed) + count(State::leased) + count(State::dead);
}

void JobIndex::rank(Ranking ranking) {
  ranking_ = ranking;
  for (auto& entry : blocks_) rescan(*entry.second);
}

std::vector<JobId> JobIndex::block_names() const {
  std::vector<JobId> names;
  names.reserve(blocks_.size());
  for (const auto& entry : blocks_) names.push_back(entry.first);
  return names;
}

std::vector<Slot> JobIndex::save(JobId name) {
  const auto found = blocks_.find(name);
  if (found == blocks_.end()) return {};
  found->second->stale = false;
  return found->second->all();
}

void JobIndex::load(JobId name, const std::vector<Slot>& slots) {
  auto& block = *blocks_.emplace_hint(blocks_.end(), name, std::make_unique<Block>())->second;
  block.name = name;
  block.push_all(slots);
  for (const auto& slot : slots) ++counter(slot.state);
}

std::optional<JobIndex::Change> JobIndex::restore(const Slot& slot) {
  const auto spot = locate(slot.id);
  if (spot.block == nullptr) return std::nullopt;
  replace(spot, slot);
  return Change{spot.block->name, !std::exchange(spot.block->stale, true)};
}

std::optional<JobIndex::Compaction> JobIndex::compact(JobId name, bool at_once) {
  const auto found = blocks_.find(name);
  if (found == blocks_.end()) return std::nullopt;
  auto& block = *found->second;
  if (block.gone == 0 || (!at_once && 2 * block.gone < block.slots.size())) return std::nullopt;

  Compaction done;
  std::vector<Slot> kept;
  bool in_run = false;
  for (const auto& slot : block.all()) {
    const bool gone = slot.state == State::gone;
    if (gone && !in_run) done.runs.emplace_back();
    (gone ? done.runs.back() : kept).push_back(slot);
    in_run = gone;
  }
  counter(State::gone) -= block.gone;
  block = Block{name, {}, {}, block.summary};
  block.push_all(kept);

  if (!kept.empty()) {
    const auto* previous = join_previous(block);
    done.block = previous != nullptr ? previous->name : name;
  }
  if (done.block != name) {
    publish(block, {});
    blocks_.erase(found);
  }
  return done;
}

JobIndex::Block* JobIndex::join_previous(Block& block) {
  const auto found = blocks_.find(block.name);
  if (found == blocks_.begin()) return nullptr;
  auto& previous = *std::prev(found)->second;
  if (previous.slots.size() + block.slots.size() > kJoinedSlots ||
      block.name + block.slots.back().offset - previous.name > kMaxOffset) {
    return nullptr;
  }
  publish(block, {});
  previous.push_all(block.all());
  rescan(previous);
  return &previous;
}

JobIndex::Spot JobIndex::locate(JobId id) const {
  if (!heads_.empty() && heads_.begin()->first.id == id) {
    auto* block = heads_.begin()->second;
    return {block, *block->find(id)};
  }
  const auto after = blocks_.upper_bound(id);
  if (after == blocks_.begin()) return {};
  auto& block = *std::prev(after)->second;
  const auto at = block.find(id);
  return at ? Spot{&block, *at} : Spot{};
}

void JobIndex::replace(const Spot& spot, const Slot& slot) {
  auto& block = *spot.block;
  const auto was = static_cast<State>(block.slots[spot.at].state);
  --counter(was);
  ++counter(slot.state);
  if (was == State::gone) --block.gone;
  if (slot.state == State::gone) ++block.gone;
  block.set(spot.at, slot);
}

void JobIndex::rescan(Block& block) {
  Summary summary;
  for (std::size_t at = 0; at < block.slots.size(); ++at) summary.include(block.get(at), ranking_);
  publish(block, summary);
}

void JobIndex::publish(Block& block, const Summary& summary) {
  const auto& was = block.summary;
  if (was.best != summary.best) {
    if (summary.best != kNoPlace) heads_.emplace(summary.best, &block);
    if (was.best != kNoPlace) heads_.erase(was.best);
  }
  move_entry(ages_, block.name, was.oldest, summary.oldest);
  move_entry(dues_, block.name, was.due, summary.due);
  block.summary = summary;
}

}  // namespace blaster::work
