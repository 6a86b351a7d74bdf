// Producers and workers on every node, while nodes crash, restart, freeze and lose their links,
// their clocks step, and connections blink. The masters are two partitions, or a replica group.
// BLASTER_SEEDS=N runs more seeds; BLASTER_SEED=S one.

#include <set>

#include "test/simulation/work/chaos_stage.hpp"

namespace blaster::test {
namespace {

constexpr Duration kLease = 1500ms;

class WorkChaos : ChaosStage {
 public:
  using ChaosStage::ChaosStage;

  // The broken promises.
  Names run() {
    cluster_.run_for(4s);
    const auto declared = cluster_["heron"].connect().call(
        "buckets", R"("domain":"JOBS","queue":"b","count":3,"period":2000)");
    if (declared.error) return {declared.error->message};
    for (int n = 0; n < 8; ++n) {
      auto& actor = actors_.emplace_back();
      actor.buckets = n % 2 == 0;
      if (n >= 5) actor.session = "session " + std::to_string(n);
      n < 2 ? produce(actor) : pull(actor);
    }
    storm_and_calm();
    for (int second = 0; second < 120 && !unfinished().empty(); ++second) cluster_.run_for(1s);
    for (const auto& job : unfinished()) broken_.push_back("job " + job + " is lost");
    if (acknowledged_.empty()) broken_.emplace_back("no job was ever acknowledged");
    return broken_;
  }

 private:
  void produce(Actor& actor) {
    if (calm_) return;
    const auto data = std::to_string(++jobs_);
    const auto fields = field("data", data) + R"(,"maxAttempts":1000,"priority":)" +
                        std::to_string(cluster_.below(3));
    ask(actor, "enqueue", in_q(fields), [=, this, &actor](const Reply& reply) {
      if (!reply.error) acknowledged_.insert(data);
      cluster_.after(cluster_.up_to(300ms), [this, &actor] { produce(actor); });
    });
  }

  void pull(Actor& actor) {
    const auto fields =
        R"("domain":"JOBS","wait":1000,"lease":1500,)" + field("queue", actor.buckets ? "b" : "q");
    ask(actor, "pull", fields, [this, &actor, asked = cluster_.now()](const Reply& reply) {
      if (reply.error || reply.jobs->empty()) {
        return cluster_.after(100ms, [this, &actor] { pull(actor); });
      }
      granted(reply.jobs->front());
      actor.job = reply.jobs->front();
      actor.sure_until = asked + kLease;
      if (!calm_ && !actor.session.empty() && cluster_.chance(40)) return keep(actor, 12);
      const auto stalls = !calm_ && cluster_.chance(15);
      cluster_.after(cluster_.up_to(stalls ? 3 * kLease : Duration{100ms}), [this, &actor] {
        actor.sure_until = {};
        if (!calm_ && cluster_.chance(5)) actor.client->close();
        finish(actor);
      });
    });
  }

  // Works for longer than a lease or a linger, on a connection that blinks.
  void keep(Actor& actor, int rounds) {
    if (rounds == 0) {
      actor.sure_until = {};
      return finish(actor);
    }
    if (cluster_.chance(25)) actor.client->close();
    const auto fields = receipt_of(*actor.job) + R"(,"lease":1500)";
    ask(actor, "extend", fields, [=, this, &actor, asked = cluster_.now()](const Reply& reply) {
      if (!reply.error) actor.sure_until = asked + kLease;
      cluster_.after(300ms, [=, this, &actor] { keep(actor, rounds - 1); });
    });
  }

  // Asks until it knows whether its `done` was accepted.
  void finish(Actor& actor) {
    ask(actor, "done", receipt_of(*actor.job), [this, &actor](const Reply& reply) {
      if (reply.error && reply.error->code != Code::stale_lease) {
        return cluster_.after(200ms, [this, &actor] { finish(actor); });
      }
      if (!reply.error) accepted(*actor.job);
      pull(actor);
    });
  }

  static std::string name_of(const Job& job) {
    if (!job.bucket) return job.data;
    return "bucket " + std::to_string(*job.bucket) + '/' + std::to_string(*job.iteration);
  }

  void granted(const Job& job) {
    for (const auto& other : actors_) {
      if (cluster_.now() >= other.sure_until) continue;
      if (other.session.empty() && !other.client->open()) continue;
      if (other.job->job == job.job && other.job->fence <= job.fence) {
        broken_.push_back(name_of(job) + " has two holders");
      }
    }
    auto& latest = latest_fence_[name_of(job)];
    latest = std::max(latest, *job.fence);
    if (finished_.contains(name_of(job)) && finished_[name_of(job)] < *job.fence) {
      broken_.push_back(name_of(job) + " was leased after its done");
    }
  }

  void accepted(const Job& job) {
    if (!finished_.emplace(name_of(job), *job.fence).second) {
      broken_.push_back(name_of(job) + " has two accepted dones");
    }
    if (*job.fence < latest_fence_[name_of(job)]) {
      broken_.push_back("a stale done of " + name_of(job) + " was accepted");
    }
  }

  Names unfinished() const {
    Names left;
    std::copy_if(acknowledged_.begin(), acknowledged_.end(), std::back_inserter(left),
                 [this](const auto& job) { return !finished_.contains(job); });
    return left;
  }

  int jobs_ = 0;
  std::set<std::string> acknowledged_;
  std::map<std::string, std::int64_t> latest_fence_;
  std::map<std::string, std::int64_t> finished_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(chaos)

BOOST_AUTO_TEST_CASE(partitions_lose_no_job_and_grant_none_twice) {
  expect_promises_kept<WorkChaos>(40, false);
}
BOOST_AUTO_TEST_CASE(a_group_loses_no_job_and_grants_none_twice) {
  expect_promises_kept<WorkChaos>(20, true);
}

BOOST_AUTO_TEST_CASE(a_disk_that_answers_before_it_syncs_is_found_out) {
  std::uint64_t seed = 1;
  while (seed <= 100 && WorkChaos{seed, false, true}.run().empty()) ++seed;
  BOOST_TEST(seed <= 100U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
