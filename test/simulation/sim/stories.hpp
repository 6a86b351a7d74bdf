#pragma once

// The set-ups and steps that tests of simulated nodes begin from.

#include <boost/test/unit_test.hpp>

#include "test/simulation/sim/sim_cluster.hpp"
#include "test/support/seeds.hpp"

namespace blaster::test {

// Pipelines persistent publishes of the numbers, and returns the last one's answer.
inline Reply publish_numbers(SimClient& client, const std::string& domain, const std::string& topic,
                             int from, int to) {
  SimClient::Id last = 0;
  for (int number = from; number <= to; ++number) {
    last = client.send(publish_request(domain, topic, std::to_string(number)));
  }
  return client.wait_for(last);
}

inline std::string field(const std::string& name, const std::string& value) {
  return '"' + name + R"(":")" + value + '"';
}

inline std::string receipt_of(const auto& granted) {
  return field("receipt", granted.receipt.value());
}

// The field with which a subscription resumes.
inline std::string after(const std::string& log, Seq seq) {
  return R"("after":[{)" + field("log", log) + R"(,"seq":)" + std::to_string(seq) + "}]";
}
inline std::string after(const Reply& published) {
  return after(published.log.value(), published.seq.value());
}

inline Request ack_for(const Event& event) {
  return {.op = Op::ack, .sub = event.sub, .log = event.log, .seq = event.seq};
}

inline std::vector<Job> undelivered_at(SimNode& node) {
  return node.connect().call("peek", R"("queue":"__sys__undelivered","state":"dead")").jobs.value();
}

// bilbo > frodo > heron, the master of NEWS and, with dirty reads, of RADAR.
struct Chain {
  static std::string rules(int stratum) {
    const auto level = "stratum='" + std::to_string(stratum) + "'";
    return master_of("NEWS", level) + master_of("RADAR", level + " dirtyRead='true'");
  }

  explicit Chain(const std::string& at_heron = {}, const std::string& at_frodo = {})
      : heron{cluster.add("heron", clusternode("heron", rules(0)) + at_heron)},
        frodo{cluster.add("frodo", clusternode("heron", rules(0)) + at_frodo)},
        bilbo{cluster.add("bilbo", clusternode("frodo", rules(1)))} {
    cluster.settle();
  }

  void cut_frodo_off() { cluster.network.cut(frodo, heron); }
  void heal() {
    cluster.network.heal();
    cluster.settle();
  }

  SimCluster cluster;
  SimNode& heron;
  SimNode& frodo;
  SimNode& bilbo;
};

struct OneNode {
  explicit OneNode(const std::string& settings = {})
      : node{cluster.add("heron", settings)}, client{node.connect("joe")} {}

  SimCluster cluster;
  SimNode& node;
  SimClient& client;
};

}  // namespace blaster::test
