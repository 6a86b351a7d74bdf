// Jobs: how their leases begin and end.

#include <fmt/core.h>

#include <algorithm>

#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {
namespace {

Error stale_lease(const Receipt& receipt, std::string_view cause) {
  return {Code::stale_lease,
          fmt::format("receipt {} is no longer good: {}", receipt.text(), cause)};
}

Error lease_over(std::string_view receipt) {
  return {Code::stale_lease, fmt::format("the lease of receipt {} has ended, and its job is no "
                                         "longer yours to change; pull again",
                                         receipt)};
}

Error past_time_limit(const Queue& queue) {
  return {Code::stale_lease,
          fmt::format("the job has run for the timeLimit of queue '{}', {} ms, so its lease cannot "
                      "be extended; stop working on it, or `configure` a longer limit",
                      queue.name(), queue.time_limit)};
}

// After so many attempts that counted.
std::int64_t backoff_of(const Queue& queue, std::uint32_t attempts) {
  constexpr std::int64_t kLongestDoubled = std::int64_t{60} * 60 * 1000;
  constexpr std::uint32_t kMostDoublings = 22;  // From one millisecond to over that.
  const auto doubled = queue.backoff << std::min(std::max(attempts, 1U) - 1, kMostDoublings);
  return std::min(doubled, std::max(queue.backoff, kLongestDoubled));
}

// What the end of a lease needs from the payload, so that it need not be read again.
void copy_from_payload(const Payload& payload, Lease& lease) {
  lease.max_attempts = payload.max_attempts;
  lease.write_id = payload.write_id;
}

}  // namespace

bool Jobs::lease(Queue& queue, JobSlot slot, const Lease& terms, bool escaped,
                 std::vector<Job>& jobs) {
  if (slot.deadline <= terms.began) {  // After an outage, the clock has many to get through.
    wake(queue, slot);
    return false;
  }
  const bool has_payload = !queue.buckets && queue.kind() != Kind::election;
  auto payload = has_payload ? payloads_.take_best(queue, slot.id, escaped) : Payload{};
  if (!payload) {
    payloads_.put_failure(queue, slot, {0, false, payload.error().message});
    slot.state = State::dead;
    store(queue, slot);
    return false;
  }
  auto grant = terms;
  copy_from_payload(*payload, grant);
  grant.expires = std::min(grant.expires, queue.cutoff(grant.began));
  grant.fence = queue_state_.take_fence();
  slot.state = State::leased;
  ++slot.attempts;
  auto& job = jobs.emplace_back();
  describe(queue, slot, &*payload, job);
  job.fence = static_cast<std::int64_t>(grant.fence);
  job.receipt = receipt_for(queue, slot.id, grant.fence);
  if (queue.backoff != 0) job.backoff = queue.backoff;
  queue.pulled = grant.began;
  if (queue.rate != 0) {
    queue.started.add(grant.began, queue.window());
    queue_state_.save_soon(queue);
    watch_rate(queue);
  }
  store(queue, slot, &grant);
  return true;
}

std::string Jobs::receipt_for(const Queue& queue, JobId id, std::uint64_t fence) const {
  Receipt receipt{queue.kind(), context_.id.partition, id, fence, 0, context_.id.name};
  receipt.seal = signer_.seal(receipt);
  return receipt.text();
}

std::pair<JobSlot, const Lease*> Jobs::leadership(const Queue& election) const {
  const auto leased = election.jobs.in_state(State::leased, 0, 1);
  if (leased.empty()) return {};
  return {leased.front(), queue_state_.leases().find(leased.front().id)};
}

Result<Jobs::Claim> Jobs::claim(std::string_view text, const Command& command) const {
  const auto receipt = Receipt::parse(text);
  if (!receipt) return receipt.error();
  if (receipt->domain != context_.id.name || receipt->partition != context_.id.partition ||
      receipt->seal != signer_.seal(*receipt)) {
    return unknown_receipt();
  }
  auto found = claim_of(*receipt);
  if (!found || found->queue == nullptr) return found;
  if (receipt->kind != Kind::inbox) {
    if (auto fault = check_admitted(command, found->queue->name(), "receipt")) return *fault;
  } else if (found->queue->name() != command.caller.user) {
    return Error{Code::forbidden,
                 "the receipt belongs to another user's inbox; log in as that user"};
  }
  return found;
}

Result<Jobs::Claim> Jobs::claim_of(const Receipt& receipt) const {
  const auto* lease = queue_state_.leases().find(receipt.id);
  if (lease != nullptr && lease->fence == receipt.fence) {
    auto* queue = queue_state_.find(lease->queue);
    return Claim{{queue, *queue->jobs.find(receipt.id)}, Claim::Status::held, receipt.fence};
  }
  const auto number = queue_state_.queue_of_loss(receipt.fence);
  if (!number) {
    if (!queue_state_.forgotten(receipt.fence)) return Claim{};
    return stale_lease(receipt, "its lease ended too long ago to tell how");
  }
  auto* queue = queue_state_.find(*number);
  const auto slot = queue != nullptr ? queue->jobs.find(receipt.id) : std::nullopt;
  if (slot && lease == nullptr) {
    if (const auto failure = payloads_.failure(*queue, *slot); failure.fence == receipt.fence) {
      const auto status = failure.failed ? Claim::Status::failed : Claim::Status::lapsed;
      return Claim{{queue, *slot}, status, receipt.fence};
    }
  }
  return stale_lease(receipt,
                     "its lease ended, and the job has since been leased again, changed or "
                     "removed; call extend while working, or ask for a longer lease");
}

Fault Jobs::done(Command& command) {
  const auto receipts = receipts_named(command.request);
  Few<Claim> claims;
  claims.reserve(receipts.size());
  for (const auto text : receipts) {
    auto found = claim(text, command);
    if (!found) return found.error();
    if (found->status == Claim::Status::failed) return lease_over(text);
    if (found->status != Claim::Status::finished) claims.push_back(*found);
  }
  if (auto fault = claims.empty() ? Fault{} : check_result(command.request)) return fault;
  if (!std::ranges::is_sorted(claims, {}, &Claim::fence)) {
    std::ranges::sort(claims, {}, &Claim::fence);
  }
  std::uint64_t previous = 0;
  for (const auto& one : claims) {
    if (std::exchange(previous, one.fence) == one.fence) continue;
    if (one.status == Claim::Status::lapsed) queue_state_.erase_loss(one.fence);
    finish(*one.queue, one.slot, command.request);
  }
  return std::nullopt;
}

Fault Jobs::fail(const Command& command) {
  const auto& request = command.request;
  const auto found = claim(request.receipt, command);
  if (!found) return found.error();
  if (found->status == Claim::Status::finished) return lease_over(request.receipt);
  if (found->status != Claim::Status::held) return std::nullopt;
  if (request.dead && found->queue->kind() == Kind::inbox) {
    return Error{Code::bad_request, "an inbox keeps no dead messages; drop it with `done`"};
  }
  if (request.force) {
    take_back(*found->queue, found->slot);
  } else {
    const auto* usual = request.snooze ? "the worker snoozed it" : "the worker reported a failure";
    lose(found->slot.id, request.reason.empty() ? usual : request.reason, &request);
  }
  return std::nullopt;
}

// No worker has seen the job, so nothing of the lease remains.
void Jobs::take_back(Queue& queue, JobSlot slot) {
  const auto began = queue_state_.leases().find(slot.id)->began;
  queue.started.refund(began, queue_state_.now(), queue.window());
  queue_state_.save_soon(queue);
  --slot.attempts;
  wake(queue, slot);
}

Result<const Queue*> Jobs::extend(const Command& command) {
  const auto& request = command.request;
  auto found = claim(request.receipt, command);
  if (!found) return found.error();
  const bool held = found->status == Claim::Status::held;
  auto lease = held ? *queue_state_.leases().find(found->slot.id) : lease_again(*found, command);
  if (!lease) return lease.error();
  auto& queue = *found->queue;
  if (lease->began == 0) lease->began = queue_state_.now();  // Format 1 has none.
  const auto cutoff = queue.cutoff(lease->began);
  if (cutoff <= queue_state_.now()) return past_time_limit(queue);

  if (!held) queue_state_.erase_loss(lease->fence);
  // A node that extends it on its worker's behalf names no session, and must not end the tie to
  // one.
  if (!request.session.empty() && lease->belongs_to(command)) lease->move_to(command);
  if (request.job_progress) lease->progress = binary::encode(*request.job_progress);
  const auto usual = queue.kind() == Kind::election ? kDefaultLeadership : kDefaultLease;
  const auto expires = std::min(queue_state_.after(request.lease.value_or(usual)), cutoff);
  const bool withheld = queue.concurrency != 0 && queue_state_.now() < queue.lent_until &&
                        expires > lease->expires && !request.force;
  if (!withheld) lease->expires = expires;
  found->slot.state = State::leased;
  store(queue, found->slot, &*lease);
  return withheld ? &std::as_const(queue) : nullptr;
}

// A lapsed lease is taken up again if its job still waits, so that a worker that has had to
// reconnect keeps the job that it is working on. Not under `concurrency`: another worker, perhaps
// in another partition, may have taken its place.
Result<Lease> Jobs::lease_again(const Claim& lapsed, const Command& command) {
  if (lapsed.status != Claim::Status::lapsed || lapsed.slot.state != State::ready ||
      lapsed.queue->concurrency != 0) {
    return lease_over(command.request.receipt);
  }
  auto failure = payloads_.failure(*lapsed.queue, lapsed.slot);
  auto lease = Lease::granted_to(command, failure.began, 0);
  lease.fence = lapsed.fence;
  lease.progress = std::move(failure.progress);
  if (lapsed.queue->buckets) return lease;
  const auto payload = payloads_.take(*lapsed.queue, lapsed.slot.id);
  if (!payload) return payload.error();
  copy_from_payload(*payload, lease);
  return lease;
}

void Jobs::recall(const Caller& caller, std::uint64_t fence) {
  const auto* inbox = queue_state_.find(key_of(Kind::inbox, caller.user));
  if (inbox == nullptr) return;
  for (const auto& slot : inbox->jobs.leased()) {
    const auto& lease = *queue_state_.leases().find(slot.id);
    if (lease.owner == LeaseOwner::of(caller) && lease.fence > fence) {
      lose(slot.id, "its delivery was lost");
    }
  }
}

void Jobs::transfer_lease(std::uint64_t incarnation, const LeaseTakeover& takeover) {
  const auto* running = queue_state_.leases().find(takeover.job);
  if (running == nullptr || running->fence != takeover.fence ||
      running->owner.incarnation != incarnation)
    return;
  auto lease = *running;
  lease.owner = takeover.owner;
  auto& queue = *queue_state_.find(lease.queue);
  store(queue, *queue.jobs.find(takeover.job), &lease);
}

void Jobs::lose(JobId id, std::string_view reason, const Request* fail) {
  const auto lease = *queue_state_.leases().find(id);
  auto& queue = *queue_state_.find(lease.queue);
  auto slot = *queue.jobs.find(id);
  queue_state_.record_loss(lease);
  if (queue.kind() == Kind::election) return remove(queue, slot);

  FailureReason failure{lease.fence, fail != nullptr, std::string{reason}, lease.began,
                        lease.progress};
  const auto allowed = lease.max_attempts != 0 ? lease.max_attempts
                                               : queue.max_attempts.value_or(kDefaultMaxAttempts);
  const bool snoozes = fail != nullptr && fail->snooze;
  const bool spent = (fail != nullptr && fail->dead) || (!snoozes && slot.attempts >= allowed);
  const auto delay =
      fail != nullptr ? fail->delay.value_or(backoff_of(queue, snoozes ? 0 : slot.attempts)) : 0;
  if (snoozes && slot.attempts > 0) --slot.attempts;
  slot.state = State::ready;
  if (queue.kind() == Kind::queue && spent) {
    exhaust(queue, slot, failure);
  } else if (queue.buckets && slot.time < queue.buckets->start) {
    // The buckets have been replaced.
    failure.fence = 0;
    delay_bucket(queue, slot);
  } else if (delay > 0) {
    slot.state = State::delayed;
    slot.time = queue_state_.after(delay);
  }
  payloads_.put_failure(queue, slot, failure);
  if (slot.waiting() && slot.deadline <= queue_state_.now()) return wake(queue, slot);
  store(queue, slot);
}

void Jobs::exhaust(const Queue& queue, JobSlot& slot, FailureReason& failure) const {
  if (!queue.buckets) {
    slot.state = State::dead;
    return;
  }
  context_.loop.log(
      Severity::warning,
      fmt::format("bucket {} of queue '{}' failed {} times and waits for the next "
                  "iteration: {}",
                  slot.id - queue.buckets->first_id, queue.name(), slot.attempts, failure.reason));
  failure.fence = 0;
  delay_bucket(queue, slot);
}

// A bucket that has fallen behind skips to the present iteration.
void Jobs::delay_bucket(const Queue& queue, JobSlot& slot) const {
  const auto& schedule = *queue.buckets;
  const auto now = queue_state_.now();
  slot.attempts = 0;
  slot.time =
      schedule.start_of(std::max(schedule.iteration_at(slot.time) + 1, schedule.iteration_at(now)));
  slot.state = slot.time <= now ? State::ready : State::delayed;
  if (!schedule.includes(slot.id)) slot.state = State::parked;
}

}  // namespace blaster::work
