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
  using Vanished = std::function<void(std::uint64_t incarnation, const Takeovers& takeovers)>;

  NodeLiveness(const DomainContext& context, Vanished vanished);

  // Returns KeepAliveReply::generation.
  std::uint64_t heard(std::uint64_t incarnation);
  // The takeover counts if the entry is never heard again, and its own connection has not ended.
  void name_takeover(std::uint64_t incarnation, const LeaseTakeover& takeover);
  void drop_heirs(const LeaseOwnerRange& owners);
  Fault set_workers(std::uint64_t incarnation, const WorkerCount& count);
  std::int64_t workers(const std::string& queue) const;
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    std::uint64_t generation = 0;
    int silent_rounds = 0;
    std::map<std::string, std::int64_t> workers;
    Takeovers takeovers;
  };

  void count_round();

  const DomainContext& context_;
  Vanished vanished_;
  std::map<std::uint64_t, Entry> entries_;
  Timer round_;
};

}  // namespace blaster::work
