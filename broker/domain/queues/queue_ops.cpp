#include "broker/domain/queues/queue_ops.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/leasing/item_page.hpp"
#include "broker/domain/leasing/node_report.hpp"

namespace blaster::work {
namespace {

constexpr std::int64_t kDefaultPeriod = 60'000;
constexpr std::size_t kChangedPerTurn = 2048;
// Jobs whose payloads have to be read count as more.
constexpr std::size_t kSmallReadWeight = 4;
constexpr std::size_t kLargeReadWeight = 256;

State state_named(std::string_view name) {
  const auto* found = std::ranges::find(kStateNames, name);
  return found == kStateNames.end() ? State::ready
                                    : static_cast<State>(found - kStateNames.begin());
}

Result<std::optional<JobRank>> rank_in(std::string_view page) {
  if (page.empty()) return std::optional<JobRank>{};
  JobRank rank;
  if (take_number(page, rank.score, '_') && take_number(page, rank.id, '_') && page.empty()) {
    return std::optional{rank};
  }
  return unknown_page();
}

// Blocked jobs follow the ready ones, and all that are neither ready nor delayed go by id.
std::string page_after(const Queue& queue, const JobSlot& slot) {
  const auto rank = slot.state == State::ready
                        ? queue.ranking().rank_of(slot.id, slot.priority, slot.time)
                        : JobRank{slot.state == State::delayed ? slot.time : kNever, slot.id};
  return fmt::format("{}_{}", rank.score, rank.id);
}

std::vector<JobSlot> listed(const JobIndex& jobs, State state, std::optional<JobRank> after,
                            std::size_t limit) {
  if (state == State::delayed) return jobs.delayed(after, limit);
  const bool by_id = after && after->score == kNever;
  const auto from = by_id ? after->id + 1 : 0;
  if (state != State::ready) return jobs.in_state(state, from, limit);
  auto slots = by_id ? std::vector<JobSlot>{} : jobs.ready(after, limit);
  const auto blocked = jobs.in_state(State::blocked, from, limit - slots.size());
  slots.insert(slots.end(), blocked.begin(), blocked.end());
  return slots;
}

void apply_settings(const Request& request, Queue& queue) {
  const auto apply = [](auto& setting, const auto& given) {
    if (given) setting = *given;
  };
  apply(queue.max_attempts, request.max_attempts);
  apply(queue.aging, request.aging);
  apply(queue.paused, request.paused);
  apply(queue.rate, request.rate);
  apply(queue.per, request.per);
  apply(queue.concurrency, request.concurrency);
  apply(queue.backoff, request.backoff);
  apply(queue.time_limit, request.time_limit);
  apply(queue.keep_results, request.keep_results);
}

Reply settings_of(const Queue& queue) {
  Reply reply;
  reply.max_attempts = queue.max_attempts.value_or(kDefaultMaxAttempts);
  reply.aging = queue.aging;
  reply.paused = queue.paused;
  reply.rate = queue.rate;
  reply.per = queue.window();
  reply.concurrency = queue.concurrency;
  reply.backoff = queue.backoff;
  reply.time_limit = queue.time_limit;
  reply.keep_results = queue.keep_results.value_or(kDefaultKeepResults);
  return reply;
}

}  // namespace

Result<Found> QueueOps::changeable(const Request& request) const {
  auto found = jobs_.find(request.queue, request.job);
  if (!found) return found;
  if (found->queue->buckets) {
    return Error{Code::conflict,
                 "a bucket cannot be changed by itself; call `buckets` with `replace`"};
  }
  if (found->slot.state == State::leased) {
    return Error{Code::conflict, fmt::format("job {} is leased to a worker; try again when its "
                                             "lease has ended",
                                             request.job)};
  }
  return found;
}

Fault QueueOps::modify(Request& request) {
  auto found = changeable(request);
  if (!found) return found.error();
  auto& slot = found->slot;
  if (request.delay && slot.dead()) {
    return Error{Code::conflict,
                 fmt::format("job {} is dead, so it has no delay; `retry` it first", request.job)};
  }
  if (request.delay && slot.deadline != kNever) {
    if (auto fault = check_due_time(*request.delay, slot.deadline - queue_state_.now()))
      return fault;
  }
  if (request.data || !request.content_type.empty() || !request.headers.empty()) {
    if (auto fault = replace_payload(request, *found->queue, slot)) return fault;
  }
  if (request.priority) slot.priority = static_cast<std::int32_t>(*request.priority);
  if (request.delay > 0) {
    slot.state = State::delayed;
    slot.time = queue_state_.after(*request.delay);
  } else if (request.delay && slot.state == State::delayed) {
    slot.state = State::ready;
    slot.time = queue_state_.now();
  }
  jobs_.store(*found->queue, slot);
  return std::nullopt;
}

Fault QueueOps::replace_payload(Request& request, Queue& queue, JobSlot& slot) {
  if (auto fault = context_.journal.check_free_space()) return fault;
  auto& payloads = jobs_.payloads();
  auto payload = payloads.take(queue, slot.id);
  if (!payload) return payload.error();
  if (request.data) payload->data = std::move(*request.data);
  if (!request.content_type.empty()) payload->content_type = std::move(request.content_type);
  if (!request.headers.empty()) payload->headers = std::move(request.headers);
  payloads.put(queue, slot, *payload);
  // A late `done` would be for the old payload.
  if (auto failure = payloads.failure(queue, slot); std::exchange(failure.fence, 0) != 0) {
    payloads.put_failure(queue, slot, failure);
  }
  return std::nullopt;
}

Fault QueueOps::cancel(const Request& request) {
  const auto found = changeable(request);
  if (!found) return found.error();
  jobs_.remove(*found->queue, found->slot);
  return std::nullopt;
}

Fault QueueOps::remove(const Request& request) {
  auto* queue = queue_of(request);
  if (queue == nullptr) return std::nullopt;
  if (queue->jobs.live() != 0 && !request.force) {
    return not_empty(request.queue, static_cast<std::int64_t>(queue->jobs.live()));
  }
  jobs_.remove(*queue);
  return std::nullopt;
}

Fault QueueOps::buckets(const Request& request) {
  const bool elsewhere = context_.id.partition != 0;  // Here it only keeps the name from jobs.
  BucketSchedule schedule{0, elsewhere ? 0 : *request.count,
                          request.period.value_or(kDefaultPeriod), queue_state_.now(), 1};
  auto* queue = queue_of(request);
  if (queue != nullptr && queue->buckets) {
    const auto& old = *queue->buckets;
    if (elsewhere || (old.count == schedule.count && old.period == schedule.period))
      return std::nullopt;
    if (!request.replace) {
      return Error{Code::conflict,
                   fmt::format("queue '{}' has {} buckets and a period of {} ms; pass the same "
                               "numbers, or `replace`",
                               request.queue, old.count, old.period)};
    }
    schedule.first_id = old.first_id;
    schedule.first_iteration = old.iteration_at(schedule.start) + 1;
  } else if (queue != nullptr && queue->jobs.live() != 0) {
    return holds_jobs(request.queue);
  } else if (request.queue.starts_with("__sys__")) {
    return Error{Code::bad_request, "names that start with __sys__ are the node's; choose another"};
  }
  if (auto fault = jobs_.check_capacity(static_cast<std::size_t>(schedule.count))) return fault;
  const auto opened = jobs_.open(Kind::queue, request.queue);
  if (!opened) return opened.error();
  if (schedule.first_id == 0) schedule.first_id = queue_state_.take_ids(kMaxBuckets);
  (*opened)->buckets = schedule;
  queue_state_.save_settings(**opened);
  fill_buckets(**opened);
  return std::nullopt;
}

// A leased bucket stays with its worker, and joins the new schedule when the lease ends.
void QueueOps::fill_buckets(Queue& queue) {
  const auto& schedule = *queue.buckets;
  for (auto id = schedule.first_id;; ++id) {
    auto old = queue.jobs.find(id);
    if (!old && !schedule.includes(id)) return;
    const JobSlot slot{id, 0, schedule.includes(id) ? State::ready : State::parked, schedule.start};
    if (!old) {
      jobs_.append(queue, slot);
    } else if (old->state == State::leased) {
      old->time = std::min(old->time, schedule.start - 1);
      auto lease = *queue_state_.leases().find(id);
      jobs_.store(queue, *old, &lease);
    } else {
      jobs_.payloads().erase_annotations(queue, *old);
      jobs_.store(queue, slot);
    }
  }
}

Reply QueueOps::configure(const Request& request) {
  auto* queue = queue_of(request);
  if (changes_settings(request)) {
    if (auto fault = context_.journal.check_free_space(); fault && queue == nullptr)
      return refusal(*fault);
    const auto opened = jobs_.open(Kind::queue, request.queue);
    if (!opened) return refusal(opened.error());
    queue = *opened;
    apply_settings(request, *queue);
    jobs_.save_settings(*queue);
  }
  return queue != nullptr ? settings_of(*queue) : settings_of(Queue{});
}

void QueueOps::count(const Queue* queue, const std::string& name, QueueCounts& counts) const {
  const auto of = [queue](State state) {
    return queue != nullptr ? static_cast<std::int64_t>(queue->jobs.count(state)) : 0;
  };
  counts.ready = of(State::ready) + of(State::blocked);
  if (of(State::blocked) != 0) counts.blocked = of(State::blocked);
  if (queue != nullptr && queue->paused) counts.paused = true;
  counts.delayed = of(State::delayed);
  counts.leased = of(State::leased);
  counts.dead = of(State::dead);
  counts.workers = liveness_.workers(name);
  counts.oldest = counts.ready == 0 ? 0 : queue_state_.now() - queue->jobs.oldest_ready();
}

Reply QueueOps::stats(const Request& request) const {
  Reply reply;
  count(queue_of(request), request.queue, reply);
  return reply;
}

Job QueueOps::show(const Queue& queue, const JobSlot& slot) {
  auto payload = queue.buckets ? Payload{} : jobs_.payloads().take(queue, slot.id);
  Job job;
  jobs_.describe(queue, slot, payload ? &*payload : nullptr, job);
  job.state = state_name(slot);
  if (slot.state == State::delayed) job.at = queue_state_.wall_of(slot.time);
  auto failure = jobs_.payloads().failure(queue, slot);
  const auto* lease = queue_state_.leases().find(slot.id);
  job.progress = progress_of(lease != nullptr ? lease->progress : failure.progress);
  if (lease != nullptr) {
    job.fence = static_cast<std::int64_t>(lease->fence);
    job.worker = lease->holder;
    if (lease->began != 0) job.age = queue_state_.now() - lease->began;
  }
  if (!payload) {
    job.reason = payload.error().message;
  } else if (slot.state == State::expired) {
    job.reason = kExpiredReason;
  } else if (!failure.reason.empty()) {
    job.reason = std::move(failure.reason);
  }
  return job;
}

Reply QueueOps::peek(const Request& request) {
  Reply reply;
  auto& shown = reply.jobs.emplace();
  if (!request.job.empty()) {
    const auto found = jobs_.find(request.queue, request.job);
    if (!found) return refusal(found.error());
    shown.push_back(show(*found->queue, found->slot));
    return reply;
  }
  const auto after = rank_in(request.page);
  if (!after) return refusal(after.error());
  const auto* queue = queue_of(request);
  if (queue == nullptr) return reply;

  const auto limit = static_cast<std::size_t>(request.limit.value_or(kDefaultPeekLimit));
  const auto slots = listed(queue->jobs, state_named(request.state), *after, limit + 1);
  for (std::size_t bytes = 0; shown.size() < std::min(limit, slots.size()) && bytes < kPageBytes;) {
    shown.push_back(show(*queue, slots[shown.size()]));
    bytes += bytes_of(shown.back());
  }
  if (shown.size() < slots.size()) reply.next = page_after(*queue, slots[shown.size() - 1]);
  if (request.force) {
    PeekPages pages;
    for (std::size_t at = 0; at < shown.size(); ++at) {
      pages.after.push_back(page_after(*queue, slots[at]));
    }
    reply.body = binary::encode(pages);
  }
  return reply;
}

Reply QueueOps::list(const Command& command) const {
  const auto& request = command.request;
  const auto kind = request.kind == "elections" ? Kind::election : Kind::queue;
  const auto& queues = queue_state_.queues();
  const auto names = command.names();
  ItemPage page{request};
  for (const auto prefix : names.prefixes()) {
    const auto start = key_of(kind, prefix);
    const auto from = std::max(start, key_of(kind, request.page) + '\0');
    for (auto at = queues.lower_bound(std::string_view{from});
         at != queues.end() && at->first.starts_with(start); ++at) {
      const auto& queue = *at->second;
      const auto* leader = kind == Kind::election ? jobs_.leadership(queue).second : nullptr;
      if ((kind == Kind::election && leader == nullptr) || !names.admits(queue.name())) continue;
      auto* item = page.add(queue.name());
      if (item == nullptr) return page.take();
      if (leader == nullptr) {
        count(&queue, item->name, *item);
      } else {
        item->leader = leader->holder;
        item->fence = static_cast<std::int64_t>(leader->fence);
      }
    }
  }
  return page.take();
}

bool QueueOps::revive(Queue& queue, JobSlot slot) {
  if (slot.unique != 0 && queue.by_unique.first(slot.unique)) return false;
  slot.state = State::ready;
  slot.time = queue_state_.now();
  slot.deadline = kNever;
  slot.attempts = 0;
  jobs_.store(queue, slot);
  return true;
}

std::optional<Reply> QueueOps::retry(const Request& request, Progress& progress) {
  if (!request.job.empty()) {
    const auto found = jobs_.find(request.queue, request.job);
    if (!found) return refusal(found.error());
    if (found->slot.dead() && !revive(*found->queue, found->slot)) {
      return refusal({Code::conflict, fmt::format("an unfinished job has the `unique` of job {}; "
                                                  "let it finish, or cancel one of the two",
                                                  request.job)});
    }
    progress.jobs = found->slot.dead() ? 1 : 0;
  } else if (auto* queue = queue_of(request)) {
    const auto slots = queue->jobs.in_state(State::dead, progress.next, kChangedPerTurn);
    for (const auto& slot : slots) {
      progress.jobs += revive(*queue, slot) ? 1 : 0;
      progress.next = slot.id + 1;
    }
    if (slots.size() == kChangedPerTurn) return std::nullopt;
  }
  Reply reply;
  reply.retried = progress.jobs;
  return reply;
}

// Blocked jobs go first, so that none gets its key's turn only to be removed.
std::optional<Reply> QueueOps::purge(const Request& request, Progress& progress) {
  if (auto* queue = queue_of(request)) {
    if (queue->buckets) {
      return refusal({Code::conflict, fmt::format("queue '{}' holds buckets, which cannot be "
                                                  "purged; `delete` it",
                                                  request.queue)});
    }
    const auto state = state_named(request.state);
    if (state == State::ready && !progress.past_blocked) {
      if (!purge_some(*queue, State::blocked, progress)) return std::nullopt;
      progress.past_blocked = true;
      progress.next = 0;
    }
    if (!purge_some(*queue, state, progress)) return std::nullopt;
  }
  Reply reply;
  reply.removed = progress.jobs;
  return reply;
}

// Returns whether those were the last.
bool QueueOps::purge_some(Queue& queue, State state, Progress& progress) {
  const bool named = jobs_.payloads().has_aliases(queue);
  if (!progress.last_fence) progress.last_fence = queue_state_.last_fence();
  std::size_t weight = 0;
  for (const auto& slot : queue.jobs.in_state(state, progress.next, kChangedPerTurn)) {
    if (slot.id >= progress.end) break;
    const auto* lease = queue_state_.leases().find(slot.id);
    if (lease == nullptr || lease->fence <= progress.last_fence) {
      if (lease != nullptr) queue_state_.record_loss(*lease);
      jobs_.remove(queue, slot, named);
      ++progress.jobs;
    }
    progress.next = slot.id + 1;
    weight += named && slot.large       ? kLargeReadWeight
              : named || slot.annotated ? kSmallReadWeight
                                        : 1;
    if (weight >= kChangedPerTurn) return false;
  }
  return true;
}

}  // namespace blaster::work
