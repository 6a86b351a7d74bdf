#include "broker/domain/queues/job_index.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "broker/domain/queues/job_page.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kJoinedSlots = 96;
constexpr std::size_t kHeadsAtOnce = 16;
constexpr unsigned kDueStates = bit_of(State::ready) | bit_of(State::blocked);
constexpr JobId kMaxOffset = std::numeric_limits<std::uint32_t>::max();

void move_entry(absl::btree_set<std::pair<Time, JobId>>& set, JobId name, Time from, Time to) {
  if (from == to) return;
  if (to != kNever) set.emplace(to, name);
  if (from != kNever) set.erase({from, name});
}

bool has_room_for(const JobPage& page, JobId id) {
  return page.slots.size() < kPageSlots && id - page.name <= kMaxOffset;
}

// What a rescan would find, or a looser `second` and `states`, for a page that is in order and has
// nothing due, after a change of the slot at `changed`. It ends at the first ready job.
PageSummary summary_in_order(const JobPage& page, std::size_t changed, const Ranking& ranking) {
  const auto& was = page.summary;
  const bool none_before = page.name + page.slots[changed].offset == was.best.id &&
                           (was.states & bit_of(State::blocked)) == 0;
  PageSummary summary{.states = was.states};
  for (auto at = none_before ? changed : 0; at < page.slots.size() && summary.best == kNoRank;
       ++at) {
    const auto state = static_cast<State>(page.slots[at].state);
    if (state == State::ready || state == State::blocked) summary.include(page.get(at), ranking);
  }
  summary.second = summary.best;
  return summary;
}

// The value, or kNever if it does not count, without a branch.
Time or_never(bool counts, Time value) {
  const auto mask = -static_cast<Time>(counts);
  return (value & mask) | (kNever & ~mask);
}

// A deep queue does this for every job that it hands out, and the states in a page follow no
// pattern. So the loop has no branches that depend on them.
PageSummary summary_of(const JobPage& page, const Ranking& ranking) {
  PageSummary summary;
  auto best = kNever;
  auto second = kNever;
  std::uint32_t best_offset = 0;
  for (const auto& slot : page.slots) {
    const auto state = static_cast<State>(slot.state);
    const auto time = static_cast<Time>(slot.time);
    const auto score =
        or_never(state == State::ready, ranking.rank_of(0, slot.priority, time).score);
    const auto bit = 1U << slot.state;
    summary.states |= bit;
    summary.oldest = std::min(summary.oldest, or_never((bit & kDueStates) != 0, time));
    second = std::min(second, std::max(best, score));
    best_offset = score < best ? slot.offset : best_offset;
    best = std::min(best, score);
  }
  if (best != kNever) summary.best = {best, page.name + best_offset};
  summary.second = std::max(summary.best, JobRank{second, 0});
  if ((summary.states & 1U << static_cast<unsigned>(State::expired)) != 0) {
    summary.states |= bit_of(State::expired);
  }
  if (page.deadlines.empty() && (summary.states & bit_of(State::delayed)) == 0) return summary;
  for (std::size_t at = 0; at < page.slots.size(); ++at) {
    summary.due = std::min(summary.due, due_time(page.get(at)));
  }
  return summary;
}

// The best `limit` of the jobs that it is given, none of them behind `bound`.
class Shortlist {
 public:
  Shortlist(std::size_t limit, JobRank bound) : limit_{limit}, bound_{bound} {}

  bool admits(std::int64_t score) const { return score <= bound_.score; }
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

JobIndex::JobIndex() = default;
JobIndex::~JobIndex() = default;

JobPage& JobIndex::add_page(JobId name) {
  auto& page = *pages_.emplace_hint(pages_.end(), name, std::make_unique<JobPage>())->second;
  page.name = name;
  return page;
}

JobId JobIndex::append(const JobSlot& slot) {
  auto* page = pages_.empty() ? nullptr : pages_.rbegin()->second.get();
  if (page == nullptr || !has_room_for(*page, slot.id)) page = &add_page(slot.id);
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
  page.summary.states |= bit_of(slot.state);
  if (!outdated) {
    include(page, slot);
  } else if (page.in_order && page.summary.due == kNever && due_time(slot) == kNever) {
    set_summary(page, summary_in_order(page, location.at, ranking_));
  } else {
    rescan(page);
  }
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
    next->page->prefetch_slots();
    if (++next != heads_.end()) next->page->prefetch();
  }
  return page->get(*page->find(rank.id));
}

std::vector<JobSlot> JobIndex::ready(std::optional<JobRank> after, std::size_t limit) const {
  if (limit == 0) return {};
  Shortlist list{limit, bound_of(after, limit)};
  const auto consider = [&](const JobPage& page, std::size_t at) {
    const auto& slot = page.slots[at];
    const auto rank =
        ranking_.rank_of(page.name + slot.offset, slot.priority, static_cast<Time>(slot.time));
    // Few pass, whereas a test of the state alone could not be foreseen.
    if (!list.admits(or_never(static_cast<State>(slot.state) == State::ready, rank.score))) return;
    if (static_cast<State>(slot.state) == State::ready && list.admits(rank) &&
        (!after || *after < rank))
      list.add(rank, page.get(at));
  };
  // In groups, and step by step, so that the processor waits for their memory all at once.
  for (auto next = heads_.begin(); next != heads_.end() && list.admits(next->rank);) {
    const auto first = next;
    for (std::size_t count = 0; count < kHeadsAtOnce && next != heads_.end(); ++count, ++next) {
      next->page->prefetch();
    }
    for (auto head = first; head != next; ++head) {
      const auto& page = *head->page;
      list.admits(page.summary.second) ? page.prefetch_slots() : page.prefetch_slot(head->rank.id);
    }
    for (auto head = first; head != next && list.admits(head->rank); ++head) {
      const auto& page = *head->page;
      if (list.admits(page.summary.second)) {
        for (std::size_t at = 0; at < page.slots.size(); ++at) consider(page, at);
      } else {
        consider(page, *page.find(head->rank.id));
      }
    }
  }
  return list.take();
}

// A rank that at least `count` of the ready jobs after `after` reach, if the heads show one.
JobRank JobIndex::bound_of(std::optional<JobRank> after, std::size_t count) const {
  auto head = after ? heads_.upper_bound(Head{*after}) : heads_.begin();
  for (; head != heads_.end() && count > 1; --count) ++head;
  return head == heads_.end() ? kNoRank : head->rank;
}

// A page's `due` is no later than any of its delayed jobs.
std::vector<JobSlot> JobIndex::delayed(std::optional<JobRank> after, std::size_t limit) const {
  if (limit == 0 || count(State::delayed) == 0) return {};
  Shortlist list{limit, kNoRank};
  for (const auto& [due, name] : dues_) {
    if (!list.admits(JobRank{due, name})) break;
    const auto& page = *pages_.at(name);
    if ((page.summary.states & bit_of(State::delayed)) == 0) continue;
    for (std::size_t at = 0; at < page.slots.size(); ++at) {
      const auto slot = page.get(at);
      const JobRank rank{slot.time, slot.id};
      if (slot.state == State::delayed && list.admits(rank) && (!after || *after < rank)) {
        list.add(rank, slot);
      }
    }
  }
  return list.take();
}

void JobIndex::for_each_tagged(const std::function<void(const JobSlot&)>& visit) const {
  for (const auto& [name, page] : pages_) {
    for (std::size_t at = 0; page->tags && at < page->tags->size(); ++at) visit(page->get(at));
  }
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

std::vector<JobId> JobIndex::page_names(JobId from, std::size_t limit) const {
  std::vector<JobId> names;
  names.reserve(std::min(limit, pages_.size()));
  for (auto at = pages_.lower_bound(from); at != pages_.end() && names.size() < limit; ++at) {
    names.push_back(at->first);
  }
  return names;
}

std::vector<JobSlot> JobIndex::save(JobId name) {
  const auto found = pages_.find(name);
  if (found == pages_.end()) return {};
  found->second->stale = false;
  return found->second->all();
}

void JobIndex::load(JobId name, const std::vector<JobSlot>& slots) {
  add_page(name).push_all(slots);
  for (const auto& slot : slots) ++counter(slot.state);
}

std::vector<std::pair<JobId, JobId>> JobIndex::gaps() const {
  std::vector<std::pair<JobId, JobId>> gaps;
  JobId from = 0;
  for (const auto& [name, page] : pages_) {
    if (from < name) gaps.emplace_back(from, name);
    from = name + page->slots.back().offset + 1;
  }
  gaps.emplace_back(from, std::numeric_limits<JobId>::max());
  return gaps;
}

JobId JobIndex::insert(const JobSlot& slot, JobId gap) {
  const auto after = pages_.upper_bound(slot.id);
  auto* page = after == pages_.begin() ? nullptr : std::prev(after)->second.get();
  if (page == nullptr || page->name < gap || !has_room_for(*page, slot.id))
    page = &add_page(slot.id);
  page->push(slot);
  ++counter(slot.state);
  return page->name;
}

std::optional<JobIndex::Change> JobIndex::restore(const JobSlot& slot) {
  const auto location = locate(slot.id);
  if (location.page == nullptr) return std::nullopt;
  replace(location, slot);
  return Change{location.page->name, !std::exchange(location.page->stale, true)};
}

JobIndex::Waste JobIndex::waste(JobId name) const {
  const auto found = pages_.find(name);
  if (found == pages_.end()) return Waste::little;
  const auto& page = *found->second;
  if (page.gone == page.slots.size()) return Waste::all;
  if (2 * page.gone >= page.slots.size()) return Waste::half;
  return 3 * page.gone >= page.slots.size() ? Waste::third : Waste::little;
}

std::optional<JobIndex::Compaction> JobIndex::compact(JobId name) {
  const auto found = pages_.find(name);
  if (found == pages_.end()) return std::nullopt;
  auto& page = *found->second;
  if (page.gone == 0) return std::nullopt;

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
  page = JobPage{name, {}, {}, {}, page.summary};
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

JobPage* JobIndex::join_previous(JobPage& page) {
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
  if (!heads_.empty() && heads_.begin()->rank.id == id) {
    auto* page = heads_.begin()->page;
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

void JobIndex::rescan(JobPage& page) { set_summary(page, summary_of(page, ranking_)); }

void JobIndex::move_head(JobPage& page, const JobRank& best) {
  const auto was = page.summary.best;
  if (was != kNoRank) {
    const auto head = heads_.begin()->page == &page ? heads_.begin() : heads_.find(Head{was});
    if (best.score == was.score) {
      head->rank = best;
      return;
    }
    heads_.erase(head);
  }
  if (best != kNoRank) heads_.insert({best, &page});
}

void JobIndex::set_summary(JobPage& page, const PageSummary& summary) {
  const auto& was = page.summary;
  if (was.best != summary.best) move_head(page, summary.best);
  move_entry(ages_, page.name, was.oldest, summary.oldest);
  move_entry(dues_, page.name, was.due, summary.due);
  page.summary = summary;
}

}  // namespace blaster::work
