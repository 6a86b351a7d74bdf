#include "broker/session/work/scatter_pull.hpp"

#include "broker/base/lookup.hpp"
#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/queues/names.hpp"

namespace blaster::work {
namespace {

constexpr int kMostTimesOutrun = 8;
// No master knows when a lease in another partition ends, so a pull that waits for one looks again.
constexpr Millis kLookForRoom{250};

std::uint32_t partition_of(const Job& job) { return Receipt::parse(*job.receipt)->partition; }

}  // namespace

ScatterPull::ScatterPull(const QueueProxyContext& context, Wakeups& wakeups,
                         SlowPartitions slow_partitions, Command command,
                         std::function<void()> placed, std::function<void(Reply&&)> done)
    : context_{context},
      wakeups_{wakeups},
      slow_partitions_{std::move(slow_partitions)},
      command_{std::move(command)},
      placed_{std::move(placed)},
      done_{std::move(done)},
      until_{context.loop.now() + Millis{command_.request.wait.value_or(0)}} {
  command_.request.wait.reset();
  survey();
}

void ScatterPull::act() {
  if (stage_ == Stage::asleep) return survey();
  if (stage_ == Stage::taking) return collect();
  if (survey_complete()) stage_ == Stage::verifying ? verify() : take();
}

void ScatterPull::survey(Stage stage) {
  constexpr Millis kSurveyTimeout{1000};
  stage_ = stage;
  if (stage == Stage::surveying) borrowed_.clear();
  const auto& request = command_.request;
  const auto& partitions = context_.calls.partitions(*request.domain);
  survey_ = std::make_shared<Survey>(Survey{partitions, {}, context_.loop.now() + kSurveyTimeout});
  survey_->replies.resize(partitions.size());
  timer_.at(survey_->deadline);
  for (std::size_t at = 0; at < survey_->partitions.size(); ++at) {
    const DomainId master{*request.domain, survey_->partitions[at]};
    auto question =
        context_.report_command(master, {.kind = NodeReport::Kind::preview, .borrowed = borrowed_});
    question.request.lease = request.lease;
    question.request.queues = queues_named(request);
    question.request.max = stage == Stage::verifying ? 1 : request.max;
    // A late answer still takes its partition off the slow ones, so it must outlive this pull.
    auto heard = lifetime_.guard([this, at, survey = survey_.get()](Reply&& reply) {
      if (survey != survey_.get() || stage_ == Stage::asleep || stage_ == Stage::taking) return;
      survey_->replies[at] = std::move(reply);
      timer_.soon();
    });
    context_.calls.call(std::move(question),
                        {slow_partitions_, [slow_partitions = slow_partitions_.get(), master,
                                            keep = survey_, heard](Reply&& reply) mutable {
                           if (!reply.error) slow_partitions->erase(master);
                           heard(std::move(reply));
                         }});
  }
}

bool ScatterPull::survey_complete() {
  const auto& replies = survey_->replies;
  const bool late = context_.loop.now() >= survey_->deadline;
  bool missing = false;
  bool awaited = false;
  for (std::size_t at = 0; at < replies.size(); ++at) {
    if (replies[at]) continue;
    const DomainId master{*command_.request.domain, survey_->partitions[at]};
    if (late) slow_partitions_->insert(master);
    missing = true;
    awaited = awaited || !slow_partitions_->contains(master);
  }
  if (awaited) timer_.at(survey_->deadline);
  const auto good = [](const auto& reply) { return reply && !reply->error; };
  return !missing || (!awaited && std::ranges::any_of(replies, good));
}

// Returns the jobs that it showed, each with its partition.
std::vector<std::pair<PreviewedJob, std::uint32_t>> ScatterPull::read_survey() {
  std::vector<std::pair<PreviewedJob, std::uint32_t>> previewed;
  rooms_ = QueueRooms{survey_->partitions};
  reached_ = false;
  retry_in_.reset();
  for (std::size_t at = 0; at < survey_->replies.size(); ++at) {
    const auto& reply = survey_->replies[at];
    const auto body = reply ? body_of<PullPreview>(*reply) : std::nullopt;
    if (!body) {
      rooms_.add_unknown();
      continue;
    }
    reached_ = true;
    if (survey_->partitions[at] == 0) retry_in_ = reply->retry_in;
    for (const auto& load : body->loads) rooms_.add(survey_->partitions[at], load);
    for (const auto& job : body->jobs) previewed.emplace_back(job, survey_->partitions[at]);
  }
  if (const auto rate = rooms_.retry_in()) retry_in_ = std::min(retry_in_.value_or(*rate), *rate);
  return previewed;
}

void ScatterPull::take() {
  auto previewed = read_survey();
  if (!reached_ && survey_->replies.front() && survey_->replies.front()->error) {
    return finish(std::move(*survey_->replies.front()));
  }
  std::ranges::stable_sort(previewed, [](const auto& a, const auto& b) {
    return std::tie(a.first.priority, a.first.waited) > std::tie(b.first.priority, b.first.waited);
  });
  auto left = rooms_;
  const auto one_too_many = [&left](const auto& job) {
    if (left.room(job.first.queue, job.second) <= 0) return true;
    left.change(job.first.queue, job.second, 1);
    return false;
  };
  held_back_ = std::erase_if(previewed, one_too_many) != 0;
  if (previewed.empty()) return found_nothing(false);
  const auto most = static_cast<std::size_t>(command_.request.max.value_or(1));
  previewed.resize(std::min(previewed.size(), most));
  std::vector<Command> commands;
  std::map<std::uint32_t, std::size_t> command_of;
  order_.clear();
  for (const auto& job : previewed) {
    const auto [entry, fresh] = command_of.try_emplace(job.second, commands.size());
    if (fresh) commands.push_back(pull_from(job.second));
    auto& max = commands[entry->second].request.max;
    max = fresh ? 1 : *max + 1;
    order_.push_back(entry->second);
  }
  stage_ = Stage::taking;
  timer_.cancel();
  waiters_.clear();
  context_.gather(std::move(commands), lifetime_.watch(), [this](std::vector<Reply> replies) {
    taken_ = std::move(replies);
    timer_.soon();
  });
  if (placed_) std::exchange(placed_, {})();
}

Command ScatterPull::pull_from(std::uint32_t partition) const {
  Command pull{command_.request, command_.caller, partition};
  auto& request = pull.request;
  request.queues = queues_named(request);
  request.queue.clear();
  std::erase_if(request.queues,
                [&](const auto& queue) { return rooms_.room(queue, partition) <= 0; });
  return pull;
}

void ScatterPull::collect() {
  std::vector<std::size_t> used(taken_.size());
  for (const auto from : order_) {
    auto& part = taken_[from].jobs;
    if (part && used[from] < part->size()) jobs_.push_back(std::move((*part)[used[from]++]));
  }
  limited_.clear();
  for (const auto& job : jobs_) {
    if (!rooms_.limits(job.queue)) continue;
    limited_.insert(job.queue);
    rooms_.change(job.queue, partition_of(job), 1);
  }
  note_borrowed();
  if (!limited_.empty()) return survey(Stage::verifying);
  if (!jobs_.empty()) return deliver();
  for (auto& part : taken_) {
    if (part.error && part.error->code != Code::unavailable) return finish(std::move(part));
  }
  found_nothing(true);
}

// Returns whether there are any that the partitions have not been told of.
bool ScatterPull::note_borrowed() {
  const auto told = borrowed_.size();
  for (const auto& job : jobs_) {
    if (rooms_.room_in_share(job.queue, partition_of(job)) < 0 && !holds(borrowed_, job.queue)) {
      borrowed_.push_back(job.queue);
    }
  }
  return borrowed_.size() != told;
}

void ScatterPull::verify() {
  read_survey();
  for (auto at = jobs_.size(); at-- > 0;) {
    const auto& job = jobs_[at];
    if (!limited_.contains(job.queue)) continue;
    if (reached_ && rooms_.room(job.queue, partition_of(job)) >= 0) continue;
    hand_back(job);
    rooms_.change(job.queue, partition_of(job), -1);
    jobs_.erase(jobs_.begin() + static_cast<std::ptrdiff_t>(at));
  }
  if (note_borrowed()) return survey(Stage::verifying);
  if (!jobs_.empty()) return deliver();
  // Its rivals may have handed theirs back too, so each begins again at a time of its own.
  constexpr std::uint64_t kSpreadMicros = 4000;
  const auto spread = kSpreadMicros << std::min(times_outrun_, kMostTimesOutrun);
  if (++times_outrun_ >= kMostTimesOutrun && context_.loop.now() >= until_) return deliver();
  stage_ = Stage::asleep;
  timer_.after(Duration{context_.loop.random() % spread});
}

// If this is lost, the lease runs out as that of a silent worker does.
void ScatterPull::hand_back(const Job& job) {
  auto command = command_;
  command.partition = partition_of(job);
  command.request = {.op = Op::fail, .domain = command_.request.domain};
  command.request.receipt = *job.receipt;
  command.request.force = true;
  context_.calls.call(std::move(command), {slow_partitions_, [](Reply&& /*reply*/) {}});
}

void ScatterPull::deliver() {
  Reply reply;
  if (jobs_.empty()) reply.retry_in = retry_in_;
  reply.jobs = std::move(jobs_);
  finish(std::move(reply));
}

// `outrun`: there were jobs, but others took them first.
void ScatterPull::found_nothing(bool outrun) {
  if (outrun && ++times_outrun_ < kMostTimesOutrun) return survey();
  const auto now = context_.loop.now();
  if (now >= until_) return deliver();
  const auto pause = std::clamp(Millis{rooms_.retry_in().value_or(kLookForRoom.count())}, Millis{1},
                                kLookForRoom * 4);
  sleep_until(held_back_ ? std::min<Instant>(until_, now + pause) : until_);
}

void ScatterPull::sleep_until(Instant time) {
  stage_ = Stage::asleep;
  timer_.at(time);
  waiters_.clear();
  for (const auto& queue : queues_named(command_.request)) {
    waiters_
        .emplace_back(wakeups_, *command_.request.domain, queue,
                      [this] {
                        for (auto& waiter : waiters_) waiter.cancel();
                        if (stage_ == Stage::asleep) timer_.soon();
                      })
        .sleep();
  }
  if (placed_) std::exchange(placed_, {})();
}

void ScatterPull::finish(Reply reply) {
  if (placed_) std::exchange(placed_, {})();
  std::exchange(done_, {})(std::move(reply));
}

}  // namespace blaster::work
