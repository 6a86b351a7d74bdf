#pragma once

#include <set>

#include "test/simulation/sim/stories.hpp"

namespace blaster::test {

constexpr std::string_view kDurable = R"(,"durable":"d")";
constexpr std::string_view kOrdered = R"(,"ordered":true)";

// A new connection in the group `g` of all that is in NEWS.
inline SimClient& join(SimNode& node, std::string_view more = {}, const std::string& user = "joe") {
  auto& client = node.connect(user);
  BOOST_TEST(outcome(client.subscribe("NEWS", "#", R"("group":"g")" + std::string{more})) == "ok");
  return client;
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
    const auto members =
        shared + clusternodes({"heron", "avalon", "frodo"}, master_of("NEWS", "group='r'"));
    for (const auto* name : {"heron", "avalon", "frodo", "golan"}) cluster.add(name, members);
    cluster.add("bilbo", shared + clusternode("golan", master_of("NEWS", "stratum='1'")));
    cluster.run_for(5s);
  }

  SimCluster cluster;
};

}  // namespace blaster::test
