#pragma once

#include <set>

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {

constexpr std::string_view kDurable = R"(,"durable":"d")";
constexpr std::string_view kOrdered = R"(,"ordered":true)";

// A new connection in the group `g` of all that is in NEWS.
inline SimClient& join(SimNode& node, std::string_view more = {}, const std::string& user = "joe") {
  auto& client = node.connect(user);
  BOOST_TEST(outcome(client.subscribe("NEWS", "#", R"("group":"g")" + std::string{more})) == "ok");
  return client;
}

inline Request ack_of(const Event& event) {
  Request request{.op = Op::ack};
  request.sub = event.sub;
  request.log = event.log;
  request.seq = event.seq;
  return request;
}

// What they have all been sent, in the order of the numbers.
inline std::string together(std::initializer_list<SimClient*> clients) {
  Names all;
  for (auto* client : clients) std::ranges::copy(client->take(), std::back_inserter(all));
  std::ranges::sort(all, {}, [](const std::string& word) { return std::pair{word.size(), word}; });
  return words(all);
}

// heron, avalon and frodo replicate NEWS; golan is their slave, and bilbo is golan's.
struct Replicated {
  explicit Replicated(std::uint64_t seed = 1) : cluster{seed} {
    const std::string shared = "cluster/linkTimeout=2s\ncluster/grace=5s\n";
    auto members = shared;
    for (const auto* name : {"heron", "avalon", "frodo"}) {
      members += clusternode(name, master_of("NEWS", "group='r'"));
    }
    for (const auto* name : {"heron", "avalon", "frodo", "golan"}) cluster.add(name, members);
    cluster.add("bilbo", shared + clusternode("golan", master_of("NEWS", "stratum='1'")));
    cluster.run_for(5s);
  }

  SimNode& leader() { return cluster[cluster["heron"].status().groups.value().at(0).leader]; }

  SimCluster cluster;
};

}  // namespace blaster::test
