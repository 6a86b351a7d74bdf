// Jobs: their arrival and removal, and the clock. Their leases are in job_leases.cpp, their keys
// in job_tags.cpp, their results in job_results.cpp, and their repair in job_repair.cpp.

#include "broker/domain/queues/jobs.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kJobsPerTurn = 1024;
constexpr Time kReprieveTick = 500;
constexpr Millis kWallWatchInterval{1000};
constexpr Millis kReportInterval{10'000};

std::int64_t bounded_duration(std::int64_t millis) {
  return std::clamp<std::int64_t>(millis, 0, kMaxDuration);
}

}  // namespace

std::size_t bytes_of(const Job& job) {
  return job.data.size() + job.queue.size() + (job.reason ? job.reason->size() : 0) +
         (job.headers ? bytes_of(*job.headers) : 0) + (job.key ? job.key->size() : 0) +
         (job.unique ? job.unique->size() : 0);
}

Jobs::Jobs(const DomainContext& context, JobWatcher& watcher)
    : context_{context}, watcher_{watcher}, queue_state_{context} {
  reprieve_leases();
  for (const auto& entry : queue_state_.queues()) watch_rate(*entry.second);
  set_clock();
}

// Nobody could extend a lease while the domain was down, and the wall clock may be wrong. So each
// keeps what it had left at the last record, up to a default lease.
void Jobs::reprieve_leases() {
  const auto stopped = queue_state_.recorded_time();
  const auto now = queue_state_.now();
  const auto& leases = queue_state_.leases();
  for (const auto id : leases.expiring_before(now + kDefaultLease)) {
    auto lease = *leases.find(id);
    reprieved_until_ = lease.expires = now + std::min(lease.expires - stopped, kDefaultLease);
    auto& queue = *queue_state_.find(lease.queue);
    queue_state_.change(queue, *queue.jobs.find(id), &lease);
  }
}

void Jobs::watch_wall_clock() {
  if (queue_state_.wall_clock_stepped()) queue_state_.touch();
  set_clock();
}

Result<Queue*> Jobs::open(Kind kind, std::string_view name) {
  auto key = key_of(kind, name);
  if (auto* queue = queue_state_.find(key)) return queue;
  if (queue_state_.queues().size() >= context_.limits.queues) {
    return Error{Code::full,
                 fmt::format("domain '{}' has {} queues, inboxes and elections; delete some "
                             "queues, or raise limits/queues",
                             context_.id.name, queue_state_.queues().size())};
  }
  return &queue_state_.create(std::move(key));
}

Fault Jobs::check_capacity(std::size_t jobs) const {
  if (auto fault = context_.journal.check_free_space()) return fault;
  if (queue_state_.jobs() + jobs <= context_.limits.jobs) return std::nullopt;
  return Error{Code::full, fmt::format("domain '{}' holds {} jobs; finish or delete some, or "
                                       "raise limits/jobs",
                                       context_.id.name, queue_state_.jobs())};
}

WriteResult Jobs::add(const Slice& one) {
  const auto write = one.front();
  const auto extras = write.fields();
  const auto waited = one.waited().count();
  NewJob job{Kind::queue, write.topic, write.priority};
  if (extras.delay) job.delay = bounded_duration(*extras.delay) - waited;
  if (extras.ttl) job.ttl = bounded_duration(*extras.ttl) - waited;
  if (extras.at) {
    job.delay = std::max<std::int64_t>(*extras.at, 0) - context_.loop.wall_millis();
    if (auto fault = check_due_time(job.delay, job.ttl)) return {std::move(fault)};
  }
  if (write.envelope->op == Op::send) {
    const auto message = stored_form(one);
    return add({Kind::inbox, write.envelope->to, job.priority, job.delay, job.ttl, {message}});
  }
  job.payload = {
      write.payload,  extras.content_type,
      extras.headers, std::clamp<std::int64_t>(extras.max_attempts.value_or(0), 0, kMaxAttempts),
      write.write_id, extras.key,
      extras.unique,  write.escaped};
  return add(job);
}

WriteResult Jobs::add(const NewJob& job) {
  const auto& payload = job.payload;
  if (!payload.unique.empty()) {
    auto* queue = queue_state_.find(key_of(job.kind, job.queue));
    if (auto twin = queue != nullptr ? find_twin(*queue, payload) : std::nullopt) {
      return {.job = std::move(*twin)};
    }
  }
  if (auto fault = check_capacity(1)) return {std::move(fault)};
  auto opened = open(job.kind, job.queue);
  if (!opened) return {opened.error()};
  auto& queue = **opened;
  if (queue.buckets) {
    return {Error{Code::conflict, fmt::format("queue '{}' holds buckets and fills itself; enqueue "
                                              "to another queue",
                                              queue.name())}};
  }

  JobSlot slot{queue_state_.take_ids(1), job.priority, State::ready, queue_state_.now()};
  if (job.delay > 0) {
    slot.state = State::delayed;
    slot.time = queue_state_.after(job.delay);
  }
  if (job.ttl) slot.deadline = *job.ttl > 0 ? queue_state_.after(*job.ttl) : queue_state_.now();
  slot.key = tag_of(payload.key);
  slot.unique = tag_of(payload.unique);
  payloads_.add(queue, slot, payload);
  append(queue, slot);
  if (job.kind == Kind::inbox) return {};
  if (payload.write_id.stream != 0) payloads_.put_alias(queue, slot.id, payload.write_id);
  return {std::nullopt, 0, JobName{slot.id, payload.write_id, context_.id.partition}.text()};
}

void Jobs::add_alias(const Message& repeat, const std::string& job) {
  if (repeat.write_id.stream == 0) return;
  if (const auto found = find(repeat.topic, job)) {
    add_alias(*found->queue, found->slot, repeat.write_id);
  }
}

void Jobs::add_alias(Queue& queue, JobSlot slot, const WriteId& write_id) {
  if (payloads_.put_further_alias(queue, slot, write_id)) store_flags(queue, slot);
}

// For a slot that keeps its state, and any lease.
void Jobs::store_flags(Queue& queue, const JobSlot& slot) {
  auto lease = copy_of_lease(slot.id);
  store(queue, slot, lease ? &*lease : nullptr);
}

std::optional<Lease> Jobs::copy_of_lease(JobId id) const {
  const auto* running = queue_state_.leases().find(id);
  return running != nullptr ? std::optional{*running} : std::nullopt;
}

// The write has been acknowledged, so no limit may turn it away.
void Jobs::add_undelivered(const Message& write, const Error& reason) {
  const auto& envelope = *write.envelope;
  const auto extras = write.fields();
  Payload payload{write.data(), std::string{extras.content_type}, unpack_headers(extras.headers)};
  const auto add_header = [&](std::string_view name, std::string_view value) {
    if (!value.empty())
      payload.headers.push_back({fmt::format("blaster-{}", name), {value.begin(), value.end()}});
  };
  add_header("op", name_of(envelope.op));
  add_header("domain", envelope.domain);
  add_header(envelope.op == Op::enqueue ? "queue" : "topic", write.topic);
  add_header("to", envelope.to);
  add_header("sender", envelope.sender);
  add_header("meta", extras.meta);
  add_header("key", extras.key);
  add_header("unique", extras.unique);

  auto key = key_of(Kind::queue, kUndelivered);
  auto* existing = queue_state_.find(key);
  auto& queue = existing != nullptr ? *existing : queue_state_.create(std::move(key));
  JobSlot slot{queue_state_.take_ids(1), write.priority, State::dead, queue_state_.now()};
  payloads_.put(queue, slot, payload);
  payloads_.put_failure(queue, slot,
                        {0, false, fmt::format("{}: {}", name_of(reason.code), reason.message)});
  append(queue, slot);
}

Result<Found> Jobs::find(std::string_view queue_name, std::string_view job) const {
  auto* queue = queue_state_.find(key_of(Kind::queue, queue_name));
  const auto name = JobName::parse(job);
  if (queue != nullptr && name && name->partition == context_.id.partition) {
    const auto id = name->write_id.stream == 0
                        ? name->id
                        : payloads_.find_alias(*queue, name->write_id).value_or(0);
    const auto slot = queue->jobs.find(id);
    if (slot && slot->state != State::parked) return Found{queue, *slot};
  }
  return unknown_job(job, queue_name);
}

void Jobs::describe(const Queue& queue, const JobSlot& slot, Payload* payload, Job& job) const {
  job.job =
      JobName{slot.id, payload != nullptr ? payload->write_id : WriteId{}, context_.id.partition}
          .text();
  job.queue = queue.name();
  job.priority = slot.priority;
  job.attempt = slot.attempts;
  if (const auto& schedule = queue.buckets) {
    job.bucket = static_cast<std::int64_t>(slot.id - schedule->first_id);
    job.iteration = schedule->iteration_at(slot.time);
  }
  if (payload == nullptr) return;
  job.data = std::move(payload->data);
  job.escaped = payload->escaped;
  if (!payload->content_type.empty()) job.content_type = std::move(payload->content_type);
  if (!payload->headers.empty()) job.headers = std::move(payload->headers);
  if (!payload->key.empty()) job.key = std::move(payload->key);
  if (!payload->unique.empty()) job.unique = std::move(payload->unique);
}

void Jobs::store(Queue& queue, JobSlot slot, Lease* lease) {
  const bool yields_turn = (slot.key != 0 || slot.unique != 0) && file_by_tags(queue, slot);
  queue_state_.change(queue, slot, lease);
  // The end of a lease can make room under `concurrency` or in an inbox's window, or leave an
  // election open.
  const bool freed = (queue.kind() != Kind::queue || queue.concurrency != 0) && lease == nullptr;
  if (slot.state == State::ready || freed) watcher_.offered(queue);
  if (!slot.unfinished()) watcher_.ended(slot.id);
  if (yields_turn) pass_turn(queue, slot.key);
  set_clock();
}

void Jobs::append(Queue& queue, JobSlot slot) {
  if (slot.key != 0 || slot.unique != 0) file_by_tags(queue, slot);
  queue_state_.add(queue, slot);
  if (slot.state == State::ready) watcher_.offered(queue);
  set_clock();
}

void Jobs::remove(Queue& queue, JobSlot slot, bool named) {
  payloads_.erase_aliases(
      payloads_.discard(queue, slot, named ? write_id_of(queue, slot.id) : WriteId{}));
  slot.state = State::gone;
  store(queue, slot);
}

void Jobs::remove(Queue& queue) {
  for (auto slot : queue.jobs.leased()) {
    queue_state_.record_loss(*queue_state_.leases().find(slot.id));
    slot.state = State::gone;
    queue_state_.change(queue, slot);
  }
  results_.reconsider(queue.number);
  queue_state_.destroy(queue);
  watcher_.many_ended();
}

void Jobs::save_settings(Queue& queue) {
  if (queue.rate == 0) queue.started = {};
  queue_state_.save_settings(queue);
  results_.reconsider(queue.number);
  watch_rate(queue);
  watcher_.offered(queue);
  set_clock();
}

void Jobs::watch_rate(const Queue& queue) {
  const auto now = queue_state_.now();
  if (const auto time = queue.reopens(now); time > now) reopenings_.emplace(time, queue.number);
}

WriteId Jobs::write_id_of(const Queue& queue, JobId id) {
  if (queue.kind() != Kind::queue) return {};
  if (const auto* lease = queue_state_.leases().find(id)) return lease->write_id;
  const auto payload = payloads_.take(queue, id);
  return payload ? payload->write_id : WriteId{};
}

void Jobs::release(const LeaseOwnerRange& owners) {
  releasing_.push_back(owners);
  run_clock();
}

void Jobs::wake(Queue& queue, JobSlot slot) {
  const bool expired = slot.deadline <= queue_state_.now();
  if (expired && queue.kind() == Kind::inbox) return drop_expired(queue, slot);
  slot.state = expired ? State::expired : State::ready;
  store(queue, slot);
  if (expired)
    watcher_.offered(queue);  // A pull may have given up before it got past the expired ones.
}

// It cannot become a dead job: whoever may read the domain could then read it.
void Jobs::drop_expired(Queue& inbox, const JobSlot& slot) {
  ++dropped_messages_;
  last_addressee_ = inbox.name();
  remove(inbox, slot);
  if (!report_timer_.armed()) report_timer_.soon();
}

void Jobs::report_dropped() {
  if (dropped_messages_ == 0) return;
  context_.loop.log(
      Severity::warning,
      fmt::format("inbox messages of domain '{}' whose ttl ran out before `done`: "
                  "{}, the last for user '{}'",
                  context_.id.name, std::exchange(dropped_messages_, 0), last_addressee_));
  report_timer_.after(kReportInterval);
}

void Jobs::run_clock() {
  const auto now = queue_state_.now();
  const auto& leases = queue_state_.leases();
  std::size_t handled = 0;
  while (!releasing_.empty() && handled < kJobsPerTurn) {
    const auto ids = leases.held_by(releasing_.front(), kJobsPerTurn);
    if (ids.size() < kJobsPerTurn) releasing_.pop_front();
    for (const auto id : ids) lose(id, "the worker's connection ended");
    handled += ids.size();
  }
  for (; leases.next_expiry() <= now && handled < kJobsPerTurn; ++handled) {
    const auto& lease = *leases.find(leases.next_to_expire());
    const bool cut = lease.expires >= queue_state_.find(lease.queue)->cutoff(lease.began);
    lose(leases.next_to_expire(), cut ? "it reached the queue's timeLimit" : "the lease ran out");
  }
  for (; !reopenings_.empty() && reopenings_.begin()->first <= now && handled < kJobsPerTurn;
       ++handled) {
    if (const auto* queue = queue_state_.find(reopenings_.begin()->second)) {
      watcher_.offered(*queue);
    }
    reopenings_.erase(reopenings_.begin());
  }
  while (queue_state_.next_due() <= now && handled < kJobsPerTurn) {
    auto& queue = queue_state_.next_due_queue();
    for (const auto& slot : queue.jobs.due(now)) {
      wake(queue, slot);
      ++handled;
    }
  }
  if (next_tick() <= now) queue_state_.touch();
  set_clock();
}

void Jobs::set_clock() {
  if (!releasing_.empty()) return clock_.soon();
  const auto next =
      std::min({queue_state_.leases().next_expiry(), queue_state_.next_due(), next_tick(),
                reopenings_.empty() ? kNever : reopenings_.begin()->first});
  if (next == kNever) return;
  clock_.by(queue_state_.instant_of(next));
  if (!wall_watch_.armed()) wall_watch_.after(kWallWatchInterval);
}

// The time is recorded while a reprieve runs, or frequent restarts would renew it for ever.
Time Jobs::next_tick() const {
  const auto tick = queue_state_.recorded_time() + kReprieveTick;
  return queue_state_.leases().next_expiry() <= reprieved_until_ ? tick : kNever;
}

}  // namespace blaster::work
