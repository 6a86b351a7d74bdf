#include "broker/domain/queues/queue_ops.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"

namespace blaster::work {
namespace {

constexpr std::int64_t kDefaultPeriod = 60'000;
constexpr std::size_t kRetriedPerTurn = 2048;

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

}  // namespace

Result<Found> QueueOps::changeable(const Request& request) const {
  auto found = jobs_.find(request.queue, request.job);
  if (!found) return found;
  if (found->queue->schedule) {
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
  BucketSchedule schedule{0, *request.count, request.period.value_or(kDefaultPeriod),
                          queue_state_.now(), 1};
  auto* queue = queue_of(request);
  if (queue != nullptr && queue->schedule) {
    const auto& old = *queue->schedule;
    if (old.count == schedule.count && old.period == schedule.period) return std::nullopt;
    if (!request.replace) {
      return Error{Code::conflict,
                   fmt::format("queue '{}' has {} buckets and a period of {} ms; pass the same "
                               "numbers, or `replace`",
                               request.queue, old.count, old.period)};
    }
    schedule.first_id = old.first_id;
    schedule.first_iteration = old.iteration_at(schedule.start) + 1;
  } else if (queue != nullptr && queue->jobs.live() != 0) {
    return Error{Code::conflict, fmt::format("queue '{}' holds ordinary jobs; delete it, or "
                                             "choose another name for the buckets",
                                             request.queue)};
  } else if (request.queue.starts_with("__sys__")) {
    return Error{Code::bad_request, "names that start with __sys__ are the node's; choose another"};
  }
  if (auto fault = jobs_.check_capacity(static_cast<std::size_t>(schedule.count))) return fault;
  const auto opened = jobs_.open(Kind::queue, request.queue);
  if (!opened) return opened.error();
  if (schedule.first_id == 0) schedule.first_id = queue_state_.take_ids(kMaxBuckets);
  (*opened)->schedule = schedule;
  queue_state_.save_settings(**opened);
  fill_buckets(**opened);
  return std::nullopt;
}

// A leased bucket stays with its worker, and joins the new schedule when the lease ends.
void QueueOps::fill_buckets(Queue& queue) {
  const auto& schedule = *queue.schedule;
  for (auto id = schedule.first_id;; ++id) {
    auto old = queue.jobs.find(id);
    if (!old && !schedule.includes(id)) return;
    const JobSlot slot{id, 0, schedule.includes(id) ? State::ready : State::parked, schedule.start};
    if (!old) {
      jobs_.append(queue, slot);
    } else if (old->state == State::leased) {
      old->time = std::min(old->time, schedule.start - 1);
      jobs_.store(queue, *old, *queue_state_.leases().find(id));
    } else {
      jobs_.payloads().erase_annotations(queue, *old);
      jobs_.store(queue, slot);
    }
  }
}

Reply QueueOps::configure(const Request& request) {
  auto* queue = queue_of(request);
  if (request.max_attempts || request.aging) {
    if (auto fault = context_.journal.check_free_space(); fault && queue == nullptr)
      return refusal(*fault);
    const auto opened = jobs_.open(Kind::queue, request.queue);
    if (!opened) return refusal(opened.error());
    queue = *opened;
    if (request.max_attempts) queue->max_attempts = request.max_attempts;
    if (request.aging) queue->aging = *request.aging;
    queue_state_.save_settings(*queue);
  }
  Reply reply;
  reply.max_attempts =
      (queue != nullptr ? queue->max_attempts : std::nullopt).value_or(kDefaultMaxAttempts);
  reply.aging = queue != nullptr ? queue->aging : 0;
  return reply;
}

void QueueOps::count(const Queue* queue, const std::string& name, QueueCounts& counts) const {
  const auto of = [queue](State state) {
    return queue != nullptr ? static_cast<std::int64_t>(queue->jobs.count(state)) : 0;
  };
  counts.ready = of(State::ready);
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
  auto payload = queue.schedule ? Payload{} : jobs_.payloads().take(queue, slot.id);
  auto job = jobs_.describe(queue, slot, payload ? &*payload : nullptr);
  job.state = kStateNames.at(static_cast<std::size_t>(slot.dead() ? State::dead : slot.state));
  if (const auto* lease = queue_state_.leases().find(slot.id)) {
    job.fence = static_cast<std::int64_t>(lease->fence);
  }
  if (!payload) {
    job.reason = payload.error().message;
  } else if (slot.state == State::expired) {
    job.reason = "its ttl ran out";
  } else if (auto failure = jobs_.payloads().failure(queue, slot); !failure.reason.empty()) {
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
  const auto state = state_named(request.state);
  const auto slots = state == State::ready
                         ? queue->jobs.ready(*after, limit + 1)
                         : queue->jobs.in_state(state, *after ? (*after)->id + 1 : 0, limit + 1);
  for (std::size_t bytes = 0; shown.size() < std::min(limit, slots.size()) && bytes < kPageBytes;) {
    shown.push_back(show(*queue, slots[shown.size()]));
    bytes += bytes_of(shown.back());
  }
  if (shown.size() < slots.size()) {
    const auto& last = slots[shown.size() - 1];
    const auto rank = queue->ranking().rank_of(last.id, last.priority, last.time);
    reply.next = fmt::format("{}_{}", rank.score, rank.id);
  }
  return reply;
}

Reply QueueOps::list(const Request& request) const {
  const auto kind = request.kind == "elections" ? Kind::election : Kind::queue;
  const auto limit = static_cast<std::size_t>(request.limit.value_or(kDefaultLimit));
  const auto& queues = queue_state_.queues();
  const auto after = key_of(kind, request.page);
  Reply reply;
  auto& items = reply.items.emplace();
  for (auto at = queues.upper_bound(std::string_view{after});
       at != queues.end() && at->second->kind() == kind; ++at) {
    const auto& queue = *at->second;
    const auto* leader = kind == Kind::election ? jobs_.leadership(queue).second : nullptr;
    if (kind == Kind::election && leader == nullptr) continue;
    if (items.size() == limit) {
      reply.next = items.back().name;
      break;
    }
    auto& item = items.emplace_back();
    item.name = queue.name();
    if (leader == nullptr) {
      count(&queue, item.name, item);
    } else {
      item.leader = leader->candidate;
      item.fence = static_cast<std::int64_t>(leader->fence);
    }
  }
  return reply;
}

void QueueOps::revive(Queue& queue, JobSlot slot) {
  slot.state = State::ready;
  slot.time = queue_state_.now();
  slot.deadline = kNever;
  slot.attempts = 0;
  jobs_.store(queue, slot);
}

std::optional<Reply> QueueOps::retry(const Request& request, Retry& progress) {
  if (!request.job.empty()) {
    const auto found = jobs_.find(request.queue, request.job);
    if (!found) return refusal(found.error());
    if (found->slot.dead()) {
      revive(*found->queue, found->slot);
      ++progress.retried;
    }
  } else if (auto* queue = queue_of(request)) {
    const auto slots = queue->jobs.in_state(State::dead, progress.next, kRetriedPerTurn);
    for (const auto& slot : slots) {
      revive(*queue, slot);
      progress = {slot.id + 1, progress.retried + 1};
    }
    if (slots.size() == kRetriedPerTurn) return std::nullopt;
  }
  Reply reply;
  reply.retried = progress.retried;
  return reply;
}

}  // namespace blaster::work
