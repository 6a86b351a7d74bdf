// `blaster work`: a program for each job.

#include <sys/wait.h>

#include <cmath>

#include "client/cli/actions.hpp"
#include "client/cli/output.hpp"
#include "client/cli/program.hpp"
#include "client/cli/words.hpp"
#include "client/worker.hpp"

namespace blaster::cli {
namespace {

constexpr std::int64_t kMaxJobsAtOnce = 256;
constexpr std::size_t kProgressBytes = 1000;
constexpr client::Millis kUsualSnooze{1000};

Variables variables_of(const Job& job, const MemoryFile& progress) {
  const auto digits = [](const std::optional<std::int64_t>& number) {
    return number ? std::optional{std::to_string(*number)} : std::nullopt;
  };
  auto variables =
      payload_variables(job.content_type.value_or(""), job.headers.value_or(Headers{}));
  variables.insert({{"BLASTER_JOB", job.job},
                    {"BLASTER_QUEUE", job.queue},
                    {"BLASTER_PRIORITY", digits(job.priority)},
                    {"BLASTER_ATTEMPT", digits(job.attempt)},
                    {"BLASTER_FENCE", digits(job.fence)},
                    {"BLASTER_KEY", job.key},
                    {"BLASTER_BUCKET", digits(job.bucket)},
                    {"BLASTER_ITERATION", digits(job.iteration)},
                    {"BLASTER_PROGRESS", progress.path()}});
  return variables;
}

std::string last_line(const MemoryFile& file) {
  auto text = file.read(kProgressBytes);
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text.substr(text.find_last_of("\r\n") + 1);
}

// A bucket is for one worker at a time, so its program is stopped as soon as the lease is in doubt.
// A job's goes on until the node says that the lease is over.
void watch_over(const Supervised& running, const client::Task& task, const MemoryFile& progress,
                KeptOutput& output) {
  std::string reported;
  running.watch([&] {
    const auto line = last_line(progress);
    if (!line.empty() && std::exchange(reported, line) != line) {
      const auto number = scalar(line).number.value_or(NAN);
      std::isfinite(number) ? task.report_progress(number) : task.report_progress(line);
    }
    return output.has_overflowed() || (task.bucket ? task.lease.lost() : task.lease.refused());
  });
}

// Returns the job's result, if those are kept.
std::optional<std::string> run_job(const Invocation& invocation, const Program& program,
                                   const client::Task& task) {
  const MemoryFile progress;
  KeptOutput output{task.max_result_bytes};
  const auto running = program.start(variables_of(task, progress), task.data,
                                     invocation.keeps_results ? &output : nullptr);
  watch_over(running, task, progress, output);
  const auto status = running.take_status();
  if (output.has_overflowed()) {  // Another attempt would end in the same way.
    tell("job " + task.job + " is dead: " + output.overflow_message());
    throw client::GiveUp{output.overflow_message()};
  }
  const std::int64_t exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  if (exit_status == 0)
    return invocation.keeps_results ? std::optional{output.read()} : std::nullopt;
  if (exit_status == invocation.snooze_status) {
    throw client::Snooze{invocation.retry_delay.value_or(kUsualSnooze)};
  }
  const auto ending = program.ending(status);
  tell("job " + task.job + ", attempt " + std::to_string(task.attempt) + ": " + ending);
  if (exit_status == invocation.dead_status) throw client::GiveUp{ending};
  throw std::runtime_error{ending};
}

}  // namespace

Exit run_work(Invocation& invocation) {
  if (invocation.jobs > kMaxJobsAtOnce) {
    usage_error("--jobs is at most " + std::to_string(kMaxJobsAtOnce) + "; start several workers");
  }
  if (invocation.count && invocation.jobs > 1) usage_error("--count works with one job at a time");
  const Program program{invocation.program};
  const auto& request = invocation.request;
  client::WorkerSettings settings{request.domain, request.queues, request.name,
                                  static_cast<int>(invocation.jobs)};
  if (request.lease) settings.lease = client::Millis{*request.lease};
  settings.retry_delay = invocation.retry_delay;
  const auto& options = log_in(invocation);

  std::stop_source stop;
  const std::stop_callback on_signal{client::stop_on_signals(), [&] { stop.request_stop(); }};
  const auto work = [&](const client::Task& task) {
    if (invocation.count && --*invocation.count == 0) stop.request_stop();
    try {
      return run_job(invocation, program, task);
    } catch (const std::system_error& problem) {
      tell("job " + task.job + ": " + problem.what());
      throw;
    }
  };
  client::run_worker(options, settings, work, stop.get_token());
  return Exit::ok;
}

}  // namespace blaster::cli
