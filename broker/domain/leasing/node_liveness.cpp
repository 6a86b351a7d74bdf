#include "broker/domain/leasing/node_liveness.hpp"

namespace blaster::work {
namespace {

constexpr int kRoundsOfGrace = 10;

}  // namespace

NodeLiveness::NodeLiveness(const DomainContext& context, NodeLost on_lost)
    : context_{context}, on_lost_{std::move(on_lost)}, round_{context.loop, [this] {
                                                                count_round();
                                                              }} {}

std::uint64_t NodeLiveness::heard(std::uint64_t incarnation) {
  auto& known = nodes_[incarnation];
  if (known.generation == 0) known.generation = context_.loop.random() | 1;
  known.silent_rounds = 0;
  known.takeovers.clear();
  if (!round_.armed()) round_.after(Duration{context_.grace} / kRoundsOfGrace);
  return known.generation;
}

void NodeLiveness::add_takeover(std::uint64_t incarnation, const LeaseTakeover& takeover) {
  const auto found = nodes_.find(incarnation);
  if (found != nodes_.end()) found->second.takeovers.insert(takeover);
}

void NodeLiveness::drop_takeovers(const LeaseOwnerRange& owners) {
  for (auto& [incarnation, node] : nodes_) {
    auto& takeovers = node.takeovers;
    auto next = takeovers.lower_bound({owners.first});
    while (next != takeovers.end() && owners.contains(next->owner)) next = takeovers.erase(next);
  }
}

Fault NodeLiveness::set_workers(std::uint64_t incarnation, const WorkerCount& count) {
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

std::int64_t NodeLiveness::workers(const std::string& queue) const {
  std::int64_t total = 0;
  for (const auto& [incarnation, node] : nodes_) {
    const auto found = node.workers.find(queue);
    if (found != node.workers.end()) total += found->second;
  }
  return total;
}

void NodeLiveness::count_round() {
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

}  // namespace blaster::work
