#include "broker/domain/queues/queue_state.hpp"

namespace blaster::work {
namespace {

// The log is swept when its weight passes kLogWeight and kChangesPerPage for each page that it
// touches, which bounds both the time to replay it and the pages rewritten for each change. A
// short queue's log and pages then fit in one of the store's pages.
constexpr std::size_t kLogWeight = 1024;
constexpr std::size_t kChangesPerPage = 48;
// A sweep keeps pace with new changes, which spreads its cost over most of the time to the next.
constexpr std::size_t kChangesPerSweptPage = 32;
constexpr std::size_t kSweptPerCommit = 64;
constexpr std::size_t kPagesClearedPerCommit = 64;
constexpr std::size_t kShortestClearedRun = 4;
constexpr std::uint64_t kRememberedLosses = 100'000;
constexpr Time kToleratedDrift = 1000;
constexpr std::int64_t kReclaimedInLull = 1024;
constexpr std::size_t kPagesCompactedTogether = 12;
constexpr std::size_t kLongBacklogPages = 256;
constexpr JobId kFinishedPerReclaimed = 8;
constexpr JobId kNewestJobs = 1024;

}  // namespace

bool QueueState::wall_clock_stepped() const {
  const auto by_wall = context_.loop.wall_millis() - counters_.wall;
  return std::abs(by_wall - (now() - counters_.time)) > kToleratedDrift;
}

void QueueState::record_time() {
  counters_.time = now();
  counters_.wall = context_.loop.wall_millis();
}

void QueueState::touch() {
  record_time();
  if (std::exchange(touched_, true)) return;
  context_.journal.before_commit(lifetime_.guard([this] { flush(); }));
}

Queue& QueueState::create(std::string key) {
  auto fresh = std::make_unique<Queue>();
  fresh->key = std::move(key);
  fresh->number = take_ids(1);
  auto& queue = adopt(std::move(fresh));
  save_settings(queue);
  return queue;
}

Queue& QueueState::adopt(std::unique_ptr<Queue> queue) {
  auto& adopted = *queue;
  by_key_.emplace(adopted.key, &adopted);
  by_number_.emplace(adopted.number, &adopted);
  queues_.emplace(std::string_view{adopted.key}, std::move(queue));
  return adopted;
}

void QueueState::save_settings(Queue& queue) {
  write_settings(queue, Section::queues);
  write_settings(queue, Section::copies);
  if (queue.ranking() != queue.jobs.ranking()) queue.jobs.rank(queue.ranking());
  touch();
}

void QueueState::write_settings(const Queue& queue, Section section) {
  context_.journal.put(keys_(section, queue.number), binary::encode(queue));
}

void QueueState::save_soon(const Queue& queue) {
  unsaved_.insert(queue.number);
  touch();
}

void QueueState::destroy(Queue& queue) {
  auto& journal = context_.journal;
  journal.erase(keys_(Section::queues, queue.number));
  journal.erase(keys_(Section::copies, queue.number));
  if (!queue.jobs.empty()) {
    journal.clear(keys_.all(Section::pages, queue.number));
    journal.put(keys_(Section::deleted, queue.number), "");
    auto& cuts = deleted_.emplace_back(Deleted{queue.number, {}}).cuts;
    const auto names = queue.jobs.page_names();
    for (auto at = names.size(); at > kPagesClearedPerCommit;) {
      at -= kPagesClearedPerCommit;
      cuts.push_back(names[at]);
    }
  }
  touch();
  stale_.erase(stale_.lower_bound({queue.number, 0}), stale_.lower_bound({queue.number + 1, 0}));
  jobs_ -= queue.jobs.live();
  reschedule(queue, kNever);
  by_key_.erase(queue.key);
  by_number_.erase(queue.number);
  queues_.erase(queues_.find(std::string_view{queue.key}));
}

void QueueState::add(Queue& queue, const JobSlot& slot) {
  const PageName page{queue.number, queue.jobs.append(slot)};
  if (to_write_.empty() || *to_write_.rbegin() != page) to_write_.insert(page);
  ++jobs_;
  ++reclaimable_;
  reschedule(queue, queue.jobs.next_due());
  touch();
}

void QueueState::change(Queue& queue, const JobSlot& slot, Lease* lease) {
  changes_.add_change(queue.number, slot, lease);
  if (changes_.size() >= kShortRecordBytes) write_changes();
  if (lease != nullptr) {
    lease->queue = queue.number;
    leases_.set(slot.id, std::move(*lease));
  } else {
    leases_.erase(slot.id);
  }
  jobs_ -= queue.jobs.live();
  const auto change = queue.jobs.update(slot);
  const PageName page{queue.number, change.page};
  jobs_ += queue.jobs.live();
  reschedule(queue, queue.jobs.next_due());

  ++log_weight_;
  if (change.first) stale_.insert(page);
  if (slot.state == State::gone) {
    if (slot.id % kFinishedPerReclaimed == 0) ++reclaimable_;
    if (thinned_.empty() || thinned_.back() != page) thinned_.push_back(page);
  }
  touch();
}

void QueueState::reschedule(Queue& queue, Time due) {
  if (due == queue.due) return;
  by_due_.erase({queue.due, queue.number});
  if (due != kNever) by_due_.emplace(due, queue.number);
  queue.due = due;
}

void QueueState::record_loss(const Lease& lease) {
  context_.journal.put(keys_(Section::lost, lease.fence), numbered("", lease.queue));
  touch();
  if (++counters_.losses < kRememberedLosses) return;
  counters_.losses = 0;
  counters_.remembered_from = std::exchange(counters_.losses_from, counters_.fences);
  context_.journal.clear({keys_(Section::lost), keys_(Section::lost, counters_.remembered_from)});
}

std::optional<std::uint64_t> QueueState::queue_of_loss(std::uint64_t fence) const {
  const auto stored = context_.journal.get(keys_(Section::lost, fence));
  if (!stored) return std::nullopt;
  return number_of(*stored);
}

void QueueState::write_changes() {
  context_.journal.put(keys_(Section::changes, log_end_++), changes_.take());
  log_weight_ += kLogRecordWeight;
}

void QueueState::flush() {
  if (!changes_.empty()) write_changes();
  reclaim();
  for (const auto number : std::exchange(unsaved_, {})) {
    if (const auto* queue = find(number)) write_settings(*queue, Section::queues);
  }
  for (const auto& name : to_write_) write_page(name);
  to_write_.clear();
  sweep();
  clear_deleted();
  write_counters();
  touched_ = false;
  if (sweep_due() || !deleted_.empty()) chores_.soon();
  sweep_ || next_to_compact() ? lull_.after(kLull) : lull_.cancel();
}

void QueueState::write_counters() {
  record_time();
  auto record = binary::encode(counters_);
  if (std::exchange(copy_counters_, false)) {
    context_.journal.put(keys_(Section::copies, kCountersCopy), record);
  }
  if (std::exchange(copy_queues_, false)) {
    for (const auto& entry : queues_) write_settings(*entry.second, Section::copies);
  }
  context_.journal.put(keys_(Section::state), std::move(record));
}

bool QueueState::has_backlog() const { return sparse_.size() > kLongBacklogPages; }

// In priority order all pages of a deep queue are half gone at about the same time. So such pages
// wait their turn, and a commit erases about as many payloads as it adds jobs, and a few for those
// that it finishes: the store does not grow, and the workers keep their pace.
void QueueState::reclaim() {
  const bool full = context_.journal.disk().full();
  for (const auto& name : thinned_) {
    const auto* queue = find(name.first);
    const auto waste = queue != nullptr ? queue->jobs.waste(name.second) : JobIndex::Waste::little;
    if (full || (waste == JobIndex::Waste::all && (!has_backlog() || is_new(name)))) {
      compact(name);
    } else if (waste >= JobIndex::Waste::half) {
      sparse_.insert(name);
    }
  }
  thinned_.clear();
  while (reclaimable_ > 0) {
    const auto next = next_to_compact();
    if (!next) break;
    reclaimable_ -= static_cast<std::int64_t>(compact_from(*next));
  }
  reclaimable_ = std::min<std::int64_t>(reclaimable_, 0);
}

bool QueueState::is_new(const PageName& name) const {
  return name.second + kNewestJobs > counters_.ids;
}

// A new page is passed over, since it is likely to empty by itself in a moment.
std::optional<QueueState::PageName> QueueState::next_to_compact() const {
  const auto found =
      context_.journal.disk().full()
          ? sparse_.begin()
          : std::ranges::find_if_not(sparse_, std::bind_front(&QueueState::is_new, this));
  return found != sparse_.end() ? std::optional{*found} : std::nullopt;
}

void QueueState::tidy_in_lull() {
  reclaimable_ = kReclaimedInLull;
  if (sweep_) sweep_->resumes_at = log_weight_;
  touch();
}

// Neighbours share the store's pages, so those that are worth it go along.
std::size_t QueueState::compact_from(const PageName& first) {
  const auto* queue = find(first.first);
  const auto after = queue != nullptr
                         ? queue->jobs.page_names(first.second + 1, kPagesCompactedTogether)
                         : std::vector<JobId>{};
  auto reclaimed = compact(first);
  for (const auto page : after) {
    if (queue->jobs.waste(page) == JobIndex::Waste::little) break;
    reclaimed += compact({first.first, page});
  }
  return reclaimed;
}

// Returns how many jobs it has reclaimed.
std::size_t QueueState::compact(const PageName& name) {
  auto& journal = context_.journal;
  sparse_.erase(name);
  auto* queue = find(name.first);
  const auto done = queue != nullptr ? queue->jobs.compact(name.second) : std::nullopt;
  if (!done) return 0;
  std::size_t reclaimed = 0;
  const auto payload = [&](JobId id) { return keys_(Section::payloads, name.first, id); };
  for (const auto& run : done->runs) {
    reclaimed += run.size();
    if (run.size() >= kShortestClearedRun) {
      journal.clear({payload(run.front().id), payload(run.back().id + 1)});
      continue;
    }
    for (const auto& slot : run) {
      if (!slot.large) journal.erase(payload(slot.id));
    }
  }
  if (done->page) to_write_.emplace(name.first, *done->page);
  if (done->page != name.second) {
    journal.erase(keys_(Section::pages, name.first, name.second));
    stale_.erase(name);
  }
  if (queue->jobs.empty() && queue->kind() != Kind::queue) destroy(*queue);
  return reclaimed;
}

void QueueState::write_page(const PageName& name) {
  stale_.erase(name);
  auto* queue = find(name.first);
  if (queue == nullptr) return;
  SlotWriter record;
  for (const auto& slot : queue->jobs.save(name.second)) {
    record.add_to_page(slot, slot.state == State::leased ? leases_.find(slot.id) : nullptr);
  }
  if (record.empty()) return;
  context_.journal.put(keys_(Section::pages, name.first, name.second), record.take());
}

void QueueState::sweep() {
  if (!sweep_) {
    if (log_weight_ < kLogWeight + stale_.size() * kChangesPerPage) return;
    sweep_ = Sweep{std::exchange(stale_, {}), log_end_};
    log_weight_ = 0;
  }
  if (!sweep_due()) return;
  sweep_->resumes_at += kSweptPerCommit * kChangesPerSweptPage;
  auto& left = sweep_->left;
  for (std::size_t swept = 0; swept < kSweptPerCommit && !left.empty(); ++swept) {
    write_page(*left.begin());
    left.erase(left.begin());
  }
  if (!left.empty()) return;
  context_.journal.clear({keys_(Section::changes), keys_(Section::changes, sweep_->log_end)});
  sweep_.reset();
}

// A piece for each commit, so that deleting millions of jobs holds up no other write for long.
void QueueState::clear_deleted() {
  auto& journal = context_.journal;
  for (; !deleted_.empty(); deleted_.pop_front()) {
    auto& next = deleted_.front();
    auto payloads = keys_.all(Section::payloads, next.queue);
    if (!next.cuts.empty()) {
      journal.clear({payloads.from, keys_(Section::payloads, next.queue, next.cuts.back())});
      next.cuts.pop_back();
      return;
    }
    journal.clear(std::move(payloads));
    journal.clear(keys_.all(Section::aliases, next.queue));
    journal.erase(keys_(Section::deleted, next.queue));
  }
}

}  // namespace blaster::work
