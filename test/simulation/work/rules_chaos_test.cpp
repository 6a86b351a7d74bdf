// Keys, limits, schedules, results and purges under the faults of ChaosStage. A client cannot see
// the master's moment, so each rule is held against the span between a request and its answer.

#include <set>

#include "test/simulation/work/chaos_stage.hpp"

namespace blaster::test {
namespace {

class RulesChaos : ChaosStage {
 public:
  // `left_out` is a field that is never sent, which the check of its rule must notice.
  RulesChaos(std::uint64_t seed, bool with_group, std::string left_out = {})
      : ChaosStage{seed, with_group}, left_out_{std::move(left_out)} {
    steps_clocks_ = false;  // `at` and `cron` would follow them.
  }

  // The broken promises.
  Names run() {
    cluster_.run_for(4s);
    set_up();
    for (const auto* key : {"a", "b", "x", "y"}) produce(actors_.emplace_back(), key, 1);
    repeat_unique(actors_.emplace_back());
    redeclare(actors_.emplace_back());
    fill_and_purge(actors_.emplace_back(), 1);
    for (int n = 0; n < 4; ++n) pull(actors_.emplace_back());
    storm_and_calm();
    cluster_.run_for(45s);  // Links that were silenced while idle have to time out.
    const auto all_ended = [this] { return outcomes_.size() == enqueued_; };
    expect(cluster_.run_until(all_ended, 120s), "some jobs never ended");
    expect(enqueued_ > 4, "next to nothing was enqueued");
    check_rate();
    check_results();
    check_uniques();
    check_purges();
    check_schedules();
    check_unschedule();
    return broken_;
  }

 private:
  static constexpr int kRate = 4;
  static constexpr int kConcurrency = 2;
  static constexpr Millis kPer = 1s;
  static constexpr Millis kBackoff = 200ms;
  static constexpr Millis kTimeLimit = 1200ms;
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
    auto reply = cluster_["heron"].connect().call(op, R"("domain":"JOBS",)" + fields);
    if (reply.error) throw std::runtime_error{op + (": " + reply.error->message)};
    return reply;
  }
  std::string rule(const std::string& name, const std::string& json) const {
    return name == left_out_ ? "" : ",\"" + name + "\":" + json;
  }
  std::string rule(const std::string& name, std::int64_t value) const {
    return rule(name, std::to_string(value));
  }
  void later(Duration most, std::function<void()> action) {
    cluster_.after(cluster_.up_to(most), std::move(action));
  }

  void set_up() {
    call("configure", R"("queue":"q","maxAttempts":1000)" + rule("rate", kRate) +
                          rule("per", kPer.count()) + rule("concurrency", kConcurrency) +
                          rule("backoff", kBackoff.count()) +
                          rule("timeLimit", kTimeLimit.count()));
    call("configure", R"("queue":"paused")" + rule("paused", "true"));
    call("enqueue", R"("queue":"paused","data":"held")");
    for (const auto* schedule : kSchedules) {
      first_ticks_.push_back(*call("schedule", R"("data":"",)" + std::string{schedule}).at);
    }
    wall_ahead_ = Millis{first_ticks_[0]} - kTick - cluster_.now().time_since_epoch();
  }
  std::int64_t wall_of(Instant time) const {
    return std::chrono::floor<Millis>(time.time_since_epoch() + wall_ahead_).count();
  }

  // The jobs of other keys go without, so that the queue's limits span both partitions.
  static bool is_sent(const std::string& key) { return key < "x"; }

  // A key's next job follows once the last is certain to be at the master.
  void produce(Actor& actor, const std::string& key, int number, std::string fields = {}) {
    const auto data = key + std::to_string(number);
    if (fields.empty()) {
      if (calm_) return;
      ++enqueued_;
      const auto due = cluster_.now() + (cluster_.chance(20) ? 1s : 0s);
      not_before_[data] = due - 50ms;  // The wall clock is known to within a request.
      fields = field("data", data) + ',' + field("dedupe", data) + rule("at", wall_of(due)) +
               R"(,"priority":)" + std::to_string(cluster_.below(9));
      if (is_sent(key)) fields += rule("key", '"' + key + '"');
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
    const auto fields =
        R"("domain":"JOBS","queue":"unique","data":"")" + rule("unique", '"' + unique + '"');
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

  // Odd jobs are ready, and must go with the next purge. Even ones are delayed, and must stay.
  void fill_and_purge(Actor& actor, int number) {
    if (calm_) return;
    const auto go_on = [=, this, &actor] {
      later(1s, [=, this, &actor] { fill_and_purge(actor, number + 1); });
    };
    const std::string queue = R"("domain":"JOBS","queue":"purged",)";
    if (cluster_.chance(25)) {
      return ask(actor, "purge", queue + R"("state":"ready")", [=, this](const Reply& reply) {
        if (!reply.error) purged_.merge(to_purge_);
        go_on();
      });
    }
    const auto data = std::to_string(number);
    const bool stays = number % 2 == 0;
    const auto fields = field("data", data) + (stays ? rule("delay", 3'600'000) : "");
    ask(actor, "enqueue", queue + fields, [=, this](const Reply& reply) {
      if (reply.state == "committed") (stays ? spared_ : to_purge_).insert(data);
      go_on();
    });
  }

  void pull(Actor& actor) {
    const auto* fields = R"("domain":"JOBS","queues":["q","paused"],"wait":200,"lease":1000)";
    ask(actor, "pull", fields, [this, &actor, asked = cluster_.now()](const Reply& reply) {
      if (reply.error || reply.jobs->empty()) return later(400ms, [this, &actor] { pull(actor); });
      if (reply.jobs->front().queue != "q") return expect(false, "a paused queue gave a job");
      granted(reply.jobs->front(), asked);
      actor.job = reply.jobs->front();
      actor.sure_until = asked + 1s;
      if (!calm_ && cluster_.chance(10)) return hang(actor, cluster_.now() + kTimeLimit);
      show_progress(actor);
    });
  }

  void granted(const Job& job, Instant asked) {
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
    const auto key = job.data.substr(0, 1);
    const auto number = std::stoi(job.data.substr(1));
    expect(!is_sent(key) || number == 1 || given_up_.contains(key + std::to_string(number - 1)),
           job.data + " overtook its key");
    if (const auto* ended = find_or_null(ended_at_fence_, job.data)) {
      expect(*job.fence <= *ended, job.data + " came back after its end");
    }
  }

  void show_progress(Actor& actor) {
    const auto mark = std::to_string(*actor.job->fence);
    const auto fields =
        receipt_of(*actor.job) + R"(,"lease":1000)" + rule("progress", '"' + mark + '"');
    ask(actor, "extend", fields, [=, this, &actor](const Reply& extended) {
      ask(actor, "result", in_q(field("job", actor.job->job)),
          [=, this, &actor, shown = !extended.error](const Reply& reply) {
            if (shown && !reply.error && actor.client->open() &&
                cluster_.now() < actor.sure_until) {
              expect(reply.state == "leased" && reply.progress && reply.progress->text == mark,
                     actor.job->data + " lost its progress");
            }
            later(200ms, [this, &actor] { report(actor); });
          });
    });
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
    const auto how = roll == 0 ? "" : roll == 1 ? rule("snooze", "true") : rule("dead", "true");
    const bool connected = actor.client->open();
    ask(actor, "fail", receipt_of(job) + how,
        [=, this, &actor, asked = cluster_.now()](const Reply& reply) {
          // On a lease that has ended, `fail` is accepted and does nothing.
          const bool counts = !reply.error && connected && cluster_.now() < sure_until;
          if (counts && roll == 2) ended_at_fence_[job.data] = *job.fence;
          if (counts && roll < 2) {
            backoff_ends_[job.data][*job.fence] = asked + kBackoff;
            if (roll == 1) return check_snooze(actor, asked + kBackoff);
          }
          roll == 2 ? learn_if_dead(actor) : pull(actor);
        });
  }

  // Nobody can have had the job again before it is `due`.
  void check_snooze(Actor& actor, Instant due) {
    ask(actor, "peek", in_q(field("job", actor.job->job)), [=, this, &actor](const Reply& reply) {
      if (!reply.error && cluster_.now() < due) {
        expect(reply.jobs->at(0).attempt == actor.job->attempt - 1,
               actor.job->data + " paid an attempt for its snooze");
      }
      pull(actor);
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
      expect(within <= kRate, "the rate was passed");
    }
  }

  void check_results() {
    std::int64_t dead = 0;
    for (const auto& [job, end] : outcomes_) {
      const auto reply = call("result", R"("queue":"q",)" + field("job", job));
      expect(reply.data.value_or(*reply.state) == end, "the result " + end + " is lost");
      dead += end == "dead" ? 1 : 0;
    }
    expect(call("purge", R"("queue":"q","state":"dead")").removed == dead, "purge miscounted");
  }

  void check_uniques() {
    for (const auto& [unique, names] : names_by_unique_) {
      std::set<std::string> jobs;
      for (const auto& name : names) {
        jobs.insert(call("peek", R"("queue":"unique",)" + field("job", name)).jobs->at(0).job);
      }
      expect(jobs.size() == 1, "there are two jobs of unique " + unique);
    }
  }

  void check_purges() {
    const auto peek = [this](const std::string& state) {
      return *call("peek", R"("queue":"purged","limit":1000,)" + field("state", state)).jobs;
    };
    for (const auto& job : peek("ready")) {
      expect(!purged_.contains(job.data), "job " + job.data + " outlived a purge");
    }
    for (const auto& job : peek("delayed")) spared_.erase(job.data);
    expect(spared_.empty(), "a delayed job is gone after a purge");
  }

  void check_schedules() {
    for (std::size_t at = 0; at < kSchedules.size(); ++at) {
      const auto ticks_by = [&](Instant time) {
        return (Millis{wall_of(time) - first_ticks_[at]} + kTick) / kTick;
      };
      const auto least = ticks_by(cluster_.now() - 100ms);
      const auto made = *call("stats", field("queue", at == 0 ? "every" : "cron")).ready;
      expect(made >= least && made <= ticks_by(cluster_.now() + 100ms),
             "a schedule made " + std::to_string(made) + " jobs of " + std::to_string(least));
    }
    const auto listed = *call("list", R"("kind":"schedules")").items;
    expect(listed.size() == kSchedules.size(), "the schedules are not listed once each");
    for (const auto& item : listed) {
      const Millis left{*item.next - wall_of(cluster_.now())};
      expect(left > -1s && left < kTick + 1s, item.name + " lists a wrong next tick");
    }
  }

  void check_unschedule() {
    call("unschedule", R"("name":"e")");
    const auto made = call("stats", R"("queue":"every")").ready;
    for (auto& node : cluster_.nodes) node.restart();
    cluster_.run_for(kTick + 5s);
    expect(call("stats", R"("queue":"every")").ready == made, "a schedule outlived its end");
  }

  const std::string left_out_;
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
  std::set<std::string> to_purge_;  // These three hold the payloads of committed jobs.
  std::set<std::string> purged_;
  std::set<std::string> spared_;
};

bool is_missed(const std::string& left_out, std::string_view symptom) {
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    if (words(RulesChaos{seed, false, left_out}.run()).find(symptom) != std::string::npos)
      return true;
  }
  return false;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(rules_chaos)

BOOST_AUTO_TEST_CASE(partitions_keep_keys_limits_schedules_and_results) {
  expect_promises_kept<RulesChaos>(20, false);
}
BOOST_AUTO_TEST_CASE(a_group_keeps_keys_limits_schedules_and_results) {
  expect_promises_kept<RulesChaos>(15, true);
}

BOOST_AUTO_TEST_CASE(each_rule_that_is_left_out_is_missed) {
  for (const auto& [left_out, symptom] : Headers{{"at", "before it was due"},
                                                 {"key", "overtook its key"},
                                                 {"unique", "two jobs of unique"},
                                                 {"paused", "a paused queue"},
                                                 {"rate", "the rate"},
                                                 {"concurrency", "the concurrency"},
                                                 {"backoff", "during its backoff"},
                                                 {"timeLimit", "the timeLimit"},
                                                 {"progress", "its progress"},
                                                 {"snooze", "its snooze"},
                                                 {"dead", "after its end"},
                                                 {"delay", "after a purge"}}) {
    BOOST_TEST(is_missed(left_out, symptom), left_out);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
