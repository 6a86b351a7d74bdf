#pragma once

// An MQTT subscription is a feed of its session for each domain that its filter reaches. The feeds
// are named after filter and domain, and are all that is kept of it.

#include "broker/gateway/mqtt/channel.hpp"

namespace blaster::mqtt {

// Answers a connection's SUBSCRIBE and UNSUBSCRIBE. A packet may have thousands of filters, so it
// is served in as many turns as it takes, and the packets behind it wait.
class MqttSubscriptions {
 public:
  explicit MqttSubscriptions(MqttChannel& channel) : channel_{channel} {}

  void resume();  // Takes up those that the session has.
  void note_input() { caught_up_ = false; }
  void take(PacketType type, std::string_view body);  // Throws MqttViolation.
  void go_on();                                       // Whenever the channel wakes.
  // The core has ended a feed. It calls this from inside its work.
  void feed_ended(std::string_view name, const Error& error);

  bool halted() const { return task_ != nullptr; }
  std::size_t input_bytes() const { return task_ ? task_->body.size() : 0; }
  // Clients expect SUBACK before the retained messages of any of its filters.
  bool holds_messages() const { return holding_ > 0; }

 private:
  struct Answer {
    PacketId id = 0;
    std::vector<ReasonCode> codes;  // One for each filter that has been served.
    std::string problem;
    std::size_t open = 1;  // Its feeds, and one more until all have been asked for.
    bool holds = false;
  };
  // The packet that is being served.
  struct Task {
    bool subscribes = false;
    std::string body;
    SubscribePacket packet;  // Borrows from `body`.
    std::shared_ptr<Answer> answer;
  };

  bool can_go_on();
  bool catch_up();
  void open(const std::shared_ptr<Answer>& answer, const SubscribePacket::FilterRequest& request);
  ReasonCode close(std::string_view filter);
  void conclude(Answer& answer);
  void confirm_closing(const Answer& answer);
  void note_no_local();

  MqttChannel& channel_;
  std::unique_ptr<Task> task_;
  std::uint32_t opening_ = 0;  // Feeds.
  std::uint32_t holding_ = 0;  // Packets.
  bool catching_up_ = false;
  bool caught_up_ = false;  // For all the input that there is.
};

// A subscription that loses its right stays in the session, and goes on when it has that again.
// This says whether the session has nothing else.
bool has_only_suspended_subscriptions(Session& session);

// Gives each subscription the feeds that it has under the present topology and rights. It begins
// at `next_filter`, and moves that on. False if the turn has no time for the rest.
bool follow_topology(MqttContext& node, Session& session, std::string& next_filter);

}  // namespace blaster::mqtt
