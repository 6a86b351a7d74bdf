#include "broker/domain/queues/job_picker.hpp"

#include <queue>

#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/leasing/node_report.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kMostPreviewed = 10 * kMaxPageItems;
constexpr std::size_t kMostTried = 2 * kMaxPageItems;  // Jobs in one pull, dead ones included.
constexpr std::size_t kColdJobsPerTurn = 256;
constexpr std::size_t kInboxWindow = 1000;  // A user's messages that are out and not yet done.

// A queue's best job, as it compares with those of other queues.
struct Contender : Found {
  double priority = 0;

  Contender(Queue& own, const JobSlot& best, Time now) : Found{&own, best} {
    priority = best.priority;
    if (own.aging == 0) return;
    priority += static_cast<double>(now - best.time) / static_cast<double>(own.aging);
  }
  bool operator<(const Contender& other) const {
    return priority != other.priority ? priority < other.priority : slot.id > other.slot.id;
  }
};

std::size_t available_in(const Queue& queue, Time now) {
  const auto ready = queue.jobs.count(State::ready);
  const auto leased = queue.jobs.count(State::leased);
  if (queue.kind() != Kind::inbox) return std::min(ready, queue.room(now));
  return std::min(ready, kInboxWindow - std::min(leased, kInboxWindow));
}

using Contenders = std::priority_queue<Contender, Few<Contender>>;

void enter(Contenders& contenders, Queue* queue, Time now) {
  if (queue != nullptr && available_in(*queue, now) != 0) {
    contenders.emplace(*queue, *queue->jobs.best(), now);
  }
}

Contenders contenders_among(const QueueState& queue_state, const Names& keys) {
  Contenders contenders;
  for (const auto& key : keys) enter(contenders, queue_state.find(key), queue_state.now());
  return contenders;
}

// Up to `most` of each queue, the best first.
std::vector<Contender> best_among(const QueueState& queue_state, const Names& keys,
                                  std::size_t most) {
  const auto now = queue_state.now();
  auto contenders = contenders_among(queue_state, keys);
  std::vector<Contender> best;
  for (; !contenders.empty() && best.size() < kMostPreviewed; contenders.pop()) {
    auto& queue = *contenders.top().queue;
    const auto count = std::min(most, available_in(queue, now));
    for (const auto& slot : queue.jobs.ready(std::nullopt, count)) {
      best.emplace_back(queue, slot, now);
    }
  }
  std::sort(best.rbegin(), best.rend());
  return best;
}

QueueLoad load_of(const Queue& queue, Time now) {
  const auto started = queue.started.count(now, queue.window());
  return {std::string{queue.name()},
          queue.concurrency,
          static_cast<std::int64_t>(queue.jobs.count(State::leased)),
          queue.rate,
          started,
          started == 0 ? 0 : queue.started.falls_below(started, now, queue.window()) - now,
          now < queue.lent_until};
}

}  // namespace

Names JobPicker::keys_of(const Command& command) {
  const auto& request = command.request;
  if (request.op == Op::result) return {};
  if (request.op == Op::inbox) return {key_of(Kind::inbox, command.caller.user)};
  if (request.op == Op::elect) return {key_of(Kind::election, request.name)};
  auto keys = queues_named(request);
  for (auto& name : keys) name = key_of(Kind::queue, name);
  return keys;
}

std::size_t JobPicker::available(const std::string& key) const {
  const auto* queue = queue_state_.find(key);
  if (key.front() == static_cast<char>(Kind::election)) {
    return queue == nullptr || queue->jobs.live() == 0 ? 1 : 0;
  }
  return queue != nullptr ? available_in(*queue, queue_state_.now()) : 0;
}

JobPicker::Offer JobPicker::pull(const Command& command, const Names& keys) {
  const auto& request = command.request;
  auto contenders = contenders_among(queue_state_, keys);

  const auto grant = Lease::granted_to(command, queue_state_.now(),
                                       queue_state_.after(request.lease.value_or(kDefaultLease)));
  const auto most = static_cast<std::size_t>(request.max.value_or(1));
  Offer offer;
  auto& taken = offer.reply.jobs.emplace();
  if (!contenders.empty()) {
    taken.reserve(std::min(most, available_in(*contenders.top().queue, grant.began)));
  }
  for (std::size_t bytes = 0, tried = 0; !contenders.empty() && tried < kMostTried; ++tried) {
    const auto best = contenders.top();
    contenders.pop();
    if (jobs_.lease(*best.queue, best.slot, grant, request.takes_escaped, taken)) {
      bytes += bytes_of(taken.back());
    }
    if (taken.size() == most || bytes >= kPageBytes) break;
    enter(contenders, best.queue, queue_state_.now());
  }
  offer.final = !taken.empty();
  if (taken.empty()) offer.reply.retry_in = retry_in(keys);
  return offer;
}

JobPicker::ColdJobs JobPicker::cold_jobs(const Command& pull) const {
  const auto most = static_cast<std::size_t>(pull.request.max.value_or(1));
  if (most <= kColdJobsPerTurn) return {};
  const auto best = best_among(queue_state_, keys_of(pull), most);
  ColdJobs cold;
  for (auto rank = std::min(most, best.size()); rank-- > 0;) {
    const auto& job = best[rank];
    if (job.queue->buckets || jobs_.payloads().in_memory(job.slot.id)) continue;
    cold.left.emplace_back(job.queue->number, job.slot.id);
  }
  if (cold.left.size() <= kColdJobsPerTurn) cold.left.clear();
  return cold;
}

void JobPicker::warm_some(ColdJobs& cold) const {
  for (std::size_t read = 0; read < kColdJobsPerTurn && !cold.left.empty(); ++read) {
    const auto [number, id] = cold.left.back();
    cold.left.pop_back();
    const auto* queue = queue_state_.find(number);
    if (queue == nullptr || !queue->jobs.find(id)) continue;  // It has gone meanwhile.
    if (const auto payload = jobs_.payloads().read(*queue, id)) cold.bytes += payload->data.size();
    if (cold.bytes >= kPageBytes) cold.left.clear();  // The reply ends here.
  }
}

std::optional<std::int64_t> JobPicker::retry_in(const Names& keys) const {
  const auto now = queue_state_.now();
  auto next = kNever;
  for (const auto& key : keys) {
    const auto* queue = queue_state_.find(key);
    if (queue == nullptr) continue;
    if (const auto time = queue->reopens(now); time > now) {
      next = std::min(next, time);
    } else if (const auto& buckets = queue->buckets; buckets && buckets->count > 0) {
      next = std::min(next, buckets->start_of(buckets->iteration_at(now) + 1));
    }
  }
  if (next == kNever) return std::nullopt;
  return next - now;
}

void JobPicker::lend(const Names& queues, std::int64_t lease) {
  for (const auto& name : queues) {
    auto* queue = queue_state_.find(key_of(Kind::queue, name));
    if (queue == nullptr) continue;
    const auto now = queue_state_.after(0);
    const auto leased = queue->concurrency == 0 ? 0 : std::min(now + lease, queue->cutoff(now));
    const auto counted = queue->rate == 0 ? 0 : now + queue->window() + 1;
    queue->lent_until = std::max({queue->lent_until, leased, counted});
    queue_state_.save_soon(*queue);
  }
}

Reply JobPicker::preview(const Command& command) const {
  const auto now = queue_state_.now();
  const auto keys = keys_of(command);
  const auto most = static_cast<std::size_t>(command.request.max.value_or(1));
  const auto best = best_among(queue_state_, keys, most);
  PullPreview preview;
  // The jobs of a limited queue may yet be held back, so they crowd out no others.
  std::size_t certain = 0;
  for (auto job = best.begin(); job != best.end() && certain < most; ++job) {
    const bool limited = job->queue->limited();
    certain += limited ? 0 : 1;
    preview.jobs.push_back(
        {job->priority, now - job->slot.time, limited ? std::string{job->queue->name()} : ""});
  }
  for (const auto& key : keys) {
    const auto* queue = queue_state_.find(key);
    if (queue != nullptr && queue->limited()) preview.loads.push_back(load_of(*queue, now));
  }
  Reply reply{.body = binary::encode(preview)};
  reply.retry_in = retry_in(keys);
  return reply;
}

// Whoever goes on waiting names the job by its id, which outlasts its aliases.
JobPicker::Offer JobPicker::result(Command& command, Names& keys) {
  auto [reply, unfinished] = jobs_.outcome(command.request);
  if (unfinished && command.request.wait.value_or(0) == 0) {
    jobs_.mark_asked(command.request.queue, *unfinished);
  }
  if (unfinished && keys.empty()) {
    keys = {key_of_job(*unfinished)};
    command.request.job =
        JobName{*unfinished, {}, JobName::parse(command.request.job)->partition}.text();
  }
  return {std::move(reply), !unfinished};
}

// Two processes may go by one name, so only the leader's own connection or session is told again
// that it leads.
JobPicker::Offer JobPicker::elect(const Command& command, const std::string& key) {
  const auto& request = command.request;
  const bool is_candidate = !request.candidate.empty();
  const bool vacant = available(key) != 0;
  Offer offer;
  auto& reply = offer.reply;
  reply.elected = false;
  if (vacant && !is_candidate) return {std::move(reply), false};
  if (vacant) {
    if (auto fault = appoint(command)) return {refusal(std::move(*fault))};
  }
  auto& queue = *queue_state_.find(key);
  const auto [slot, running] = jobs_.leadership(queue);
  auto lease = *running;
  reply.leader = lease.holder;
  reply.fence = static_cast<std::int64_t>(lease.fence);
  const bool again = lease.belongs_to(command) && lease.holder == request.candidate;
  if (!vacant && !again) return {std::move(reply), !is_candidate};
  reply.elected = true;
  reply.receipt = jobs_.receipt_for(queue, slot.id, lease.fence);
  if (!vacant) {
    lease.move_to(command);
    lease.expires = queue_state_.after(request.lease.value_or(kDefaultLeadership));
    jobs_.store(queue, slot, &lease);
  }
  return offer;
}

// A leadership takes next to no space, and applications need one most when the disk is full.
Fault JobPicker::appoint(const Command& command) {
  const auto& request = command.request;
  const auto opened = jobs_.open(Kind::election, request.name);
  if (!opened) return opened.error();
  const JobSlot slot{queue_state_.take_ids(1), 0, State::ready, queue_state_.now()};
  jobs_.append(**opened, slot);
  auto grant = Lease::granted_to(command, queue_state_.now(),
                                 queue_state_.after(request.lease.value_or(kDefaultLeadership)));
  grant.holder = request.candidate;
  std::vector<Job> unseen;
  jobs_.lease(**opened, slot, grant, false, unseen);
  return std::nullopt;
}

}  // namespace blaster::work
