#pragma once

#include <functional>
#include <map>
#include <set>

#include "broker/base/command.hpp"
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

  NodeLiveness(const DomainContext& context, NodeLost on_lost)
      : context_{context}, on_lost_{std::move(on_lost)} {}

  // Returns KeepAliveReply::generation.
  std::uint64_t heard(std::uint64_t incarnation) {
    auto& known = nodes_[incarnation];
    if (known.generation == 0) known.generation = context_.loop.random() | 1;
    known.silent_rounds = 0;
    known.takeovers.clear();
    if (!round_.armed()) round_.after(Duration{context_.grace} / kRoundsOfGrace);
    return known.generation;
  }

  // The takeover counts if `incarnation` is never heard again, and its own connection has not
  // ended.
  void add_takeover(std::uint64_t incarnation, const LeaseTakeover& takeover) {
    if (auto* node = find_or_null(nodes_, incarnation)) node->takeovers.insert(takeover);
  }

  void drop_takeovers(const LeaseOwnerRange& owners) {
    for (auto& [incarnation, node] : nodes_) {
      auto& takeovers = node.takeovers;
      auto next = takeovers.lower_bound({owners.first});
      while (next != takeovers.end() && owners.contains(next->owner)) next = takeovers.erase(next);
    }
  }

  Fault set_workers(std::uint64_t incarnation, const WorkerCount& count) {
    auto& workers = nodes_.at(incarnation).workers;
    workers.erase(count.queue);
    if (count.workers <= 0) return std::nullopt;
    if (workers.size() >= context_.limits.queues || count.queue.size() > kMaxNameBytes ||
        count.workers > std::numeric_limits<std::int32_t>::max()) {
      return Error{Code::full, "a node has workers on too many queues; raise limits/queues"};
    }
    workers.emplace(count.queue, count.workers);
    return std::nullopt;
  }

  std::int64_t workers(const std::string& queue) const {
    std::int64_t total = 0;
    for (const auto& [incarnation, node] : nodes_) total += find_or_default(node.workers, queue);
    return total;
  }

  bool empty() const { return nodes_.empty(); }

 private:
  static constexpr int kRoundsOfGrace = 10;

  struct Node {
    std::uint64_t generation = 0;
    int silent_rounds = 0;
    std::map<std::string, std::int64_t> workers;
    Takeovers takeovers;
  };

  void count_round() {
    std::vector<std::uint64_t> silent;
    for (auto& [incarnation, node] : nodes_) {
      if (++node.silent_rounds > kRoundsOfGrace) silent.push_back(incarnation);
    }
    for (const auto incarnation : silent) {
      const auto gone = nodes_.extract(incarnation);
      on_lost_(incarnation, gone.mapped().takeovers);
    }
    if (!nodes_.empty()) round_.after(Duration{context_.grace} / kRoundsOfGrace);
  }

  const DomainContext& context_;
  NodeLost on_lost_;
  std::map<std::uint64_t, Node> nodes_;
  Timer round_{context_.loop, [this] { count_round(); }};
};

}  // namespace blaster::work
