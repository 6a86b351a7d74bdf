// Keys, limits, schedules and results under the faults of ChaosStage. A client cannot see the
// master's moment, so each rule is held against the span between a request and its answer.

#include <set>

#include "test/simulation/work/chaos_stage.hpp"

namespace blaster::test {
namespace {

class RulesChaos : ChaosStage {
 public:
  RulesChaos(std::uint64_t seed, bool with_group) : ChaosStage{seed, with_group} {
    steps_clocks_ = false;  // `at` and `cron` would follow them.
  }

  // The broken promises.
  Names run() {
    cluster_.run_for(4s);
    set_up();
    for (const auto* key : {"a", "b", "x", "y"}) produce(actors_.emplace_back(), key, 1);
    repeat_unique(actors_.emplace_back());
    redeclare(actors_.emplace_back());
    for (int n = 0; n < 4; ++n) pull(actors_.emplace_back());
    storm_and_calm();
    cluster_.run_for(30s);  // Links that were silenced have to time out, and outboxes to drain.
    const auto all_ended = [this] { return outcomes_.size() == enqueued_; };
    expect(cluster_.run_until(all_ended, 120s), "some jobs never ended");
    expect(enqueued_ > 4, "next to nothing was enqueued");
    check_rate();
    check_what_is_left();
    return broken_;
  }

 private:
  static constexpr std::size_t kRate = 6;
  static constexpr int kConcurrency = 2;
  static constexpr Duration kPer = 1s;
  static constexpr Duration kBackoff = 200ms;
  static constexpr Duration kTimeLimit = 1200ms;
  static constexpr Duration kTick = 15s;  // Longer than any outage.
  static constexpr auto kSchedules =
      std::array{R"("name":"e","queue":"every","every":15000,"key":"e")",
                 R"("name":"c","queue":"cron","cron":"*/15 * * * * *","timezone":"Asia/Tokyo")"};

  struct Span {
    Instant asked;
    Instant answered;
  };

  void expect(bool holds, const std::string& otherwise) {
    if (!holds) broken_.push_back(otherwise);
  }
  Reply call(const char* op, const std::string& fields) {
    auto reply = nodes_[0]->connect().call(op, R"("domain":"JOBS",)" + fields);
    if (reply.error) throw std::runtime_error{op + (": " + reply.error->message)};
    return reply;
  }
  void later(Duration most, std::function<void()> action) {
    cluster_.after(cluster_.up_to(most), std::move(action));
  }

  void set_up() {
    call("configure", R"("queue":"q","maxAttempts":1000,"rate":6,"per":1000,"concurrency":2,)"
                      R"("backoff":200,"timeLimit":1200)");
    call("configure", R"("queue":"paused","paused":true)");
    call("enqueue", R"("queue":"paused","data":"held")");
    for (const auto* schedule : kSchedules) {
      first_ticks_.push_back(*call("schedule", R"("data":"",)" + std::string{schedule}).at);
    }
    wall_ahead_ = Millis{first_ticks_[0]} - kTick - cluster_.now().time_since_epoch();
  }
  std::int64_t wall_of(Instant time) const {
    return std::chrono::floor<Millis>(time.time_since_epoch() + wall_ahead_).count();
  }

  // A key's next job follows once the last is certain to be at the master. Those from `x` on are
  // sent without their key, so that the queue's limits span both partitions.
  void produce(Actor& actor, const std::string& key, int number, std::string fields = {}) {
    const auto data = key + std::to_string(number);
    if (fields.empty()) {
      if (calm_) return;
      ++enqueued_;
      const auto due = cluster_.now() + (cluster_.chance(20) ? 1s : 0s);
      not_before_[data] = due - 50ms;  // The wall clock is known to within a request.
      if (key < "x") fields = field("key", key) + ',';
      fields += field("data", data) + ',' + field("dedupe", data) + R"(,"at":)" +
                std::to_string(wall_of(due)) + R"(,"priority":)" +
                std::to_string(cluster_.below(9));
    }
    ask(actor, "enqueue", in_q(fields), [=, this, &actor](const Reply& reply) {
      const bool there = reply.state == "committed";
      later(3s, [=, this, &actor] {
        produce(actor, key, number + (there ? 1 : 0), there ? "" : fields);
      });
    });
  }

  void repeat_unique(Actor& actor) {
    if (calm_) return;
    const auto unique = std::to_string(cluster_.below(5));
    const auto fields = R"("domain":"JOBS","queue":"unique","data":"",)" + field("unique", unique);
    ask(actor, "enqueue", fields, [=, this, &actor](const Reply& reply) {
      if (!reply.error) names_by_unique_[unique].insert(*reply.job);
      later(1s, [this, &actor] { repeat_unique(actor); });
    });
  }

  void redeclare(Actor& actor) {
    if (calm_) return;
    const std::string schedule = kSchedules.at(cluster_.below(kSchedules.size()));
    ask(actor, "schedule", R"("domain":"JOBS","data":"",)" + schedule,
        [this, &actor](const Reply& /*reply*/) {
          later(2s, [this, &actor] { redeclare(actor); });
        });
  }

  void pull(Actor& actor) {
    const auto* fields = R"("domain":"JOBS","queues":["q","paused"],"wait":200,"lease":1000)";
    ask(actor, "pull", fields, [this, &actor, asked = cluster_.now()](const Reply& reply) {
      if (reply.error || reply.jobs->empty()) return later(400ms, [this, &actor] { pull(actor); });
      granted(reply.jobs->front(), asked);
      actor.job = reply.jobs->front();
      actor.sure_until = asked + 1s;
      if (!calm_ && cluster_.chance(10)) return hang(actor, cluster_.now() + kTimeLimit);
      ask(actor, "extend", receipt_of(*actor.job) + R"(,"lease":1000,"progress":50)",
          [this, &actor](const Reply& /*reply*/) {
            later(200ms, [this, &actor] { report(actor); });
          });
    });
  }

  void granted(const Job& job, Instant asked) {
    if (job.queue != "q") return expect(false, "a paused queue gave a job");
    const auto now = cluster_.now();
    grants_.push_back({asked, now});
    const auto others = std::ranges::count_if(actors_, [&](const Actor& other) {
      return now < other.sure_until && other.client->open();
    });
    // An answer that is late may be for a lease that has ended.
    const bool fresh = now < asked + 1s;
    expect(!fresh || others < kConcurrency, job.data + " passed the concurrency");
    expect(now >= not_before_[job.data], job.data + " came before it was due");
    // A late answer may be for a lease from before a `fail`, whose backoff does not bind it.
    for (const auto& [fence, end] : backoff_ends_[job.data]) {
      expect(*job.fence <= fence || now >= end, job.data + " came during its backoff");
    }
    const auto number = std::stoi(job.data.substr(1));
    expect(!job.key || number == 1 || given_up_.contains(*job.key + std::to_string(number - 1)),
           job.data + " overtook its key");
    if (const auto* ended = find_or_null(ended_at_fence_, job.data)) {
      expect(*job.fence <= *ended, job.data + " came back after its end");
    }
  }

  void hang(Actor& actor, Instant cutoff) {
    ask(actor, "extend", receipt_of(*actor.job) + R"(,"lease":1000)",
        [=, this, &actor, asked = cluster_.now()](const Reply& reply) {
          expect(reply.error || asked <= cutoff, actor.job->data + " passed the timeLimit");
          if (!reply.error) return later(600ms, [=, this, &actor] { hang(actor, cutoff); });
          actor.sure_until = {};
          pull(actor);
        });
  }

  void report(Actor& actor) {
    const auto roll = calm_ ? 9 : cluster_.below(10);
    const auto job = *actor.job;
    const auto sure_until = std::exchange(actor.sure_until, {});
    if (roll >= 2) given_up_.insert(job.data);
    if (roll >= 3) return finish(actor);
    const auto* how = roll == 0 ? "" : roll == 1 ? R"(,"snooze":true)" : R"(,"dead":true)";
    const bool connected = actor.client->open();
    ask(actor, "fail", receipt_of(job) + how,
        [=, this, &actor, asked = cluster_.now()](const Reply& reply) {
          // On a lease that has ended, `fail` is accepted and does nothing.
          if (!reply.error && connected && cluster_.now() < sure_until && roll < 2) {
            backoff_ends_[job.data][*job.fence] = asked + kBackoff;
          }
          roll == 2 ? learn_if_dead(actor) : pull(actor);
        });
  }

  void learn_if_dead(Actor& actor) {
    const auto job = *actor.job;
    ask(actor, "result", in_q(field("job", job.job) + R"(,"wait":500)"),
        [=, this, &actor](const Reply& reply) {
          if (reply.error) return later(400ms, [this, &actor] { learn_if_dead(actor); });
          if (reply.state == "dead") outcomes_[job.job] = "dead";
          pull(actor);
        });
  }

  // Asks until it knows whether its `done` was accepted.
  void finish(Actor& actor) {
    const auto job = *actor.job;
    const auto result = job.data + '/' + std::to_string(*job.fence);
    ask(actor, "done", receipt_of(job) + ',' + field("data", result),
        [=, this, &actor](const Reply& reply) {
          if (reply.error && reply.error->code != Code::stale_lease) {
            return later(400ms, [this, &actor] { finish(actor); });
          }
          if (!reply.error) {
            outcomes_[job.job] = result;
            ended_at_fence_[job.data] = *job.fence;
          }
          pull(actor);
        });
  }

  void check_rate() {
    for (const auto& first : grants_) {
      const auto within = std::ranges::count_if(grants_, [&](const Span& grant) {
        return grant.asked >= first.asked && grant.answered < first.asked + kPer;
      });
      expect(static_cast<std::size_t>(within) <= kRate, "the rate was passed");
    }
  }

  void check_what_is_left() {
    std::int64_t dead = 0;
    for (const auto& [job, outcome] : outcomes_) {
      const auto reply = call("result", R"("queue":"q",)" + field("job", job));
      expect(reply.data.value_or(*reply.state) == outcome, "the result " + outcome + " is lost");
      dead += outcome == "dead" ? 1 : 0;
    }
    expect(call("purge", R"("queue":"q","state":"dead")").removed == dead, "purge miscounted");
    for (const auto& [unique, names] : names_by_unique_) {
      std::set<std::string> jobs;
      for (const auto& name : names) {
        jobs.insert(call("peek", R"("queue":"unique",)" + field("job", name)).jobs->at(0).job);
      }
      expect(jobs.size() == 1, "there are two jobs of unique " + unique);
    }
    for (std::size_t at = 0; at < kSchedules.size(); ++at) {
      const auto ticks_by = [&](Instant time) {
        return (Millis{wall_of(time) - first_ticks_[at]} + kTick) / kTick;
      };
      const auto least = ticks_by(cluster_.now() - 100ms);
      const auto made = *call("stats", field("queue", at == 0 ? "every" : "cron")).ready;
      expect(made >= least && made <= ticks_by(cluster_.now() + 100ms),
             "a schedule made " + std::to_string(made) + " jobs of " + std::to_string(least));
    }
  }

  Duration wall_ahead_{};
  std::vector<std::int64_t> first_ticks_;
  std::size_t enqueued_ = 0;
  std::vector<Span> grants_;
  std::map<std::string, Instant> not_before_;  // By payload, as are the next three.
  std::set<std::string> given_up_;             // A `done`, or a `fail` with `dead`, has been sent.
  std::map<std::string, std::int64_t> ended_at_fence_;
  std::map<std::string, std::map<std::int64_t, Instant>> backoff_ends_;  // Then by failed fence.
  std::map<std::string, std::string> outcomes_;                          // By job.
  std::map<std::string, std::set<std::string>> names_by_unique_;
};

void check_rules(std::uint64_t count, bool with_group) {
  for (const auto seed : seeds(count)) {
    BOOST_TEST_CHECKPOINT("seed " << seed);
    const auto broken = RulesChaos{seed, with_group}.run();
    BOOST_TEST(broken.empty(), "replay with BLASTER_SEED=" << seed << ": " << words(broken));
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(rules_chaos)

BOOST_AUTO_TEST_CASE(partitions_keep_keys_limits_schedules_and_results) { check_rules(20, false); }
BOOST_AUTO_TEST_CASE(a_group_keeps_keys_limits_schedules_and_results) { check_rules(15, true); }

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
