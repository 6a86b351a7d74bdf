#pragma once

#include "broker/forward/circuit.hpp"
#include "broker/link/ack_range.hpp"
#include "broker/subscribe/interest_client.hpp"

namespace blaster {

// The circuits that this node has opened over a link. They are given up before the link goes: their
// upstream changes first.
class CircuitClient final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::acks, FrameKind::result, FrameKind::broken};
  CircuitClient(NodeContext& node, Link& link)
      : loop_{node.loop},
        counters_{node.counters},
        link_{link},
        interests_{link.service<InterestClient>()} {}

  // `by_content`: a rule on the content of its writes chose this link.
  std::unique_ptr<Circuit> open(const CircuitOptions& options, bool by_content,
                                Circuit::Listener& listener);

 private:
  class LinkCircuit;

  void receive(FrameKind kind, binary::Input body) override;
  void take_acks();
  std::uint64_t echo(const Circuit::Listener& listener, std::uint64_t offset);
  Circuit::Listener* listener_of(std::uint64_t id) const { return find_or_default(circuits_, id); }

  Loop& loop_;
  Counters& counters_;
  Link& link_;
  InterestClient& interests_;
  MessageEncoder writes_;
  AckRange acks_;
  std::uint64_t last_circuit_ = 0;
  std::map<std::uint64_t, Circuit::Listener*> circuits_;
  std::pair<EnvelopePtr, EnvelopePtr> echoed_;  // The last envelope as sent, and as committed.
};

}  // namespace blaster
