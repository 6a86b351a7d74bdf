// Random commands and crashes, against a queue that is written as plainly as can be.

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <map>
#include <random>

#include "test/support/seeds.hpp"
#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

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
};

struct QueueModel {
  struct Settings {
    std::int64_t aging = 0;
    std::int64_t max_attempts = 20;
  };

  std::int64_t now = 0;
  std::vector<ModelJob> jobs;  // Oldest first.
  std::map<std::string, Settings> settings;
  std::set<std::size_t> finished;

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
      ranked.emplace_back(state == "ready" ? -urgency(job) : 0, &job);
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
  void erase(const ModelJob* job) { jobs.erase(jobs.begin() + (job - jobs.data())); }
};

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
      if (below(25) == 0) compare();
    }
    BOOST_TEST(master_.disk.fetched_bytes > 0U);
    compare();
    for (const auto& queue : queues_) remove(queue);
    master_.settle();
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
    if (!reached) model_ = committed;
    compare();
  }

  void expect(Request request, const std::string& code, std::uint64_t connection = 0) {
    const auto op = request.op;
    checks_.emplace_back([op, code, reply = master_.ask(std::move(request), caller(connection))] {
      BOOST_TEST_REQUIRE(code_of(reply->value()) == code, name_of(op) << " should give " << code);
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
    auto write = job_write(job.queue, job.data, static_cast<std::int32_t>(job.priority), options);
    if (below(3) == 0) write.write_id = {99, writes_};
    job.id = master_.add(write).job;
    job.since += options.delay;
    job.state = options.delay != 0 ? "delayed" : "ready";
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
    auto best = model_.in_state(request.queues, "ready");
    best.resize(std::min<std::size_t>(best.size(), *request.max));
    const auto first = grants_ + 1;
    for (auto* job : best) {
      job->state = "leased";
      ++job->attempts;
      job->expires = model_.now + *request.lease;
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
    const bool open = job != nullptr && !job->failed;
    const auto roll = below(10);
    if (roll < 7) {
      if (open) model_.finished.insert(grant);
      if (open) model_.erase(job);
      expect(on_receipt(Op::done, receipt), model_.finished.contains(grant) ? "ok" : "stale_lease");
    } else if (roll < 9) {
      const auto delay = below(2) * below(300);
      expect(with(on_receipt(Op::fail, receipt), &Request::delay, delay),
             job != nullptr ? "ok" : "stale_lease");
      if (job != nullptr && job->state == "leased") fail(*job, delay);
    } else {
      const bool good = open && (job->state == "leased" || job->state == "ready");
      expect(with(on_receipt(Op::extend, receipt), &Request::lease, 700),
             good ? "ok" : "stale_lease", 1);
      if (!good) return;
      if (std::exchange(job->state, "leased") == "ready") job->connection = 1;
      job->expires = model_.now + 700;
    }
  }

  void fail(ModelJob& job, std::int64_t delay) {
    job.failed = true;
    model_.give_back(job);
    if (delay == 0 || job.state == "dead") return;
    job.state = "delayed";
    job.since = model_.now + delay;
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
      auto request = on_queue(Op::configure, queue);
      request.aging = below(2) * (64 << below(4));  // Powers of two divide exactly.
      request.max_attempts = 1 + below(4);
      model_.settings[queue] = {*request.aging, *request.max_attempts};
      expect(request, "ok");
    } else if (roll < 98) {
      expect(on_queue(Op::retry, queue), "ok");
      for (auto* job : model_.in_state({queue}, "dead")) {
        job->state = "ready";
        job->since = model_.now;
        job->deadline = kNoDeadline;
        job->attempts = 0;
      }
    } else {
      remove(queue);
    }
  }

  void remove(const std::string& queue) {
    expect(with(on_queue(Op::remove, queue), &Request::force, true), "ok");
    std::erase_if(model_.jobs, [&](const auto& job) { return job.queue == queue; });
    model_.settings.erase(queue);
  }

  void compare() {
    for (const auto& queue : queues_) {
      const auto stats = master_.call(on_queue(Op::stats, queue));
      const std::map<std::string, std::int64_t> counts{{"ready", *stats.ready},
                                                       {"delayed", *stats.delayed},
                                                       {"leased", *stats.leased},
                                                       {"dead", *stats.dead}};
      for (const auto& count : counts) {
        const auto expected = model_.in_state({queue}, count.first);
        BOOST_TEST_REQUIRE(summary(master_.peek(queue, count.first)) == summary(expected));
        BOOST_TEST_REQUIRE(count.second == static_cast<std::int64_t>(expected.size()));
      }
      std::int64_t oldest = 0;
      for (const auto* job : model_.in_state({queue}, "ready")) {
        oldest = std::max(oldest, model_.now - job->since);
      }
      BOOST_TEST_REQUIRE(*stats.oldest == oldest);
    }
  }

  const Names queues_{"a", "b"};
  std::mt19937_64 random_;
  Master master_;
  QueueModel model_;
  std::vector<std::function<void()>> checks_;  // Of replies, once they are committed.
  std::vector<std::pair<std::size_t, std::string>> receipts_;
  std::size_t grants_ = 0;
  std::uint64_t writes_ = 0;
  std::int64_t fence_ = 0;
};

}  // namespace

BOOST_AUTO_TEST_CASE(queues_agree_with_a_plain_model_across_crashes) {
  for (const auto seed : seeds(3)) {
    BOOST_TEST_CONTEXT("BLASTER_SEED=" << seed) { QueueTrial{seed}.run(900); }
  }
}

}  // namespace blaster::test
