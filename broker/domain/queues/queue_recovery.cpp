// QueueState: how it is read at a start, and what stands in for a record that is damaged.
//
// The counters and each queue's settings have a copy. A page is rebuilt from the payloads of its
// jobs. A record of the log has no stand-in, so its jobs are as they were before it.

#include <fmt/core.h>

#include "broker/base/damage.hpp"
#include "broker/domain/queues/intake_record.hpp"
#include "broker/domain/queues/queue_state.hpp"

namespace blaster::work {
namespace {

JobSlot salvaged_slot(JobId id, std::size_t payload_bytes) {
  return {.id = id, .state = State::dead, .large = payload_bytes > kLargePayloadBytes};
}

// Buckets have no payloads, but their ids have no gaps.
void add_buckets(const Queue& queue, JobId end, Time now, absl::btree_map<JobId, JobSlot>& found) {
  const auto& schedule = *queue.buckets;
  for (auto id = schedule.first_id; schedule.includes(id) || id < end; ++id) {
    found[id] = {id, 0, schedule.includes(id) ? State::ready : State::parked, now};
  }
}

}  // namespace

QueueState::QueueState(const DomainContext& context)
    : context_{context}, keys_{context.prefix}, started_{context.loop.now()} {
  auto stored = read_sound(keys_(Section::state));
  if (damaged_) stored = read_sound(keys_(Section::copies, kCountersCopy));
  if (stored) {
    counters_ = binary::decode<Counters>(*stored);
    const auto downtime = counters_.wall == 0 ? 0 : context.loop.wall_millis() - counters_.wall;
    started_time_ = counters_.time + std::max<std::int64_t>(downtime, 0);
  } else {
    counters_.secret = numbered("", context.loop.random());
    counters_.secret = numbered(counters_.secret, context.loop.random());
  }
  const bool used = stored || damaged_;
  if (used) recover();
  // A store that has run before may be a copy from before its first job.
  if (used || context.journal.disk().starts() > 1) leap_ahead();
}

// The store may be an old copy, whose next job ids and fences have been given out already. So they
// go on from the wall clock's microseconds or, if that is behind them, a random way ahead.
void QueueState::leap_ahead() {
  constexpr std::int64_t kLatestMillis = (std::int64_t{1} << 52) / 1000;  // JavaScript has 53 bits.
  constexpr std::uint64_t kLongestLeap = std::uint64_t{1} << 32;
  auto& loop = context_.loop;
  const auto micros =
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(loop.wall_millis(), 0, kLatestMillis)) *
      1000;
  fences_before_start_ = counters_.fences;
  for (auto* counter : {&counters_.ids, &counters_.fences}) {
    *counter = micros > *counter ? micros : *counter + loop.random() % kLongestLeap;
  }
  fences_at_start_ = counters_.fences;
}

// In a group another member has a sound copy, so there damage is thrown on.
std::optional<std::string> QueueState::read_sound(const std::string& key) try {
  return context_.journal.get(key);
} catch (const Damaged& damage) {
  if (context_.journal.disk().shared()) throw;
  context_.loop.log(Severity::error, damage.what());
  damaged_ = true;
  return std::nullopt;
}

// Damage beside the section counts too, since it may be in the key of one of its records.
std::optional<Names> QueueState::read_section(Section section, const RecordVisitor& visit) {
  auto rest = keys_.all(section);
  try {
    context_.journal.for_each(keys_.all(section), [&](auto key, auto value) {
      visit(key, value);
      rest.from.assign(key).push_back('\0');
    });
    return std::nullopt;
  } catch (const Damaged&) {
    damaged_ = true;
  }
  Names lost;
  context_.journal.scan_intact(
      std::move(rest), [&](auto key, auto value) { return visit(key, value), true; },
      [&](std::string_view key) { lost.emplace_back(key); });
  return lost;
}

void QueueState::recover() {
  const bool counters_are_old = damaged_;
  recover_queues();
  recover_pages();
  recover_log();
  const auto clear_later = [this](std::string_view key, std::string_view /*value*/) {
    if (find(number_of(key)) != nullptr) return;
    deleted_.push_back({number_of(key), {}});
    chores_.soon();
  };
  for (const auto& key : read_section(Section::deleted, clear_later).value_or(Names{})) {
    clear_later(key, {});
  }
  for (const auto& entry : queues_) {
    finish_recovery(*entry.second);
    if (counters_are_old) catch_up_with(*entry.second);
  }
  if (damaged_) touch();
}

void QueueState::recover_queues() {
  const auto load = [this](std::string_view key, std::string_view value) -> Queue* {
    if (number_of(key) == kCountersCopy || find(number_of(key)) != nullptr) return nullptr;
    auto queue = std::make_unique<Queue>();
    binary::decode(binary::Input{value}, *queue);
    queue->number = number_of(key);
    return &adopt(std::move(queue));
  };
  copy_queues_ = !read_sound(keys_(Section::copies, kCountersCopy));
  if (!read_section(Section::queues, load)) return;
  read_section(Section::copies, [&](auto key, auto value) {
    if (const auto* queue = load(key, value)) unsaved_.insert(queue->number);
  });
}

void QueueState::recover_pages() {
  std::vector<JobSlot> scratch;  // One for each page would leave holes all over the heap.
  const auto lost =
      read_section(Section::pages, [&](auto key, auto value) { load_page(key, value, scratch); });
  if (!lost) return;
  for (const auto& key : *lost) context_.journal.erase(key);
  std::map<std::uint64_t, FoundSlots> in_intake;
  for_each_sound(context_, keys_.all(Section::intake), [&](auto /*key*/, auto record) {
    for_each_in_intake_record(record, [&](const IntakeEntry& entry) {
      in_intake[entry.queue][entry.id] = salvaged_slot(entry.id, entry.size);
    });
  });
  for (const auto& entry : queues_) {
    salvage(*entry.second, std::move(in_intake[entry.second->number]));
  }
}

void QueueState::load_page(std::string_view key, std::string_view value,
                           std::vector<JobSlot>& slots) {
  const auto number = number_of(key.substr(0, key.size() - sizeof(JobId)));
  auto* queue = find(number);
  if (queue == nullptr) {
    return context_.loop.log(
        Severity::error,
        fmt::format("jobs from {} on in domain '{}' are not served, because the record of their "
                    "queue is damaged; restore the store from a backup to get them back",
                    number_of(key), context_.id.name));
  }
  slots.clear();
  for (SlotReader reader{value}; !reader.empty();) {
    const auto& slot = slots.emplace_back(reader.next_in_page());
    if (slot.state == State::leased) leases_.set(slot.id, reader.lease(queue->number));
  }
  queue->jobs.load(number_of(key), slots);
}

// A page's payloads are erased no later than the page. So any that lie between the pages that have
// been loaded belong to one that is lost.
void QueueState::salvage(Queue& queue, FoundSlots found) {
  const auto payload = [&](JobId id) { return keys_(Section::payloads, queue.number, id); };
  const auto gaps = queue.jobs.gaps();
  if (queue.buckets) add_buckets(queue, gaps.back().first, now(), found);
  for (const auto& [from, to] : gaps) {
    const KeyRange range{payload(from), payload(to)};
    for_each_sound(context_, range, [&](std::string_view key, std::string_view value) {
      const bool annotation = key.size() != range.from.size();
      if (!annotation) found[number_of(key)] = salvaged_slot(number_of(key), value.size());
    });
    for (auto at = found.lower_bound(from); at != found.end() && at->first < to; ++at) {
      to_write_.emplace(queue.number, queue.jobs.insert(at->second, from));
    }
  }
}

void QueueState::recover_log() {
  const auto lost = read_section(Section::changes, [this](auto key, auto value) {
    replay(value);
    log_end_ = number_of(key) + 1;
  });
  if (!lost || lost->empty()) return;
  for (const auto& key : *lost) context_.journal.erase(key);
  context_.loop.log(Severity::error,
                    fmt::format("some changes to the jobs of domain '{}' are damaged and lost, so "
                                "jobs that were done or cancelled may run again",
                                context_.id.name));
}

void QueueState::replay(std::string_view changes) {
  log_weight_ += kLogRecordWeight;
  for (SlotReader reader{changes}; !reader.empty(); ++log_weight_) {
    const auto [number, slot] = reader.next_change();
    auto* queue = find(number);
    const auto change = queue != nullptr ? queue->jobs.restore(slot) : std::nullopt;
    if (!change) continue;
    if (change->first) stale_.emplace(queue->number, change->page);
    slot.state == State::leased ? leases_.set(slot.id, reader.lease(number))
                                : leases_.erase(slot.id);
  }
}

void QueueState::finish_recovery(Queue& queue) {
  queue.jobs.rank(queue.ranking());
  queue.jobs.for_each_tagged([&](const JobSlot& slot) {
    if (!slot.unfinished()) return;
    if (slot.key != 0) queue.by_key.insert(slot.key, slot.id);
    if (slot.unique != 0) queue.by_unique.insert(slot.unique, slot.id);
  });
  for (const auto page : queue.jobs.page_names()) {
    if (queue.jobs.waste(page) >= JobIndex::Waste::half) sparse_.emplace(queue.number, page);
  }
  if (!sparse_.empty()) lull_.after(kLull);
  jobs_ += queue.jobs.live();
  reschedule(queue, queue.jobs.next_due());
}

// The counters are older than the queue, or lost.
void QueueState::catch_up_with(const Queue& queue) {
  counters_.ids = std::max({counters_.ids, queue.number, queue.jobs.gaps().back().first});
  if (const auto oldest = queue.jobs.oldest_ready(); oldest != kNever) {
    started_time_ = std::max(started_time_, oldest);
  }
  for (const auto& slot : queue.jobs.leased()) {
    const auto& lease = *leases_.find(slot.id);
    counters_.fences = std::max(counters_.fences, lease.fence);
    started_time_ = std::max(started_time_, lease.began);
  }
}

}  // namespace blaster::work
