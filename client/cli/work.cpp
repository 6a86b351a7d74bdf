// `blaster work`: a program for each job.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <map>

#include "client/cli/actions.hpp"
#include "client/cli/descriptor.hpp"
#include "client/cli/output.hpp"
#include "client/cli/supervised.hpp"
#include "client/wire/json.hpp"
#include "client/wire/op_fields.hpp"
#include "client/worker.hpp"

namespace blaster::cli {
namespace {

constexpr std::int64_t kMaxJobsAtOnce = 256;

// Checked before any job is taken, so that a slip of the keyboard does not use up their attempts.
std::string find_program(const std::string& name) {
  Names places{name};
  if (name.find('/') == std::string::npos) {
    const char* path = std::getenv("PATH");
    places.clear();
    for (const auto folder : split_names(path == nullptr ? "/usr/bin:/bin" : path, ":")) {
      places.push_back(std::string{folder.empty() ? "." : folder} + '/' + name);
    }
  }
  for (const auto& place : places) {
    if (access(place.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(place)) return place;
  }
  usage_error("cannot run " + name + "; check that it exists and is executable");
}

Names environment_for(const Job& job) {
  const auto digits = [](const std::optional<std::int64_t>& number) {
    return number ? std::optional{std::to_string(*number)} : std::nullopt;
  };
  std::optional<std::string> headers;
  if (job.headers) json::append_headers(headers.emplace(), *job.headers);
  // Those without a value are not inherited either.
  const std::map<std::string_view, std::optional<std::string>> own{
      {"BLASTER_JOB", job.job},
      {"BLASTER_QUEUE", job.queue},
      {"BLASTER_PRIORITY", digits(job.priority)},
      {"BLASTER_ATTEMPT", digits(job.attempt)},
      {"BLASTER_FENCE", digits(job.fence)},
      {"BLASTER_CONTENT_TYPE", job.content_type},
      {"BLASTER_HEADERS", headers},
      {"BLASTER_BUCKET", digits(job.bucket)},
      {"BLASTER_ITERATION", digits(job.iteration)},
      {"BLASTER_PASSWORD", std::nullopt}};
  Names variables;
  for (auto** entry = environ; *entry != nullptr; ++entry) {
    if (!own.contains({*entry, std::strcspn(*entry, "=")})) variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : own) {
    if (value) variables.push_back(std::string{name} + '=' + *value);
  }
  return variables;
}

Supervised start_program(const std::string& path, const Names& words, const Job& job) {
  // A file, not a pipe, so that the program may read as much of it as it likes.
  const Descriptor payload{memfd_create("payload", MFD_CLOEXEC), "hold the payload"};
  payload.write(job.data);
  lseek(payload.get(), 0, SEEK_SET);
  return {path, words, environment_for(job), payload.get()};
}

// A bucket is for one worker at a time, so its program is stopped when the lease is lost.
void stop_if_lease_is_lost(const Supervised& program, const client::Lease& lease) {
  auto ended = std::async(std::launch::async, [&] { program.await_end(); });
  while (ended.wait_for(client::Millis{20}) != std::future_status::ready) {
    if (lease.lost()) return program.stop();
  }
}

void run_program(const std::string& path, const Names& words, const client::Task& task) {
  const auto program = start_program(path, words, task);
  if (task.bucket) stop_if_lease_is_lost(program, task.lease);
  const auto status = program.take_status();
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return;
  const auto how = WIFEXITED(status) ? "exit status " + std::to_string(WEXITSTATUS(status))
                                     : "signal " + std::to_string(WTERMSIG(status));
  throw std::runtime_error{words[0] + " ended with " + how};
}

}  // namespace

Exit run_work(Invocation& invocation) {
  if (invocation.jobs > kMaxJobsAtOnce) {
    usage_error("--jobs is at most " + std::to_string(kMaxJobsAtOnce) + "; start several workers");
  }
  if (invocation.count && invocation.jobs > 1) usage_error("--count works with one job at a time");
  const auto path = find_program(invocation.program[0]);
  const auto& request = invocation.request;
  client::WorkerSettings settings{request.domain, request.queues, request.name,
                                  static_cast<int>(invocation.jobs)};
  if (request.lease) settings.lease = client::Millis{*request.lease};
  if (invocation.retry_delay) settings.retry_delay = *invocation.retry_delay;
  const auto& options = log_in(invocation);

  std::signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, exit statuses would be lost.
  std::stop_source stop;
  const std::stop_callback on_signal{client::stop_on_signals(), [&] { stop.request_stop(); }};
  const auto work = [&](const client::Task& task) {
    if (invocation.count && --*invocation.count == 0) stop.request_stop();
    try {
      run_program(path, invocation.program, task);
    } catch (const std::exception& problem) {
      tell("job " + task.job + ", attempt " + std::to_string(task.attempt) + ": " + problem.what());
      throw;
    }
  };
  client::run_worker(options, settings, work, stop.get_token());
  return Exit::ok;
}

}  // namespace blaster::cli
