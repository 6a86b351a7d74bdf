#pragma once

#include "broker/forward/relay.hpp"
#include "broker/link/ack_range.hpp"
#include "broker/link/message_codec.hpp"

namespace blaster {

// Serves the circuits of the peer at the other end of a link.
//
// Invariant: what the peer is sent keeps the order in which it happened here, though confirmations
// that nobody waits for are held back a little to go in bulk. The peer relies on having a write's
// entry, or word that its interest is behind, before the write's confirmation.
class CircuitServer final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::open_circuit, FrameKind::write, FrameKind::forget,
                                      FrameKind::close_circuit, FrameKind::stamp};
  CircuitServer(ForwardContext& node, Link& link);

  Link& link() const { return link_; }
  // As Circuit::Listener::confirmed.
  void confirm(std::uint64_t circuit, std::uint64_t number, std::uint64_t count,
               const WriteResult& result, const CommitInfoPtr& commit_info, bool awaited);

  // By then the master had settled all writes of the peer that were held back here, and all that it
  // had sent by another way. It is for all circuits, since topics move between a sender's lanes.
  Moment dirty_past = 1;

 private:
  void receive(FrameKind kind, binary::Input body) override;
  void reloaded() override {
    for (auto& [id, relay] : relays_) relay.reloaded();
  }
  void close() override { relays_.clear(); }
  void send_held_back() override;

  void take_control(FrameKind kind, const ControlFrame& frame);
  void take_stamp(binary::Input body);
  Relay& relay_of(std::uint64_t circuit);
  std::uint32_t echo(std::uint64_t channel, const Slice& entries);
  void extend_acks(AckRange& next, bool awaited);
  void flush_echo();
  void flush_acks();

  ForwardContext& node_;
  Link& link_;
  MessageDecoder writes_;
  AckRange echo_;  // One slice's, waiting to see whether its confirmation follows.
  EnvelopePtr echo_envelope_;
  AckRange acks_;
  AckRange last_acks_;
  Timer ack_timer_{node_.loop, [this] { send_held_back(); }};
  std::map<std::uint64_t, Relay> relays_;
  absl::flat_hash_map<std::uint64_t, std::uint64_t> circuit_of_stream_;
};

}  // namespace blaster
