#pragma once

// Queues that are written as plainly as can be.

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "client/wire/types.hpp"

namespace blaster::test {

constexpr std::int64_t kNoDeadline = std::numeric_limits<std::int64_t>::max();

struct ModelJob {
  std::string id;
  std::string queue;
  std::string data;
  std::int64_t priority = 0;
  std::int64_t since = 0;
  std::int64_t deadline = kNoDeadline;
  std::int64_t max_attempts = 0;
  std::string state = "ready";
  std::int64_t attempts = 0;
  std::int64_t expires = 0;
  std::uint64_t connection = 0;
  std::size_t grant = 0;  // Its last lease, while that receipt is good.
  bool failed = false;
  std::int64_t began = 0;
  std::string progress;
  std::string key;
  std::string unique;
  bool has_turn = false;

  bool blocked() const { return state == "ready" && !key.empty() && !has_turn; }
};

struct QueueModel {
  struct Settings {
    std::int64_t aging = 0;
    std::int64_t max_attempts = 20;
    bool paused = false;
    std::int64_t rate = 0;
    std::int64_t concurrency = 0;
    std::int64_t backoff = 0;
    std::int64_t time_limit = 0;
    std::int64_t keep_results = 86'400'000;
    std::vector<std::int64_t> starts;

    std::int64_t cutoff(std::int64_t began) const {
      return time_limit == 0 ? kNoDeadline : began + time_limit;
    }
  };
  struct Outcome {
    std::string queue;
    std::string job;
    std::string data;
    std::int64_t time = 0;
  };
  static constexpr std::int64_t kPer = 200;

  std::int64_t now = 0;
  std::vector<ModelJob> jobs;  // Oldest first.
  std::map<std::string, Settings> settings;
  std::set<std::size_t> finished;
  std::vector<Outcome> results;
  std::int64_t every = 0;  // Of the one schedule, if there is one.
  std::int64_t next_tick = 0;
  std::int64_t ticks = 0;

  bool has_room(const std::string& queue) {
    const auto& limits = settings[queue];
    const auto recent = [this](auto start) { return start + kPer >= now; };
    return !limits.paused &&
           (limits.rate == 0 || std::ranges::count_if(limits.starts, recent) < limits.rate) &&
           (limits.concurrency == 0 ||
            std::ssize(in_state({queue}, "leased")) < limits.concurrency);
  }

  const ModelJob* twin_of(const ModelJob& job) const {
    const auto found = std::ranges::find_if(jobs, [&](const ModelJob& other) {
      return other.queue == job.queue && other.unique == job.unique && other.state != "dead";
    });
    return job.unique.empty() || found == jobs.end() ? nullptr : &*found;
  }

  void pass_turns() {
    std::set<std::pair<std::string, std::string>> taken;
    for (auto& job : jobs) {
      job.has_turn = job.has_turn && job.state != "dead";
      if (job.has_turn) taken.emplace(job.queue, job.key);
    }
    for (auto& job : jobs) {
      if (job.key.empty() || job.state == "dead") continue;
      if (taken.emplace(job.queue, job.key).second) job.has_turn = true;
    }
  }

  void give_back(ModelJob& job) {
    const auto most = job.max_attempts != 0 ? job.max_attempts : settings[job.queue].max_attempts;
    job.state = job.attempts >= most ? "dead" : "ready";
  }

  void catch_up() {
    for (auto& job : jobs) {
      if (job.state == "leased" && job.expires <= now) give_back(job);
      if (job.state == "delayed" && job.since <= now) job.state = "ready";
      if (job.state != "leased" && job.deadline <= now) job.state = "dead";
    }
    pass_turns();
    for (; every != 0 && next_tick <= now; next_tick += every) ++ticks;
  }

  double urgency(const ModelJob& job) {
    const auto aging = static_cast<double>(settings[job.queue].aging);
    const auto gained = aging == 0 ? 0 : static_cast<double>(now - job.since) / aging;
    return static_cast<double>(job.priority) + gained;
  }

  std::vector<ModelJob*> in_state(const Names& queues, const std::string& state) {
    std::vector<std::pair<double, ModelJob*>> ranked;
    for (auto& job : jobs) {
      if (job.state != state || std::count(queues.begin(), queues.end(), job.queue) == 0) continue;
      const auto due = state == "delayed" ? static_cast<double>(job.since) : 0;
      const auto last = std::numeric_limits<double>::max();
      ranked.emplace_back(job.blocked() ? last : state == "ready" ? -urgency(job) : due, &job);
    }
    std::sort(ranked.begin(), ranked.end());
    std::vector<ModelJob*> found;
    found.reserve(ranked.size());
    for (const auto& entry : ranked) found.push_back(entry.second);
    return found;
  }

  ModelJob* granted(std::size_t grant) {
    const auto found =
        std::find_if(jobs.begin(), jobs.end(), [&](auto& job) { return job.grant == grant; });
    return found == jobs.end() ? nullptr : &*found;
  }
  const ModelJob* find(const std::string& id) const {
    const auto found = std::ranges::find(jobs, id, &ModelJob::id);
    return found == jobs.end() ? nullptr : &*found;
  }
  void erase(const ModelJob* job) { jobs.erase(jobs.begin() + (job - jobs.data())); }
};

}  // namespace blaster::test
