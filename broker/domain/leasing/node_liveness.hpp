#pragma once

#include <functional>
#include <map>
#include <set>

#include "broker/domain/command.hpp"
#include "broker/domain/leasing/lease_owner.hpp"
#include "broker/domain/leasing/node_report.hpp"

namespace blaster::work {

// The entry nodes that a master has heard from lately, and their workers. Not stored: after a
// restart each node has a whole grace period to show itself, and reports its workers again.
//
// Silence is counted in rounds of a timer, so a master that was itself stopped blames nobody.
class NodeLiveness {
 public:
  using Takeovers = std::set<LeaseTakeover>;
  using NodeLost = std::function<void(std::uint64_t incarnation, const Takeovers& takeovers)>;

  NodeLiveness(const DomainContext& context, NodeLost on_lost);

  // Returns KeepAliveReply::generation.
  std::uint64_t heard(std::uint64_t incarnation);
  // The takeover counts if `incarnation` is never heard again, and its own connection has not
  // ended.
  void add_takeover(std::uint64_t incarnation, const LeaseTakeover& takeover);
  void drop_takeovers(const LeaseOwnerRange& owners);
  Fault set_workers(std::uint64_t incarnation, const WorkerCount& count);
  std::int64_t workers(const std::string& queue) const;
  bool empty() const { return nodes_.empty(); }

 private:
  struct Node {
    std::uint64_t generation = 0;
    int silent_rounds = 0;
    std::map<std::string, std::int64_t> workers;
    Takeovers takeovers;
  };

  void count_round();

  const DomainContext& context_;
  NodeLost on_lost_;
  std::map<std::uint64_t, Node> nodes_;
  Timer round_;
};

}  // namespace blaster::work
