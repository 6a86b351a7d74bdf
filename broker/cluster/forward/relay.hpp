#pragma once

#include <deque>

#include "broker/cluster/forward/circuit.hpp"
#include "broker/cluster/subscribe/wants.hpp"
#include "broker/cluster/ways.hpp"

namespace blaster {

class Downlink;

// A circuit as it passes through this node, or ends here: it checks each write, adds the node to
// its route, and sends it on by this node's own rules.
class Relay final : Circuit::Listener, Way::User, Wants::DirtySource {
 public:
  Relay(NodeContext& node, Downlink& downlink, std::uint64_t id, CircuitTerms terms);
  ~Relay() override;

  void write(const std::shared_ptr<Message>& message, bool awaited);
  // A write that nobody waits for, and those that follow it in its stream and are like it.
  void write(const std::shared_ptr<Message>& first, const Burst& burst);
  void forget_before(std::uint64_t number);
  void reloaded();

  std::uint64_t stream() const { return terms_.stream; }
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
    Onward(Way& way, User& user) : use{way, user} {}
    Way::Use use;
    std::unique_ptr<Circuit> circuit;
  };
  // What has been worked out for the last envelope.
  struct Lane {
    EnvelopePtr from;
    Way* way = nullptr;
    std::uint64_t generation = 0;
    EnvelopePtr to;
    Fault refusal;
    bool dirty = false;
  };

  void confirmed(std::uint64_t number, const Outcome& outcome, const LandingPtr& landing) override;
  void broken(const std::string& reason) override;
  MessagePtr in_flight(std::uint64_t number) const override;
  void way_changed() override;
  void offer_dirty(Want& want) const override;

  bool settle_here(Message like, const Burst& burst);
  void plan(const EnvelopePtr& from, Way& way);
  Circuit* circuit_over(Way& way);
  const Passing* find(std::uint64_t number) const;
  void release_dirty();
  void orphan_dirty();

  NodeContext& node_;
  Downlink& downlink_;
  std::uint64_t id_;
  CircuitTerms terms_;
  // Dirty reads wait for the first confirmation, which comes behind all earlier writes' entries.
  bool holds_dirty_;
  bool broken_ = false;
  bool has_refused_ = false;
  std::uint64_t last_number_ = 0;
  Lane lane_;
  std::deque<Passing> passing_;
  std::list<Onward> onward_;
};

}  // namespace blaster
