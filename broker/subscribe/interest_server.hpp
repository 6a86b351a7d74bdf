#pragma once

#include "broker/link/message_codec.hpp"
#include "broker/subscribe/subscription.hpp"

namespace blaster {

// Serves the interests of the peer at the other end of a link, within the rights of its login.
class InterestServer final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::interest, FrameKind::drop_interest};
  InterestServer(SubscribeContext& node, Link& link)
      : node_{node}, link_{link}, scheduler_{node.loop, [this] { return link_.congested(); }} {}

  // Tells the peer where the first of some entries stand in their log, if it wrote them and still
  // holds them, so that they need not cross again. Returns how many it has dealt with.
  std::function<std::uint32_t(std::uint64_t channel, const Slice& entries)> echo;
  // Sends on the `request`s that a channel selects.
  std::function<void(std::uint64_t channel, const Slice& requests)> pass_requests;

 private:
  class Served;

  void receive(FrameKind kind, binary::Input body) override;
  void drained() override { scheduler_.drained(); }
  void close() override { subscriptions_.clear(); }
  Fault open(InterestFrame frame);
  void send_frame(FrameKind kind, std::uint64_t id, Slice& messages);

  SubscribeContext& node_;
  Link& link_;
  DeliveryEncoder deliveries_;
  SendScheduler scheduler_;
  std::uint64_t last_channel_ = 0;
  std::map<std::uint64_t, std::unique_ptr<Subscription>> subscriptions_;
};

}  // namespace blaster
