#pragma once

// Loops for programs that take jobs or buckets.
//
//   run_worker({}, {.queues = {"encode"}}, [](const Task& task) { encode(task.data); });

#include <concepts>

#include "client/client.hpp"

namespace blaster::client {

// A job in hand.
struct Task : Job {
  const Lease& lease;                // Long work can ask `lease.lost()`, and stop early.
  std::size_t max_result_bytes = 0;  // The most that the node takes.

  // Says how far the job is, for JobResult. It does not wait, and may be called at any rate.
  void report_progress(double value) const;
  void report_progress(std::string_view value) const;
};

// Thrown by a Work: the job comes again after `delay`, and uses no attempt.
struct Snooze : std::exception {
  explicit Snooze(Millis time) : delay{time} {}
  Millis delay;
};

// Thrown by a Work: the job is dead at once.
struct GiveUp : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A function of a Task. Returning means done, and a string that it returns is the job's result.
// Throwing fails the job, with `what()` as the reason.
class Work {
 public:
  using Outcome = std::optional<std::string>;

  template <std::invocable<const Task&> Function>
  Work(Function function)
      : function_{[function = std::move(function)](const Task& task) mutable -> Outcome {
          if constexpr (std::is_constructible_v<Outcome, decltype(function(task))>) {
            return Outcome{function(task)};
          } else {
            function(task);
            return {};
          }
        }} {}

  Outcome operator()(const Task& task) const { return function_(task); }

 private:
  std::function<Outcome(const Task&)> function_;
};

struct WorkerSettings {
  Domain domain;
  Names queues;
  std::string name;
  int jobs = 1;  // At one time, each with a thread and a connection of its own.
  Millis lease{30'000};
  // After a first failure. It doubles with each attempt, to a minute. By default the queue's
  // `backoff` holds, or else a second.
  Duration retry_delay;
};

// Is stopped by the first SIGTERM or SIGINT. A second one ends the process as usual.
std::stop_token stop_on_signals();

// Takes jobs until `stop`, then finishes those in hand and returns. It extends their leases, and
// rides out lost connections. Throws Failure if it cannot go on: its login is refused, say.
void run_worker(const Options& options, const WorkerSettings& settings, const Work& work,
                const std::stop_token& stop = stop_on_signals());

// Declares the buckets and works through them, iteration after iteration. Each task has its
// `bucket` and `iteration`.
void run_buckets(const Options& options, const Buckets& buckets, const Work& work,
                 const std::stop_token& stop = stop_on_signals());

using Lead = std::function<void(std::int64_t fence, const Lease& lease)>;

// Stands for election until `stop`. Each time it wins it calls `lead`, which should return once
// `lease.lost()` or `stop` is true; it then resigns.
void run_for_leader(const Options& options, Elect election, const Lead& lead,
                    const std::stop_token& stop = stop_on_signals());

}  // namespace blaster::client
