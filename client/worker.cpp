#include "client/worker.hpp"

#include <semaphore.h>

#include <cmath>
#include <condition_variable>
#include <csignal>
#include <thread>

#include "client/wire/text.hpp"

namespace blaster::client {
namespace {

constexpr Millis kPauseAfterFailure{500};
constexpr Millis kFirstRetryDelay{1000};
constexpr Millis kLongestRetryDelay{60'000};
constexpr Millis kLongestIdle{900'000};  // `ready` wakes a worker; polls cost on a metered line.
constexpr std::size_t kNoteBytes = 1000;

sem_t signalled;

void pause_for(Millis delay, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, delay, [] { return false; });
}

// Empty after a failure that may pass.
std::optional<Client::Acquired> try_acquire(Client& client, Request request) {
  try {
    return client.acquire(std::move(request));
  } catch (const Failure& failure) {
    if (is_transient(failure.code()) || failure.code() == Code::full) return {};
    throw;
  }
}

// A node refuses a reason or progress that is long or not UTF-8, and the lease would then run out.
std::string as_note(std::string_view text) {
  std::string note;
  while (!text.empty() && note.size() < kNoteBytes) {
    const auto length = utf8_length(text);
    note += length == 0 ? "?" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return note;
}

// Takes one job at a time.
class WorkerSlot {
 public:
  WorkerSlot(const Options& options, const WorkerSettings& settings, const Work& work)
      : options_{options}, settings_{settings}, work_{work}, client_{options} {}

  void run(const std::stop_token& stop) {
    auto ready = register_worker(stop);
    const Pull pull{
        .domain = settings_.domain, .queues = settings_.queues, .lease = settings_.lease};
    while (ready && !stop.stop_requested()) {
      while (ready->next(Millis{})) continue;  // The pull answers every `ready` so far.
      auto pulled = try_acquire(client_, request_of(pull));
      if (pulled && pulled->lease) {
        auto& job = pulled->reply.jobs->front();
        perform(Task{std::move(job), *pulled->lease, client_.max_payload_bytes()});
        continue;
      }
      const Millis idle{pulled ? pulled->reply.retry_in.value_or(kLongestIdle.count())
                               : kPauseAfterFailure.count()};
      ready->next(std::clamp(idle, Millis{1}, kLongestIdle), stop);
    }
  }

 private:
  std::optional<Subscription> register_worker(const std::stop_token& stop) {
    Request request;
    request.op = Op::worker;
    request.domain = settings_.domain;
    request.queues = settings_.queues;
    request.name = settings_.name;
    const std::stop_callback give_up{stop, [&] { client_.close(); }};
    while (!stop.stop_requested()) {
      try {
        return client_.subscribe(request);
      } catch (const Failure& failure) {
        if (!is_transient(failure.code())) throw;
      }
    }
    return {};
  }

  void perform(const Task& task) {
    try {
      report(task, outcome_of(task));
    } catch (const Failure& failure) {
      notice("job " + task.job + " may run again: " + failure.what());
    }
  }

  Request outcome_of(const Task& task) const {
    const auto receipt = task.receipt.value_or("");
    try {
      return request_of(Done{.receipt = receipt, .data = work_(task)});
    } catch (const Snooze& snooze) {
      return request_of(
          Fail{.receipt = receipt, .delay = std::max(snooze.delay, Millis{}), .snooze = true});
    } catch (const GiveUp& problem) {
      return request_of(Fail{.receipt = receipt, .reason = as_note(problem.what()), .dead = true});
    } catch (const std::exception& problem) {
      return request_of(Fail{receipt, retry_delay(task), as_note(problem.what())});
    }
  }

  Duration retry_delay(const Task& task) const {
    if (task.backoff && !settings_.retry_delay) return {};
    const auto first = settings_.retry_delay.value_or(kFirstRetryDelay);
    const auto doublings = std::clamp<std::int64_t>(task.attempt - 1, 0, 16);
    return std::min<Millis>(first * (1 << doublings), std::max(first, kLongestRetryDelay));
  }

  // A result that cannot be kept is no reason to run the job again.
  void report(const Task& task, Request outcome) {
    const bool has_result = outcome.data.has_value();
    try {
      client_.call(std::move(outcome));
    } catch (const Failure& failure) {
      const auto code = failure.code();
      if (!has_result || is_transient(code) || code == Code::stale_lease) throw;
      notice("the result of job " + task.job + " is not kept: " + failure.what());
      client_.call(Done{.receipt = task.receipt.value_or("")});
    }
  }

  void notice(const std::string& text) const {
    if (options_.on_notice) options_.on_notice(text);
  }

  const Options& options_;
  const WorkerSettings& settings_;
  const Work& work_;
  Client client_;
};

}  // namespace

void Task::report_progress(double value) const {
  if (!std::isfinite(value)) throw Failure{{Code::bad_request, "progress must be finite"}};
  lease.report(number(value));
}

void Task::report_progress(std::string_view value) const { lease.report(text(as_note(value))); }

std::stop_token stop_on_signals() {
  static const auto token = [] {
    std::stop_source source;
    sem_init(&signalled, 0, 0);
    // Stop callbacks may do anything, so they cannot run in the handler.
    std::thread{[source]() mutable {
      while (sem_wait(&signalled) != 0) continue;
      source.request_stop();
    }}.detach();
    struct sigaction action {};
    action.sa_handler = [](int) { sem_post(&signalled); };
    action.sa_flags = SA_RESTART | SA_RESETHAND;
    for (const int signal : {SIGTERM, SIGINT}) sigaction(signal, &action, nullptr);
    return source.get_token();
  }();
  return token;
}

void run_worker(const Options& options, const WorkerSettings& settings, const Work& work,
                const std::stop_token& stop) {
  std::stop_source all;
  const std::stop_callback forward{stop, [&] { all.request_stop(); }};
  const auto run_slot = [&] {
    try {
      WorkerSlot{options, settings, work}.run(all.get_token());
    } catch (...) {
      all.request_stop();
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (int i = 1; i < settings.jobs; ++i)
    others.push_back(std::async(std::launch::async, run_slot));
  run_slot();
  for (auto& other : others) other.get();
}

void run_buckets(const Options& options, const Buckets& buckets, const Work& work,
                 const std::stop_token& stop) {
  Client{options}.call(buckets);
  run_worker(options, {.domain = buckets.domain, .queues = {buckets.queue}}, work, stop);
}

void run_for_leader(const Options& options, Elect election, const Lead& lead,
                    const std::stop_token& stop) {
  Client client{options};
  // A lease is counted from when it was asked for, so the wait must be a small part of it.
  election.lease = election.lease.value_or(Millis{10'000});
  election.wait = std::min(*election.lease / 4, Millis{1000});
  while (!stop.stop_requested()) {
    const auto vote = try_acquire(client, request_of(election));
    if (!vote) pause_for(kPauseAfterFailure, stop);
    if (!vote || !vote->lease) continue;
    lead(vote->reply.fence.value_or(0), *vote->lease);
    // If this fails the leadership has ended already, or will with the lease.
    const auto resigned =
        client.start(request_of(Done{.receipt = vote->reply.receipt.value_or("")}));
    if (resigned.wait_for(*election.wait) != std::future_status::ready && stop.stop_requested()) {
      client.close();
    }
  }
}

}  // namespace blaster::client
