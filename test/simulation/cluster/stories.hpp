#pragma once

#include <boost/test/unit_test.hpp>

#include "test/simulation/sim/sim_cluster.hpp"

namespace blaster::test {

// Lists are compared as text, which reads well in a test and in its failure.
inline std::string words(const Names& names) {
  std::string text;
  for (const auto& name : names) text += (text.empty() ? "" : " ") + name;
  return text;
}

inline std::string counting(int from, int to) {
  Names numbers;
  for (int number = from; number <= to; ++number) numbers.push_back(std::to_string(number));
  return words(numbers);
}

// Pipelines persistent publishes of the numbers, and returns the last one's answer.
inline Reply publish_numbers(SimClient& client, const std::string& domain, const std::string& topic,
                             int from, int to) {
  SimClient::Id last = 0;
  for (int number = from; number <= to; ++number) {
    last = client.send(publish_request(domain, topic, std::to_string(number)));
  }
  return client.wait_for(last);
}

inline std::string after(const Reply& published) {
  return R"("after":[{"log":")" + published.log.value() + R"(","seq":)" +
         std::to_string(published.seq.value()) + "}]";
}

inline bool mentions(const Reply& reply, std::string_view text) {
  return reply.error && reply.error->message.find(text) != std::string::npos;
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
