// Random commands and crashes, against a model.

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <random>

#include "test/support/seeds.hpp"
#include "test/unit/work/master.hpp"
#include "test/unit/work/queue_model.hpp"

namespace blaster::test {
namespace {

std::string summary(const std::string& id, const std::string& data, std::int64_t priority,
                    std::int64_t attempt) {
  return id + ':' + data.substr(0, 12) + ':' + std::to_string(priority) + ':' +
         std::to_string(attempt) + ' ';
}
std::string summary(const std::vector<ModelJob*>& jobs) {
  std::string text;
  for (const auto* job : jobs) text += summary(job->id, job->data, job->priority, job->attempts);
  return text;
}
std::string summary(const std::vector<Job>& jobs) {
  std::string text;
  for (const auto& job : jobs) text += summary(job.job, job.data, job.priority, job.attempt);
  return text;
}

class QueueTrial {
 public:
  explicit QueueTrial(std::uint64_t seed) : random_{seed}, master_{seed} {
    master_.grace = std::chrono::hours{1000};
  }

  void run(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      let_time_pass();
      const auto committed = model_;
      for (auto steps = 1 + below(12); steps > 0; --steps) step(round < rounds / 2);
      if (below(12) == 0) {
        crash(committed);
      } else {
        master_.settle();
        for (const auto& check : checks_) check();
      }
      checks_.clear();
      // Between rounds, since it may take several turns, in which other connections would go on.
      if (below(50) == 0) purge(some_queue());
      if (below(25) == 0) compare();
      follow_a_result();
    }
    BOOST_TEST(master_.disk.fetched_bytes > 0U);
    compare();
    for (const auto& queue : queues_) remove(queue);
    remove("ticks");
    master_.call(with(on_queue(Op::unschedule, ""), &Request::name, "s"));
    master_.pass(2000);
    BOOST_TEST(!master_.holds_job_records());
  }

 private:
  std::int64_t below(std::size_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  const std::string& some_queue() { return queues_[below(queues_.size())]; }
  static Caller caller(std::uint64_t connection) { return {"", 7, connection}; }

  // The write records the time, so that a crash goes back to exactly here.
  void let_time_pass() {
    const auto millis = below(60);
    master_.pass(millis);
    model_.now += millis;
    model_.catch_up();
    master_.call(with(on_queue(Op::configure, "clock"), &Request::aging, 0));
  }

  void crash(const QueueModel& committed) {
    const bool reached = below(2) == 0;
    if (reached) master_.turn();
    master_.restart(1);
    result_.reset();
    if (!reached) model_ = committed;
    compare();
  }

  void expect(Request request, const std::string& code, std::uint64_t connection = 0) {
    const auto op = request.op;
    checks_.emplace_back([op, code, reply = master_.ask(std::move(request), caller(connection))] {
      BOOST_TEST_REQUIRE(outcome(reply->value()) == code, name_of(op) << " should give " << code);
    });
  }

  void step(bool filling) {
    const auto roll = below(100);
    if (roll < 25) {
      for (auto count = filling && roll == 0 ? 60 : 1; count > 0; --count) enqueue();
    } else if (roll < 42) {
      pull();
    } else if (roll < 85) {
      use_receipt();
    } else if (roll < 95) {
      change_job();
    } else {
      rarity();
    }
    model_.catch_up();
  }

  void enqueue() {
    ModelJob job{"", some_queue(), std::to_string(++writes_), below(7) - 3, model_.now};
    if (below(40) == 0) job.data.resize(3000, 'x');
    JobOptions options;
    if (below(6) == 0) options.delay = 1 + below(500);
    if (below(10) == 0) options.ttl = 1 + below(3000);
    if (below(5) == 0) options.max_attempts = 1 + below(2);
    if (below(3) == 0) job.key = options.key = std::to_string(below(12));
    if (below(6) == 0) job.unique = options.unique = std::to_string(below(12));
    const auto delay = options.delay;
    if (!options.ttl && below(2) == 0) {
      options.at = master_.loop.wall_millis() + std::exchange(options.delay, 0);
    }
    auto write = job_write(job.queue, job.data, static_cast<std::int32_t>(job.priority), options);
    if (below(3) == 0) write.write_id = {99, writes_};
    job.id = master_.add(write).job;
    if (const auto* twin = model_.twin_of(job)) {
      BOOST_TEST_REQUIRE(job.id == twin->id);
      return;
    }
    job.since += delay;
    job.state = delay != 0 ? "delayed" : "ready";
    if (options.ttl) job.deadline = model_.now + *options.ttl;
    job.max_attempts = options.max_attempts.value_or(0);
    model_.jobs.push_back(job);
  }

  void pull() {
    auto request = on_queue(Op::pull, "");
    request.queues = {some_queue(), some_queue()};
    request.max = 1 + below(4);
    request.lease = 1 + below(1500);
    const auto connection = static_cast<std::uint64_t>(below(4));
    std::vector<ModelJob*> best;
    const auto first = grants_ + 1;
    for (auto* job : model_.in_state(request.queues, "ready")) {
      if (std::ssize(best) == *request.max) break;
      if (job->blocked() || !model_.has_room(job->queue)) continue;
      best.push_back(job);
      auto& settings = model_.settings[job->queue];
      if (settings.rate != 0) settings.starts.push_back(model_.now);
      job->state = "leased";
      ++job->attempts;
      job->began = model_.now;
      job->progress.clear();
      job->expires = std::min(model_.now + *request.lease, settings.cutoff(model_.now));
      job->connection = connection;
      job->grant = ++grants_;
      job->failed = false;
    }
    checks_.emplace_back(
        [this, first, expected = summary(best), reply = master_.ask(request, caller(connection))] {
          const auto& jobs = reply->value().jobs.value();
          BOOST_TEST_REQUIRE(summary(jobs) == expected);
          for (std::size_t at = 0; at < jobs.size(); ++at) {
            BOOST_TEST_REQUIRE(std::exchange(fence_, *jobs[at].fence) < *jobs[at].fence);
            receipts_.emplace_back(first + at, *jobs[at].receipt);
          }
        });
  }

  void use_receipt() {
    if (receipts_.empty()) return;
    const auto back = below(std::min<std::size_t>(receipts_.size(), below(5) == 0 ? 500 : 8));
    const auto& [grant, receipt] = receipts_[receipts_.size() - 1 - back];
    auto* job = model_.granted(grant);
    const auto roll = below(10);
    if (roll < 6) return done(job, grant, receipt);
    roll < 9 ? fail(job, receipt) : extend(job, receipt);
  }

  void done(const ModelJob* job, std::size_t grant, const std::string& receipt) {
    auto request = on_receipt(Op::done, receipt);
    if (below(3) == 0) request.data = std::to_string(++writes_);
    if (job != nullptr && !job->failed) {
      model_.finished.insert(grant);
      if (request.data) model_.results.push_back({job->queue, job->id, *request.data, model_.now});
      model_.erase(job);
    }
    expect(request, model_.finished.contains(grant) ? "ok" : "stale_lease");
  }

  void fail(ModelJob* job, const std::string& receipt) {
    auto request = on_receipt(Op::fail, receipt);
    if (below(2) == 0) request.delay = below(2) * below(300);
    request.snooze = below(4) == 0;
    request.dead = !request.snooze && below(6) == 0;
    expect(request, job != nullptr ? "ok" : "stale_lease");
    if (job == nullptr || job->state != "leased") return;
    job->failed = true;
    model_.give_back(*job);
    if (request.dead) job->state = "dead";
    if (request.snooze) job->state = "ready";
    const auto doublings = request.snooze ? 0 : job->attempts - 1;
    const auto delay = request.delay.value_or(model_.settings[job->queue].backoff << doublings);
    job->attempts -= request.snooze ? 1 : 0;
    if (delay == 0 || job->state == "dead") return;
    job->state = "delayed";
    job->since = model_.now + delay;
  }

  void extend(ModelJob* job, const std::string& receipt) {
    auto request = with(on_receipt(Op::extend, receipt), &Request::lease, 700);
    request.job_progress = Scalar{.text = std::to_string(++writes_)};
    if (job == nullptr || job->failed) return expect(request, "stale_lease", 1);
    const auto& settings = model_.settings[job->queue];
    const bool again = job->state == "ready" && !job->blocked() && settings.concurrency == 0;
    const bool good = (job->state == "leased" || again) && model_.now < settings.cutoff(job->began);
    expect(request, good ? "ok" : "stale_lease", 1);
    if (!good) return;
    if (again) job->connection = 1;
    job->state = "leased";
    job->expires = std::min(model_.now + 700, settings.cutoff(job->began));
    job->progress = *request.job_progress->text;
  }

  void change_job() {
    if (model_.jobs.empty()) return;
    auto& job = model_.jobs[below(model_.jobs.size())];
    const bool leased = job.state == "leased";
    auto request = on_queue(below(3) == 0 ? Op::cancel : Op::modify, job.queue, job.id);
    request.priority = below(7) - 3;
    if (below(2) == 0) request.data = std::to_string(++writes_);
    expect(request, leased ? "conflict" : "ok");
    if (leased) return;
    if (request.op == Op::cancel) {
      expect(on_queue(Op::peek, job.queue, job.id), "not_found");
      return model_.erase(&job);
    }
    job.priority = *request.priority;
    if (request.data) job.grant = 0;
    job.data = request.data.value_or(job.data);
  }

  void rarity() {
    const auto& queue = some_queue();
    const auto roll = below(100);
    if (roll < 30) {
      const auto connection = static_cast<std::uint64_t>(1 + below(3));
      expect(as_report({work::NodeReport::Kind::changes, {connection}}), "ok");
      for (auto* job : model_.in_state(queues_, "leased")) {
        if (job->connection == connection) model_.give_back(*job);
      }
    } else if (roll < 60) {
      configure(queue);
    } else if (roll < 68) {
      schedule();
    } else if (roll < 98) {
      retry(queue);
    } else {
      remove(queue);
    }
  }

  void configure(const std::string& queue) {
    auto request = on_queue(Op::configure, queue);
    auto& settings = model_.settings[queue];
    const auto at_times = [this](std::int64_t value) { return below(4) == 0 ? value : 0; };
    request.aging = settings.aging = below(2) * (64 << below(4));  // Powers of two divide exactly.
    request.max_attempts = settings.max_attempts = 1 + below(4);
    request.paused = settings.paused = below(8) == 0;
    request.rate = settings.rate = at_times(1 + below(10));
    request.per = QueueModel::kPer;
    request.concurrency = settings.concurrency = at_times(1 + below(10));
    request.backoff = settings.backoff = at_times(1 + below(100));
    request.time_limit = settings.time_limit = at_times(1 + below(500));
    request.keep_results = settings.keep_results = 3000;
    if (settings.rate == 0) settings.starts.clear();
    expect(request, "ok");
  }

  void schedule() {
    constexpr std::int64_t kByCron = 1000;  // The clock starts at a whole second.
    const auto every = std::array<std::int64_t, 4>{0, 100, 200, kByCron}.at(below(4));
    auto request =
        with(on_queue(every == 0 ? Op::unschedule : Op::schedule, "ticks"), &Request::name, "s");
    if (every == kByCron) {
      request.cron = "* * * * * *";
      request.timezone = "Asia/Kolkata";
    } else if (every != 0) {
      request.every = every;
    }
    request.data = std::to_string(below(2));
    expect(request, "ok");
    if (std::exchange(model_.every, every) == every) return;
    model_.next_tick = model_.now + every - (every == kByCron ? model_.now % every : 0);
  }

  void purge(const std::string& queue) {
    const std::string state = std::array{"ready", "delayed", "leased", "dead"}.at(below(4));
    const auto removed = std::erase_if(
        model_.jobs, [&](const auto& job) { return job.queue == queue && job.state == state; });
    const auto reply = master_.call(with(on_queue(Op::purge, queue), &Request::state, state));
    BOOST_TEST_REQUIRE(reply.removed.value() == static_cast<std::int64_t>(removed));
    model_.catch_up();
  }

  void retry(const std::string& queue) {
    expect(on_queue(Op::retry, queue), "ok");
    for (auto* job : model_.in_state({queue}, "dead")) {
      if (model_.twin_of(*job) != nullptr) continue;
      job->state = "ready";
      job->since = model_.now;
      job->deadline = kNoDeadline;
      job->attempts = 0;
    }
  }

  void remove(const std::string& queue) {
    expect(with(on_queue(Op::remove, queue), &Request::force, true), "ok");
    std::erase_if(model_.jobs, [&](const auto& job) { return job.queue == queue; });
    std::erase_if(model_.results, [&](const auto& result) { return result.queue == queue; });
    model_.settings.erase(queue);
  }

  // One `result` at a time waits for the end of some job.
  void follow_a_result() {
    if (result_) {
      const auto* job = model_.find(awaited_job_);
      BOOST_TEST_REQUIRE((result_->has_value() || (job != nullptr && job->state != "dead")));
      if (!result_->has_value()) return;
      const auto& reply = result_->value();
      // A job that was dead may have been retried or removed since.
      if (reply.state != "dead") compare_end(reply);
      result_.reset();
    }
    if (model_.jobs.empty()) return;
    const auto& job = model_.jobs[below(model_.jobs.size())];
    awaited_job_ = job.id;
    result_ = master_.ask(with(on_queue(Op::result, job.queue, job.id), &Request::wait, 3'600'000));
    master_.settle();
  }

  void compare_end(const Reply& reply) {
    BOOST_TEST_REQUIRE(model_.find(awaited_job_) == nullptr);
    BOOST_TEST_REQUIRE((reply.state == "done" || outcome(reply) == "not_found"));
    for (const auto& result : model_.results) {
      if (result.job == awaited_job_) BOOST_TEST_REQUIRE(reply.data.value() == result.data);
    }
  }

  void compare_results() {
    for (const auto& job : model_.jobs) {
      if (job.state != "leased" && job.progress.empty()) continue;
      const auto reply = master_.call(on_queue(Op::result, job.queue, job.id));
      BOOST_TEST_REQUIRE(reply.state.value() == job.state);
      BOOST_TEST_REQUIRE(reply.progress.value_or(Scalar{}).text.value_or("") == job.progress);
    }
    std::erase_if(model_.results, [this](const auto& result) {
      const bool kept = model_.now <= result.time + model_.settings[result.queue].keep_results;
      const auto reply = master_.call(on_queue(Op::result, result.queue, result.job));
      BOOST_TEST_REQUIRE(reply.data.value_or(outcome(reply)) == (kept ? result.data : "not_found"));
      return !kept;
    });
  }

  void compare_schedule() {
    BOOST_TEST_REQUIRE(*master_.stats("ticks").ready == model_.ticks);
    const auto listed =
        *master_.call(with(on_queue(Op::list, ""), &Request::kind, "schedules")).items;
    BOOST_TEST_REQUIRE(listed.size() == (model_.every == 0 ? 0U : 1U));
    for (const auto& item : listed) BOOST_TEST_REQUIRE(*item.next == began_at_ + model_.next_tick);
  }

  void compare_jobs(const std::string& queue, const std::string& state, std::int64_t count) {
    const auto expected = model_.in_state({queue}, state);
    const auto jobs = master_.peek(queue, state);
    BOOST_TEST_REQUIRE(summary(jobs) == summary(expected));
    BOOST_TEST_REQUIRE(count == std::ssize(expected));
    for (std::size_t at = 0; at < jobs.size(); ++at) {
      if (state == "delayed") BOOST_TEST_REQUIRE(*jobs[at].at == began_at_ + expected[at]->since);
      if (state == "leased") BOOST_TEST_REQUIRE(*jobs[at].age == model_.now - expected[at]->began);
    }
  }

  void compare() {
    compare_results();
    compare_schedule();
    for (const auto& queue : queues_) {
      const auto stats = master_.stats(queue);
      compare_jobs(queue, "ready", *stats.ready);
      compare_jobs(queue, "delayed", *stats.delayed);
      compare_jobs(queue, "leased", *stats.leased);
      compare_jobs(queue, "dead", *stats.dead);
      std::int64_t oldest = 0;
      std::int64_t blocked = 0;
      for (const auto* job : model_.in_state({queue}, "ready")) {
        oldest = std::max(oldest, model_.now - job->since);
        blocked += job->blocked() ? 1 : 0;
      }
      BOOST_TEST_REQUIRE(stats.blocked.value_or(0) == blocked);
      BOOST_TEST_REQUIRE(*stats.oldest == oldest);
    }
  }

  const Names queues_{"a", "b"};
  std::mt19937_64 random_;
  Master master_;
  const std::int64_t began_at_ = master_.loop.wall_millis();
  QueueModel model_;
  std::string awaited_job_;
  Awaited result_;
  std::vector<std::function<void()>> checks_;  // Of replies, once they are committed.
  std::vector<std::pair<std::size_t, std::string>> receipts_;
  std::size_t grants_ = 0;
  std::uint64_t writes_ = 0;
  std::int64_t fence_ = 0;
};

}  // namespace

BOOST_AUTO_TEST_CASE(queues_agree_with_a_plain_model_across_crashes) {
  for_each_seed(3, [](std::uint64_t seed) { QueueTrial{seed}.run(900); });
}

}  // namespace blaster::test
