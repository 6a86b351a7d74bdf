#pragma once

#include <map>

#include "broker/forward/circuit.hpp"
#include "broker/link/ack_range.hpp"
#include "broker/link/link.hpp"
#include "broker/link/message_codec.hpp"

namespace blaster {

class Mirror;
class Interest;

// What this node asks of the peer at the other end of a link. Its circuits and interests are given
// up before the link goes: their upstream changes first.
class Uplink {
 public:
  Uplink(NodeContext& node, Link& link) : node_{node}, link_{link} {}

  std::unique_ptr<Circuit> open_circuit(CircuitOptions options, Circuit::Listener& listener);
  // Returns the interest's id on this link.
  std::uint64_t place(Interest& interest, InterestFrame frame);
  void withdraw(std::uint64_t id);

  void receive(FrameKind kind, binary::Input body);
  void drained();

 private:
  class LinkCircuit;
  struct Placed {
    Interest* interest = nullptr;
    std::map<std::string, std::uint64_t> channels;  // By log.
  };

  void settle(binary::Input body);
  void echo(const Circuit::Listener& listener, std::uint64_t offset);
  void deliver(FrameKind kind, binary::Input body);
  void take_note(FrameKind kind, const ControlFrame& note);
  void take_interest_note(FrameKind kind, Placed& placed, const ControlFrame& note);
  Circuit::Listener* listener_of(std::uint64_t circuit) const;
  Placed* placed(std::uint64_t id);
  Mirror* mirror_of(std::uint64_t channel) const;

  NodeContext& node_;
  Link& link_;
  MessageEncoder writes_;
  DeliveryDecoder deliveries_;
  AckRange run_;
  std::uint64_t last_circuit_ = 0;
  std::uint64_t last_interest_ = 0;
  std::uint64_t last_drained_ = 0;  // Circuits take turns at a congested link.
  std::map<std::uint64_t, Circuit::Listener*> circuits_;
  absl::flat_hash_map<std::uint64_t, Placed> interests_;
  absl::flat_hash_map<std::uint64_t, Mirror*> channels_;
  std::pair<EnvelopePtr, EnvelopePtr> echoed_;  // The last envelope as sent, and as committed.
};

}  // namespace blaster
