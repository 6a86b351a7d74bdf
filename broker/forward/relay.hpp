#pragma once

#include <deque>

#include "broker/forward/circuit.hpp"
#include "broker/routing/upstreams.hpp"
#include "broker/subscribe/interests.hpp"

namespace blaster {

class Downlink;

// A circuit as it passes through this node, or ends here: it checks each write, adds the node to
// its route, and sends it on by this node's own rules.
class Relay final : Circuit::Listener, Upstream::User, Interests::DirtySource {
 public:
  Relay(NodeContext& node, Downlink& downlink, std::uint64_t id, CircuitOptions options);
  ~Relay() override;

  void write(const std::shared_ptr<Message>& message, bool awaited);
  // A write that nobody waits for, and those that follow it in its stream and are like it.
  void write(const std::shared_ptr<Message>& first, const Burst& burst);
  void forget_before(std::uint64_t number);
  void reloaded();

  std::uint64_t stream() const { return options_.stream; }
  // The peer has sent this write here and had no answer, so it still holds it.
  bool awaits(std::uint64_t number) const;

 private:
  struct Passing {
    std::uint64_t number = 0;
    MessagePtr dirty;  // Set if it was delivered here.
    bool awaited = false;
    bool confirmed = false;
  };
  struct Onward {
    Onward(Upstream& upstream, User& user) : use{upstream, user} {}
    Upstream::Use use;
    std::unique_ptr<Circuit> circuit;
  };
  // What has been worked out for the last envelope.
  struct RouteCache {
    EnvelopePtr from;
    Upstream* upstream = nullptr;
    std::uint64_t generation = 0;
    EnvelopePtr to;
    Fault refusal;
    bool dirty = false;
  };

  void confirmed(std::uint64_t number, const WriteResult& outcome,
                 const CommitInfoPtr& commit_info) override;
  void broken(const std::string& reason) override;
  MessagePtr in_flight(std::uint64_t number) const override;
  void upstream_changed() override;
  void offer_dirty(Interest& interest) const override;

  bool settle_here(Message like, const Burst& burst);
  void plan(const EnvelopePtr& from, Upstream& upstream);
  Circuit* circuit_over(Upstream& upstream);
  const Passing* find(std::uint64_t number) const;
  void release_dirty();
  void orphan_dirty();

  NodeContext& node_;
  Downlink& downlink_;
  std::uint64_t id_;
  CircuitOptions options_;
  // Dirty reads wait for the first confirmation, which comes behind all earlier writes' entries.
  bool holds_dirty_;
  bool broken_ = false;
  bool has_refused_ = false;
  std::uint64_t last_number_ = 0;
  RouteCache route_cache_;
  std::deque<Passing> passing_;
  std::list<Onward> onward_;
};

}  // namespace blaster
