#pragma once

#include <map>

#include "broker/link/ack_range.hpp"
#include "broker/link/link.hpp"
#include "broker/link/message_codec.hpp"
#include "broker/log/send_scheduler.hpp"

namespace blaster {

class LinkSubscription;
class Relay;

// Serves the peer at the other end of a link, within the rights of its login.
//
// Invariant: all that it sends keeps the order in which it happened here, though confirmations that
// nobody waits for are held back a little to go in bulk. The peer relies on having a write's entry,
// or word that its interest is behind, before the write's confirmation.
class Downlink {
 public:
  Downlink(NodeContext& node, Link& link);
  ~Downlink();

  void receive(FrameKind kind, binary::Input body);
  // Writes are gathered into bursts. Call this before anything else that the peer has sent takes
  // effect, and when no more has come.
  void pass_on_writes();
  void drained() { scheduler_.drained(); }
  void reloaded();

  const std::string& peer() const { return link_.peer(); }
  SendScheduler& scheduler() { return scheduler_; }
  std::uint64_t new_channel() { return ++last_channel_; }

  void send(FrameKind kind, const auto& body) {
    flush_settled();
    link_.send(kind, body);
  }
  void send_message(FrameKind kind, std::uint64_t id, const MessagePtr& message);
  // Sends a log's entry, or its echo if the peer wrote it and still holds it.
  void send_entry(std::uint64_t channel, const MessagePtr& entry);
  void confirm(std::uint64_t circuit, std::uint64_t number, const WriteResult& outcome,
               const CommitInfoPtr& commit_info, bool awaited);
  // For writes in a row that have succeeded, that nobody waits for and that have no echo.
  void confirm_all(std::uint64_t circuit, std::uint64_t first, std::uint64_t count,
                   const CommitInfoPtr& commit_info);

 private:
  // A write, and those like it that have followed on its circuit.
  struct Gathered {
    std::shared_ptr<Message> first;
    Relay* relay = nullptr;
    std::uint64_t head = 0;  // Of their frames.
    Burst burst;
  };

  void take_write(binary::Input body);
  void take_note(FrameKind kind, const ControlFrame& note);
  void take_call(Call call);
  void take_interest(InterestFrame frame);
  Fault check_call(const Call& call) const;

  void extend_run(AckRange& next, bool awaited);
  void flush_echo();
  void flush_run();
  void flush_settled() {
    flush_echo();
    flush_run();
  }

  NodeContext& node_;
  Link& link_;
  MessageDecoder writes_;
  Gathered gathered_;
  DeliveryEncoder deliveries_;
  AckRange echo_;  // One entry's, waiting to see whether its confirmation follows.
  EnvelopePtr echo_envelope_;
  AckRange run_;
  AckRange last_run_;
  Timer run_timer_;
  SendScheduler scheduler_;
  std::uint64_t last_channel_ = 0;
  std::map<std::uint64_t, std::unique_ptr<Relay>> relays_;
  absl::flat_hash_map<std::uint64_t, std::uint64_t> circuit_of_stream_;
  std::map<std::uint64_t, std::unique_ptr<LinkSubscription>> subscriptions_;
  absl::flat_hash_map<std::uint64_t, std::shared_ptr<const void>> calls_;  // Unanswered.
};

}  // namespace blaster
