// Producers and workers on every node, while nodes crash, restart, freeze and lose their links,
// their clocks step, and connections blink. The masters are two partitions, or a replica group.
// BLASTER_SEEDS=N runs more seeds; BLASTER_SEED=S one.

#include <set>

#include "test/simulation/work/jobs.hpp"

namespace blaster::test {
namespace {

constexpr Duration kLease = 1500ms;

class WorkChaos {
 public:
  WorkChaos(std::uint64_t seed, bool with_group, bool hasty_disks = false) : cluster_{seed} {
    const auto rule = [&](const std::string& partition) {
      return master_of("JOBS", with_group ? "group='g'" : "partition='" + partition + "'");
    };
    auto topology = clusternode("heron", rule("0")) + clusternode("avalon", rule("1"));
    if (with_group)
      topology += clusternode("golan", rule("")) + "cluster/etcd=http://127.0.0.1:1\n";
    for (const auto* name : {"heron", "avalon", "golan", "frodo"}) {
      nodes_.push_back(&cluster_.add(name, topology));
      nodes_.back()->disk->reports_before_sync = hasty_disks;
    }
  }

  // The broken promises.
  Names run() {
    cluster_.run_for(4s);
    const auto declared = nodes_[0]->connect().call(
        "buckets", R"("domain":"JOBS","queue":"b","count":3,"period":2000)");
    if (declared.error) return {declared.error->message};
    for (int n = 0; n < 8; ++n) {
      auto& actor = actors_.emplace_back();
      actor.buckets = n % 2 == 0;
      if (n >= 5) actor.session = "session " + std::to_string(n);
      n < 2 ? produce(actor) : pull(actor);
    }
    for (int fault = 0; fault < 12; ++fault) {
      cluster_.run_for(cluster_.up_to(2500ms));
      strike();
    }
    calm_ = true;
    cluster_.network.heal();
    for (auto* node : nodes_) {
      if (!node->running()) node->start();
    }
    cluster_.run_for(5s);
    for (int second = 0; second < 120 && !unfinished().empty(); ++second) cluster_.run_for(1s);
    for (const auto& job : unfinished()) broken_.push_back("job " + job + " is lost");
    if (acknowledged_.empty()) broken_.emplace_back("no job was ever acknowledged");
    return broken_;
  }

 private:
  struct Actor {
    SimClient* client = nullptr;
    bool buckets = false;
    std::uint64_t turn = 0;  // Moves on with each answer, or the lack of one.
    std::optional<Job> job;
    std::string session;
    int connections = 0;
    // The job is certainly its own until then; without a session, only while its connection lasts.
    Instant sure_until{};
  };

  SimNode& some_node() { return *nodes_[cluster_.below(nodes_.size())]; }

  void strike() {
    auto& node = some_node();
    auto& other = some_node();
    const auto roll = cluster_.below(8);
    if (!node.running()) return node.start();
    if (roll == 7) {
      node.wall_offset += cluster_.chance(50) ? 1h : -1h;
    } else if (roll < 2 || roll == 6) {
      roll == 0 ? node.crash() : roll == 1 ? node.kill() : node.stop();
      cluster_.after(cluster_.up_to(2s), [&node] {
        if (!node.running()) node.start();
      });
    } else if (roll == 2) {
      node.freeze(cluster_.up_to(3s));
    } else if (roll == 3 || &node == &other) {
      cluster_.network.heal();
    } else {
      roll == 4 ? cluster_.network.cut(node, other) : cluster_.network.silence(node, other);
    }
  }

  void connect(Actor& actor) {
    actor.client = &some_node().connect();
    if (actor.session.empty()) return;
    const auto fields = field("session", actor.session) + R"(,"linger":2000,"seq":)" +
                        std::to_string(++actor.connections);
    actor.client->send("hello", fields, [client = actor.client](const Reply& reply) {
      if (reply.error) client->close();
    });
  }

  // Calls `then` once: with the answer, or with `timeout` if the connection has ended.
  void ask(Actor& actor, const char* op, const std::string& fields,
           const std::function<void(const Reply&)>& then) {
    if (actor.client == nullptr || !actor.client->open()) connect(actor);
    const auto once = [&actor, turn = actor.turn, then](const Reply& reply) {
      if (actor.turn != turn) return;
      ++actor.turn;
      then(reply);
    };
    actor.client->send(op, fields, once);
    watch(actor, actor.turn, once);
  }

  void watch(Actor& actor, std::uint64_t turn, const std::function<void(const Reply&)>& give_up) {
    cluster_.after(300ms, [=, this, &actor] {
      if (actor.turn != turn) return;
      actor.client->open() ? watch(actor, turn, give_up) : give_up(refusal({Code::timeout, ""}));
    });
  }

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

  SimCluster cluster_;
  std::vector<SimNode*> nodes_;
  std::list<Actor> actors_;
  bool calm_ = false;
  int jobs_ = 0;
  std::set<std::string> acknowledged_;
  std::map<std::string, std::int64_t> latest_fence_;
  std::map<std::string, std::int64_t> finished_;
  Names broken_;
};

void check_work_seeds(std::uint64_t count, bool with_group) {
  for (const auto seed : seeds(count)) {
    BOOST_TEST_CHECKPOINT("seed " << seed);
    const auto broken = WorkChaos{seed, with_group}.run();
    BOOST_TEST(broken.empty(), "replay with BLASTER_SEED=" << seed << ": " << words(broken));
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(chaos)

BOOST_AUTO_TEST_CASE(partitions_lose_no_job_and_grant_none_twice) { check_work_seeds(40, false); }
BOOST_AUTO_TEST_CASE(a_group_loses_no_job_and_grants_none_twice) { check_work_seeds(20, true); }

BOOST_AUTO_TEST_CASE(a_disk_that_answers_before_it_syncs_is_found_out) {
  std::uint64_t seed = 1;
  while (seed <= 100 && WorkChaos{seed, false, true}.run().empty()) ++seed;
  BOOST_TEST(seed <= 100U);
}

BOOST_AUTO_TEST_CASE(a_silent_holders_lease_ends_however_often_the_leader_changes) {
  SimCluster cluster;
  std::string topology = "cluster/etcd=http://127.0.0.1:1\n";
  const Names members{"heron", "avalon", "golan"};
  for (const auto& name : members) topology += clusternode(name, master_of("JOBS", "group='g'"));
  for (const auto& name : members) cluster.add(name, topology);
  auto& client = cluster.add("frodo", topology).connect();
  cluster.run_for(5s);
  put_job(client, "silent");
  put_job(client, "renewed");
  const auto held = *client.call("pull", in_q(R"("max":2,"lease":10000)")).jobs;

  for (int failover = 0; failover < 4; ++failover) {
    auto& leader = cluster[cluster["heron"].status().groups->at(0).leader];
    leader.kill();
    cluster.run_for(2s);
    leader.start();
    cluster.run_for(3s);
    BOOST_TEST(outcome(client.call("extend", receipt_of(held[1]) + R"(,"lease":10000)")) == "ok");
    if (failover == 0) BOOST_TEST(take_jobs(client).empty());
  }
  BOOST_TEST(data_of(take_jobs(client, 2)) == "silent");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
