#pragma once

#include <functional>
#include <map>
#include <set>

#include "broker/base/command.hpp"
#include "broker/domain/leasing/lease_owner.hpp"
#include "broker/domain/leasing/node_report.hpp"
#include "broker/log/message.hpp"
#include "client/wire/binary.hpp"

namespace blaster::work {

// The entry nodes that a master has heard from lately, and their workers. Not stored: after a
// restart each node has a whole grace period to show itself, and reports its workers again.
//
// Silence is counted in rounds of a timer, so a master that was itself stopped blames nobody.
//
// A node that holds nothing need not keep asking: it leaves one keep-alive waiting here, and is
// alive until a link on the way breaks. That is answered as soon as the node holds something.
// One whose holdings are steady does the same, and gives the digest of the last answer as `seq`. It
// is answered when that changes, and the links on the way watch for silence; see Calls::vouches.
// A link that finds it ends the wait with a keep-alive whose `since` says how long it has lasted.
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

  // For a node that has just been heard. `view` gives all of the reply but its generation.
  void answer(const Command& keep_alive, Responder respond, std::function<KeepAliveReply()> view) {
    auto& node = nodes_.at(keep_alive.caller.incarnation);
    if (node.poll) end_poll(node);
    const auto& request = keep_alive.request;
    const auto until = context_.loop.now() + Millis{request.wait.value_or(0)};
    node.poll = {std::move(respond), std::move(view), until,
                 request.op == Op::work_notice ? request.seq : 0};
    review_poll(node);
    const auto silence = std::clamp(Millis{request.since.value_or(0)}, Millis{0}, context_.grace);
    node.silent_rounds = static_cast<int>(silence * kRoundsOfGrace / context_.grace);
  }

  // The takeover counts if `incarnation` is never heard again, and its own connection has not
  // ended.
  void add_takeover(std::uint64_t incarnation, const LeaseTakeover& takeover) {
    auto* node = find_or_null(nodes_, incarnation);
    if (node == nullptr) return;
    node->takeovers.insert(takeover);
    if (node->poll && node->poll->digest != 0) end_poll(*node);  // It has to be heard.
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
  bool has_workers() const {
    return std::ranges::any_of(nodes_, [](auto& node) { return !node.second.workers.empty(); });
  }

  // The domain is about to go, so these answers cannot wait for a commit.
  void dismiss_polls() {
    for (auto& [incarnation, node] : nodes_) {
      if (const auto poll = std::exchange(node.poll, std::nullopt))
        poll->respond(vacant(context_.loop));
    }
  }

  // The answer for a domain that does not exist. Its node then reports whatever it has there. No
  // two are alike and none is `idle`, so the node leaves no keep-alive waiting.
  static Reply vacant(Loop& loop) {
    return {.body = binary::encode(KeepAliveReply{loop.random() | 1})};
  }

 private:
  static constexpr int kRoundsOfGrace = 10;

  struct Poll {
    Responder respond;
    std::function<KeepAliveReply()> view;
    Instant until;
    std::uint64_t digest = 0;  // 0 for a node that holds nothing.
  };
  struct Node {
    std::uint64_t generation = 0;
    int silent_rounds = 0;
    std::map<std::string, std::int64_t> workers;
    Takeovers takeovers;
    std::optional<Poll> poll;
  };

  void review_poll(Node& node) {
    if (node.poll->respond.abandoned()) return node.poll.reset();
    node.silent_rounds = 0;
    if (context_.loop.now() >= node.poll->until || has_news(node)) end_poll(node);
  }

  static bool has_news(const Node& node) {
    auto view = node.poll->view();
    view.generation = node.generation;
    const auto seen = node.poll->digest;
    return seen == 0 ? !view.idle : stable_hash(binary::encode(view)) != seen;
  }

  void end_poll(Node& node) {
    const auto poll = *std::exchange(node.poll, std::nullopt);
    auto view = poll.view();
    view.generation = node.generation;
    context_.answer(poll.respond, {.body = binary::encode(view)});
  }

  void count_round() {
    std::vector<std::uint64_t> silent;
    for (auto& [incarnation, node] : nodes_) {
      if (++node.silent_rounds > kRoundsOfGrace) silent.push_back(incarnation);
      if (node.poll) review_poll(node);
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
