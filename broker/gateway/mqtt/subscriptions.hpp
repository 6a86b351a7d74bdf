#pragma once

// An MQTT subscription is a feed of its session for each domain that its filter reaches. The feeds
// are named after filter and domain, and are all that is kept of it.

#include "broker/gateway/mqtt/channel.hpp"

namespace blaster::mqtt {

// Answers a connection's SUBSCRIBE and UNSUBSCRIBE.
class MqttSubscriptions {
 public:
  explicit MqttSubscriptions(MqttChannel& channel) : channel_{channel} {}

  void resume();  // Takes up those that the session has.
  void note_input() { caught_up_ = false; }
  // These throw MqttViolation. False if it has to wait, and be handed in again.
  bool subscribe(const SubscribePacket& packet);
  void unsubscribe(const SubscribePacket& packet);
  // The core has ended a feed. It calls this from inside its work.
  void feed_ended(std::string_view name, const Error& error);

  bool halted() const { return catching_up_ || opening_ >= kMaxPageItems; }
  // Clients expect SUBACK before the retained messages of any of its filters.
  bool holds_messages() const { return holding_ > 0; }

 private:
  struct Answer;

  bool catch_up();
  void open(const std::shared_ptr<Answer>& answer, const SubscribePacket::FilterRequest& request);
  void conclude(Answer& answer);
  void note_no_local();

  MqttChannel& channel_;
  std::uint32_t opening_ = 0;  // Feeds.
  std::uint32_t holding_ = 0;  // Packets.
  bool catching_up_ = false;
  bool caught_up_ = false;  // For all the input that there is.
};

// Gives each subscription the feeds that it has under the present topology and rights.
void follow_topology(MqttContext& node, Session& session);

}  // namespace blaster::mqtt
