#pragma once

#include "test/simulation/work/jobs.hpp"

namespace blaster::test {

// Four nodes that suffer faults, and clients that keep asking. The masters of JOBS are two
// partitions, or a replica group.
class ChaosStage {
 public:
  ChaosStage(std::uint64_t seed, bool with_group, bool hasty_disks = false) : cluster_{seed} {
    const auto rule = [&](const std::string& partition) {
      return master_of("JOBS", with_group ? "group='g'" : "partition='" + partition + "'");
    };
    auto topology = clusternode("heron", rule("0")) + clusternode("avalon", rule("1"));
    if (with_group) topology += clusternode("golan", rule(""));
    for (const auto* name : {"heron", "avalon", "golan", "frodo"}) {
      cluster_.add(name, topology).disk->reports_before_sync = hasty_disks;
    }
  }

 protected:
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

  void strike() {
    auto& node = cluster_.any_node();
    auto& other = cluster_.any_node();
    const auto roll = cluster_.below(8);
    if (!node.running()) return node.start();
    if (roll == 7) {
      if (steps_clocks_) node.step_clock(cluster_.chance(50) ? 1h : -1h);
    } else if (roll < 2 || roll == 6) {
      roll == 0 ? node.crash() : roll == 1 ? node.kill() : node.stop();
      cluster_.after(cluster_.up_to(2s), [&node] { node.start(); });
    } else if (roll == 2) {
      node.freeze(cluster_.up_to(3s));
    } else if (roll == 3 || &node == &other) {
      cluster_.network.heal();
    } else {
      roll == 4 ? cluster_.network.cut(node, other) : cluster_.network.silence(node, other);
    }
  }

  void connect(Actor& actor) {
    actor.client = &cluster_.any_node().connect();
    if (actor.session.empty()) {
      actor.sure_until = {};
      return;
    }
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

  void storm_and_calm() {
    for (int fault = 0; fault < 12; ++fault) {
      cluster_.run_for(cluster_.up_to(2500ms));
      strike();
    }
    calm_ = true;
    cluster_.mend();
    cluster_.run_for(5s);
  }

  SimCluster cluster_;
  std::list<Actor> actors_;
  bool calm_ = false;
  bool steps_clocks_ = true;
  Names broken_;
};

// `Chaos::run` returns the broken promises.
template <class Chaos>
void expect_promises_kept(std::uint64_t seed_count, bool with_group) {
  for_each_seed(seed_count, [&](std::uint64_t seed) {
    const auto broken = Chaos{seed, with_group}.run();
    BOOST_TEST(broken.empty(), words(broken));
  });
}

}  // namespace blaster::test
