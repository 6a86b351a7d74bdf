#include "broker/domain/queues/results.hpp"

#include "broker/base/damage.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kRememberedFinishes = 65'536;
constexpr std::ptrdiff_t kFinishesSearched = 8;
constexpr std::size_t kResultsPerSweep = 512;
constexpr std::size_t kLargeResultBytes = 4 * kKiB;
constexpr char kLargeResultSuffix = 'l';
constexpr Time kSweepPause = 1000;  // So that results that expire one by one go in batches.
constexpr Time kSweepBreath = 2;
constexpr Time kPauseAfterDamage = 60'000;

struct ExpiryRecord {
  Names others;  // The keys of records that go with the result.

  static void fields(auto& self, auto&& visit) { visit(1, "others", self.others); }
};

// The number that has so many others behind it in the key.
std::uint64_t number_before(std::string_view key, std::size_t others) {
  return number_of(key.substr(0, key.size() - others * sizeof(std::uint64_t)));
}

}  // namespace

Results::Results(const DomainContext& context, const QueueState& queue_state)
    : context_{context}, queue_state_{queue_state}, keys_{queue_state.keys()} {
  for (auto rest = keys_.all(Section::expiries); const auto queue = first_queue_in(rest);) {
    sweep_at(*queue, queue_state_.now());
    rest.from = keys_(Section::expiries, *queue + 1);
  }
}

std::optional<std::uint64_t> Results::first_queue_in(KeyRange range) const {
  std::optional<std::uint64_t> queue;
  const auto take = [&](std::string_view key, std::string_view /*value*/) {
    queue = number_before(key, 2);
    return false;
  };
  context_.journal.scan_intact(std::move(range), take, [](std::string_view /*lost*/) {});
  return queue;
}

// The first moment at which the result is no longer shown.
Time Results::expiry_of(const Queue* queue, Time finished) const {
  if (queue == nullptr) return queue_state_.now();
  return finished + queue->keep_results.value_or(kDefaultKeepResults) + 1;
}

void Results::keep(const Queue& queue, JobId id, const JobResult& result, Names aliases) {
  auto& journal = context_.journal;
  auto key = keys_(Section::results, queue.number, id);
  auto record = binary::encode(result);
  if (record.size() > kLargeResultBytes) {
    journal.put(aliases.emplace_back(key + kLargeResultSuffix), std::move(record));
    record = binary::encode(JobResult{.finished = result.finished, .large = true});
  }
  journal.put(std::move(key), std::move(record));
  journal.put(keys_(Section::expiries, queue.number, result.finished, id),
              binary::encode(ExpiryRecord{std::move(aliases)}));
  if (due_.contains(queue.number)) return;
  sweep_at(queue.number, expiry_of(&queue, result.finished) + kSweepPause);
}

void Results::note(const Queue& queue, JobId id, const WriteId& write_id) {
  note(Finished::of(queue, {0, id}, queue_state_.now()));
  if (write_id.stream != 0) note(Finished::of(queue, write_id, queue_state_.now()));
}

void Results::note(const Finished& job) {
  const auto end = latest_.rbegin() + std::min(kFinishesSearched, std::ssize(latest_));
  for (auto at = latest_.rbegin(); at != end && at->time == job.time; ++at) {
    if (!at->has_span_of(job)) continue;
    at->jobs |= job.jobs;
    return;
  }
  if (latest_.size() == kRememberedFinishes) latest_.pop_front();
  latest_.push_back(job);
}

std::optional<JobResult> Results::find(const Queue& queue, const JobName& name, bool whole) const {
  const auto key = keys_(Section::results, queue.number, name.id);
  std::optional<JobResult> result;
  if (auto record = context_.journal.get(key)) {
    result = binary::decode<JobResult>(*record);
    if (result->large && whole) {
      record = context_.journal.get(key + kLargeResultSuffix);
      if (!record) throw Damaged{"a result's record is missing"};
      result = binary::decode<JobResult>(*record);
    }
  } else {
    const auto job =
        Finished::of(queue, name.write_id.stream == 0 ? WriteId{0, name.id} : name.write_id, 0);
    const auto noted = std::find_if(latest_.rbegin(), latest_.rend(), [&](const Finished& some) {
      return some.has_span_of(job) && (some.jobs & job.jobs) != 0;
    });
    if (noted != latest_.rend()) result = JobResult{noted->time};
  }
  if (result && expiry_of(&queue, result->finished) <= queue_state_.now()) return std::nullopt;
  return result;
}

void Results::reconsider(std::uint64_t queue) {
  if (due_.contains(queue)) sweep_at(queue, queue_state_.now());
}

void Results::sweep_at(std::uint64_t queue, Time time) {
  if (const auto old = due_.extract(queue)) by_due_.erase({old.mapped(), queue});
  if (time != kNever) {
    due_.emplace(queue, time);
    by_due_.emplace(time, queue);
  }
  by_due_.empty() ? sweeper_.cancel()
                  : sweeper_.at(queue_state_.instant_of(by_due_.begin()->first));
}

void Results::sweep() {
  const auto queue = by_due_.begin()->second;
  try {
    sweep_at(queue, sweep_some(queue));
  } catch (const Damaged& damage) {
    report_damage(context_, damage);
    sweep_at(queue, queue_state_.after(kPauseAfterDamage));
  }
  // Other queues that are due wait for the next turn.
  if (!by_due_.empty() && by_due_.begin()->first <= queue_state_.now()) sweeper_.soon();
}

// Returns when there will be more to sweep.
Time Results::sweep_some(std::uint64_t number) {
  auto& journal = context_.journal;
  const auto now = queue_state_.now();
  if (journal.behind()) return now + kSweepBreath;
  const auto* queue = queue_state_.find(number);
  Names doomed;
  std::size_t swept = 0;
  auto next = kNever;
  const auto visit = [&](std::string_view key, std::string_view value) {
    const auto expiry = expiry_of(queue, static_cast<Time>(number_before(key, 1)));
    if (expiry > now || swept++ == kResultsPerSweep) {
      next = expiry > now ? expiry + kSweepPause : now + kSweepBreath;
      return false;
    }
    auto record = binary::decode<ExpiryRecord>(value);
    std::ranges::move(record.others, std::back_inserter(doomed));
    doomed.push_back(keys_(Section::results, number, number_of(key)));
    doomed.emplace_back(key);
    return true;
  };
  journal.scan_intact(keys_.all(Section::expiries, number), visit, [](std::string_view) {});
  for (auto& key : doomed) journal.erase(std::move(key));
  if (next == kNever) {  // Whatever is left was hidden by damage.
    journal.clear(keys_.all(Section::expiries, number));
    journal.clear(keys_.all(Section::results, number));
  }
  return next;
}

}  // namespace blaster::work
