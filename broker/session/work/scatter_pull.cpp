#include "broker/session/work/scatter_pull.hpp"

#include "broker/domain/leasing/checks.hpp"

namespace blaster::work {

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
  if (stage_ == Stage::taking) return deliver();
  if (survey_complete()) take();
}

void ScatterPull::survey() {
  constexpr Millis kSurveyTimeout{1000};
  stage_ = Stage::surveying;
  const auto& request = command_.request;
  const auto& partitions = context_.calls.partitions(*request.domain);
  survey_ = std::make_shared<Survey>(Survey{partitions, {}, context_.loop.now() + kSurveyTimeout});
  survey_->replies.resize(partitions.size());
  timer_.at(survey_->deadline);
  for (std::size_t at = 0; at < survey_->partitions.size(); ++at) {
    const DomainId master{*request.domain, survey_->partitions[at]};
    auto question = context_.report_command(master, {NodeReport::Kind::preview});
    question.request.queues = queues_named(request);
    question.request.max = request.max;
    // A late answer still takes its partition off the slow ones, so it must outlive this pull.
    auto heard = lifetime_.guard([this, at, survey = survey_.get()](Reply&& reply) {
      if (survey != survey_.get() || stage_ != Stage::surveying) return;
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

void ScatterPull::take() {
  std::vector<std::pair<PreviewedJob, std::uint32_t>> previewed;
  bool reached = false;
  for (std::size_t at = 0; at < survey_->replies.size(); ++at) {
    const auto& reply = survey_->replies[at];
    const auto body = reply ? body_of<PullPreview>(*reply) : std::nullopt;
    if (!body) continue;
    reached = true;
    if (survey_->partitions[at] == 0) retry_in_ = reply->retry_in;
    for (const auto& job : body->jobs) previewed.emplace_back(job, survey_->partitions[at]);
  }
  if (!reached && survey_->replies.front() && survey_->replies.front()->error) {
    return finish(std::move(*survey_->replies.front()));
  }
  if (previewed.empty()) return found_nothing(false);

  std::ranges::stable_sort(previewed, [](const auto& a, const auto& b) {
    return std::tie(a.first.priority, a.first.waited) > std::tie(b.first.priority, b.first.waited);
  });
  previewed.resize(
      std::min(previewed.size(), static_cast<std::size_t>(command_.request.max.value_or(1))));
  std::vector<Command> commands;
  std::map<std::uint32_t, std::size_t> command_of;
  order_.clear();
  for (const auto& job : previewed) {
    const auto [entry, fresh] = command_of.try_emplace(job.second, commands.size());
    if (fresh) commands.push_back({command_.request, command_.caller, job.second});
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

void ScatterPull::deliver() {
  Reply reply;
  auto& jobs = reply.jobs.emplace();
  std::vector<std::size_t> used(taken_.size());
  for (const auto from : order_) {
    auto& part = taken_[from].jobs;
    if (part && used[from] < part->size()) jobs.push_back(std::move((*part)[used[from]++]));
  }
  if (!jobs.empty()) return finish(std::move(reply));
  for (auto& part : taken_) {
    if (part.error && part.error->code != Code::unavailable) return finish(std::move(part));
  }
  found_nothing(true);
}

// `outrun`: there were jobs, but others took them first.
void ScatterPull::found_nothing(bool outrun) {
  constexpr int kMostTimesOutrun = 8;
  if (outrun && ++times_outrun_ < kMostTimesOutrun) return survey();
  if (context_.loop.now() >= until_) {
    Reply reply;
    reply.jobs.emplace();
    reply.retry_in = retry_in_;
    return finish(std::move(reply));
  }
  stage_ = Stage::asleep;
  timer_.at(until_);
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
