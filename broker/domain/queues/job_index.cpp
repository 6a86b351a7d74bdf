#include "broker/domain/queues/job_index.hpp"

#include <algorithm>
#include <boost/endian/arithmetic.hpp>
#include <cassert>
#include <utility>

namespace blaster::work {
namespace {

constexpr std::size_t kPageSlots = 128;
constexpr std::size_t kJoinedSlots = 96;
constexpr std::size_t kHeadsAtOnce = 16;
constexpr JobId kMaxOffset = std::numeric_limits<std::uint32_t>::max();
constexpr std::uint32_t kMaxCountedAttempts = (1U << 17) - 1;
constexpr JobRank kNoRank{kNever, 0};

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

unsigned bit_of(State state) {
  return 1U << static_cast<unsigned>(state == State::expired ? State::dead : state);
}

Time due_time(const JobSlot& slot) {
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
  Shortlist(std::size_t limit, JobRank bound) : limit_{limit}, bound_{bound} {}

  bool admits(const JobRank& rank) const { return rank <= bound_; }

  void add(const JobRank& rank, const JobSlot& slot) {
    jobs_.emplace_back(rank, slot);
    if (jobs_.size() == 2 * limit_) cut();
  }

  std::vector<JobSlot> take() {
    if (jobs_.size() > limit_) cut();
    std::ranges::sort(jobs_, kBetter);
    std::vector<JobSlot> slots;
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
  JobRank bound_;
  std::vector<std::pair<JobRank, JobSlot>> jobs_;
};

}  // namespace

struct JobIndex::Summary {
  JobRank best = kNoRank;
  JobRank second = kNoRank;  // No other ready job is before this.
  Time oldest = kNever;
  Time due = kNever;
  unsigned states = 0;  // At least those that occur.

  void include(const JobSlot& slot, const Ranking& ranking) {
    states |= bit_of(slot.state);
    due = std::min(due, due_time(slot));
    if (slot.state != State::ready) return;
    if (const auto rank = ranking.rank_of(slot.id, slot.priority, slot.time); rank < second) {
      second = std::max(best, rank);
      best = std::min(best, rank);
    }
    oldest = std::min(oldest, slot.time);
  }
  bool rests_on(const JobSlot& slot) const {
    if (due != kNever && due_time(slot) == due) return true;
    return slot.state == State::ready && (slot.id == best.id || slot.time == oldest);
  }
};

struct JobIndex::JobPage {
  JobId name = 0;
  std::vector<PackedSlot> slots;
  std::vector<PackedDeadline> deadlines;  // Ends after the last job that has had one.
  Summary summary;
  std::uint32_t gone = 0;
  bool stale = false;

  JobSlot get(std::size_t at) const {
    const auto& packed = slots[at];
    return {name + packed.offset,
            packed.priority,
            static_cast<State>(packed.state),
            static_cast<Time>(packed.time),
            at < deadlines.size() && deadlines[at] != 0 ? deadlines[at] - 1 : kNever,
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

  void set(std::size_t at, const JobSlot& slot) {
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
      deadlines.resize(at + 1, 0);
    }
    deadlines[at] = slot.deadline == kNever ? 0 : slot.deadline + 1;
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

JobIndex::JobIndex() = default;
JobIndex::~JobIndex() = default;

JobId JobIndex::append(const JobSlot& slot) {
  auto* page = pages_.empty() ? nullptr : pages_.rbegin()->second.get();
  if (page == nullptr || page->slots.size() == kPageSlots || slot.id - page->name > kMaxOffset) {
    page = pages_.emplace_hint(pages_.end(), slot.id, std::make_unique<JobPage>())->second.get();
    page->name = slot.id;
  }
  page->push(slot);
  ++counter(slot.state);
  include(*page, slot);
  return page->name;
}

JobIndex::Change JobIndex::update(const JobSlot& slot) {
  const auto location = locate(slot.id);
  assert(location.page != nullptr);
  auto& page = *location.page;
  const bool outdated = page.summary.rests_on(page.get(location.at));
  replace(location, slot);
  outdated ? rescan(page) : include(page, slot);
  return {page.name, !std::exchange(page.stale, true)};
}

std::optional<JobSlot> JobIndex::find(JobId id) const {
  const auto location = locate(id);
  if (location.page == nullptr) return std::nullopt;
  const auto slot = location.page->get(location.at);
  if (slot.state == State::gone) return std::nullopt;
  return slot;
}

std::optional<JobSlot> JobIndex::best() const {
  if (heads_.empty()) return std::nullopt;
  // In a deep queue the next pages are far out of the processor's cache, and soon needed.
  auto next = heads_.begin();
  const auto& [rank, page] = *next;
  if (++next != heads_.end()) {
    next->second->prefetch_slots();
    if (++next != heads_.end()) next->second->prefetch();
  }
  return page->get(*page->find(rank.id));
}

std::vector<JobSlot> JobIndex::ready(std::optional<JobRank> after, std::size_t limit) const {
  if (limit == 0) return {};
  Shortlist list{limit, bound_of(after, limit)};
  const auto consider = [&](const JobSlot& slot) {
    if (slot.state != State::ready) return;
    const auto rank = ranking_.rank_of(slot.id, slot.priority, slot.time);
    if (list.admits(rank) && (!after || *after < rank)) list.add(rank, slot);
  };
  // In groups, and step by step, so that the processor waits for their memory all at once.
  for (auto next = heads_.begin(); next != heads_.end() && list.admits(next->first);) {
    const auto first = next;
    for (std::size_t count = 0; count < kHeadsAtOnce && next != heads_.end(); ++count, ++next) {
      next->second->prefetch();
    }
    for (auto head = first; head != next; ++head) head->second->prefetch_slot(head->first.id);
    for (auto head = first; head != next && list.admits(head->first); ++head) {
      const auto& page = *head->second;
      if (list.admits(page.summary.second)) {
        for (std::size_t at = 0; at < page.slots.size(); ++at) consider(page.get(at));
      } else {
        consider(page.get(*page.find(head->first.id)));
      }
    }
  }
  return list.take();
}

// A rank that at least `count` of the ready jobs after `after` reach, if the heads show one.
JobRank JobIndex::bound_of(std::optional<JobRank> after, std::size_t count) const {
  auto head = after ? heads_.upper_bound(*after) : heads_.begin();
  for (; head != heads_.end() && count > 1; --count) ++head;
  return head == heads_.end() ? kNoRank : head->first;
}

std::vector<JobSlot> JobIndex::in_state(State state, JobId from, std::size_t limit) const {
  std::vector<JobSlot> slots;
  if (count(state) == 0) return slots;
  auto next = pages_.upper_bound(from);
  if (next != pages_.begin()) --next;
  for (; next != pages_.end() && slots.size() < limit; ++next) {
    const auto& page = *next->second;
    if ((page.summary.states & bit_of(state)) == 0) continue;
    for (std::size_t at = 0; at < page.slots.size() && slots.size() < limit; ++at) {
      const auto slot = page.get(at);
      if (slot.id >= from && bit_of(slot.state) == bit_of(state)) slots.push_back(slot);
    }
  }
  return slots;
}

std::vector<JobSlot> JobIndex::due(Time now) const {
  if (next_due() > now) return {};
  auto slots = pages_.at(dues_.begin()->second)->all();
  std::erase_if(slots, [now](const JobSlot& slot) { return due_time(slot) > now; });
  return slots;
}

void JobIndex::rank(Ranking ranking) {
  ranking_ = ranking;
  for (auto& entry : pages_) rescan(*entry.second);
}

std::vector<JobId> JobIndex::page_names() const {
  std::vector<JobId> names;
  names.reserve(pages_.size());
  for (const auto& entry : pages_) names.push_back(entry.first);
  return names;
}

std::vector<JobSlot> JobIndex::save(JobId name) {
  const auto found = pages_.find(name);
  if (found == pages_.end()) return {};
  found->second->stale = false;
  return found->second->all();
}

void JobIndex::load(JobId name, const std::vector<JobSlot>& slots) {
  auto& page = *pages_.emplace_hint(pages_.end(), name, std::make_unique<JobPage>())->second;
  page.name = name;
  page.push_all(slots);
  for (const auto& slot : slots) ++counter(slot.state);
}

std::optional<JobIndex::Change> JobIndex::restore(const JobSlot& slot) {
  const auto location = locate(slot.id);
  if (location.page == nullptr) return std::nullopt;
  replace(location, slot);
  return Change{location.page->name, !std::exchange(location.page->stale, true)};
}

std::optional<JobIndex::Compaction> JobIndex::compact(JobId name, bool at_once) {
  const auto found = pages_.find(name);
  if (found == pages_.end()) return std::nullopt;
  auto& page = *found->second;
  if (page.gone == 0 || (!at_once && 2 * page.gone < page.slots.size())) return std::nullopt;

  Compaction done;
  std::vector<JobSlot> kept;
  bool in_run = false;
  for (const auto& slot : page.all()) {
    const bool gone = slot.state == State::gone;
    if (gone && !in_run) done.runs.emplace_back();
    (gone ? done.runs.back() : kept).push_back(slot);
    in_run = gone;
  }
  counter(State::gone) -= page.gone;
  page = JobPage{name, {}, {}, page.summary};
  page.push_all(kept);

  if (!kept.empty()) {
    const auto* previous = join_previous(page);
    done.page = previous != nullptr ? previous->name : name;
  }
  if (done.page != name) {
    set_summary(page, {});
    pages_.erase(found);
  }
  return done;
}

JobIndex::JobPage* JobIndex::join_previous(JobPage& page) {
  const auto found = pages_.find(page.name);
  if (found == pages_.begin()) return nullptr;
  auto& previous = *std::prev(found)->second;
  if (previous.slots.size() + page.slots.size() > kJoinedSlots ||
      page.name + page.slots.back().offset - previous.name > kMaxOffset) {
    return nullptr;
  }
  set_summary(page, {});
  previous.push_all(page.all());
  rescan(previous);
  return &previous;
}

JobIndex::Location JobIndex::locate(JobId id) const {
  if (!heads_.empty() && heads_.begin()->first.id == id) {
    auto* page = heads_.begin()->second;
    return {page, *page->find(id)};
  }
  const auto after = pages_.upper_bound(id);
  if (after == pages_.begin()) return {};
  auto& page = *std::prev(after)->second;
  const auto at = page.find(id);
  return at ? Location{&page, *at} : Location{};
}

void JobIndex::replace(const Location& location, const JobSlot& slot) {
  auto& page = *location.page;
  const auto was = static_cast<State>(page.slots[location.at].state);
  --counter(was);
  ++counter(slot.state);
  if (was == State::gone) --page.gone;
  if (slot.state == State::gone) ++page.gone;
  page.set(location.at, slot);
}

void JobIndex::include(JobPage& page, const JobSlot& slot) {
  auto summary = page.summary;
  summary.include(slot, ranking_);
  set_summary(page, summary);
}

void JobIndex::rescan(JobPage& page) {
  Summary summary;
  for (std::size_t at = 0; at < page.slots.size(); ++at) summary.include(page.get(at), ranking_);
  set_summary(page, summary);
}

void JobIndex::set_summary(JobPage& page, const Summary& summary) {
  const auto& was = page.summary;
  if (was.best != summary.best) {
    if (summary.best != kNoRank) heads_.emplace(summary.best, &page);
    if (was.best != kNoRank) heads_.erase(was.best);
  }
  move_entry(ages_, page.name, was.oldest, summary.oldest);
  move_entry(dues_, page.name, was.due, summary.due);
  page.summary = summary;
}

}  // namespace blaster::work
