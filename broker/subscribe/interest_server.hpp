#pragma once

#include "broker/link/message_codec.hpp"
#include "broker/subscribe/subscription.hpp"

namespace blaster {

// Serves the interests of the peer at the other end of a link, within the rights of its login.
class InterestServer final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::interest, FrameKind::drop_interest};
  InterestServer(SubscribeContext& node, Link& link)
      : node_{node}, link_{link}, scheduler_{node.loop, [this] {
                                               return waiting_ >= kMaxWaiting;
                                             }} {}

  // Tells the peer where the first of some entries stand in their log, if it wrote them and still
  // holds them, so that they need not cross again. Returns how many it has dealt with.
  std::function<std::uint32_t(std::uint64_t channel, const Slice& entries)> echo;
  // Sends on the `request`s that a channel selects.
  std::function<void(std::uint64_t channel, const Slice& requests)> pass_requests;

 private:
  class Served;
  // Interests that have frames waiting for the line. Each holds a page at most.
  static constexpr std::size_t kMaxWaiting = 64;

  void receive(FrameKind kind, binary::Input body) override;
  void close() override { subscriptions_.clear(); }
  Fault open(InterestFrame frame);

  SubscribeContext& node_;
  Link& link_;
  DeliveryEncoder deliveries_;
  SendScheduler scheduler_;
  std::size_t waiting_ = 0;
  std::uint64_t last_channel_ = 0;
  std::map<std::uint64_t, std::unique_ptr<Subscription>> subscriptions_;
};

}  // namespace blaster
