#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>

#include "broker/gateway/mqtt/channel.hpp"
#include "broker/gateway/mqtt/decoder.hpp"

namespace blaster::mqtt {

// A connection's publishes. Each goes into the block that is being gathered, and is acknowledged
// when the core has answered it, in order of arrival.
//
// In a lasting session, a QoS 2 message is written under a `dedupe` key that belongs to its packet
// id. The key is on disk before the write leaves, and its release before PUBCOMP. So whatever
// crashes, a repeat has the same key and a new message another.
class MqttInbound {
 public:
  static constexpr std::uint16_t kReceiveMaximum = 1024;
  static constexpr std::uint16_t kTopicAliases = 256;

  explicit MqttInbound(MqttChannel& channel) : channel_{channel} {}

  // False if it has to wait for prepare(), and be handed in again.
  bool publish(PublishPacket packet);
  void release(PacketId id);
  // Stores the keys for all the QoS 2 messages among these packets together, if one waits for that.
  void prepare(std::string_view packets);
  bool halted() const { return keys_ != Keys::saved || answers_.size() >= kMaxAnswers; }

  // The core calls these from inside its work. `id` is the write's.
  void settle(std::string_view id, const Fault& fault);
  void send_answers();

 private:
  static constexpr std::size_t kMaxAnswers = 16'384;
  enum class Keys : std::uint8_t { saved, needed, saving };
  struct Answer {
    PacketType type{};
    PacketId id = 0;
    bool ready = false;
    bool repeat = false;  // Of a QoS 2 message before it, whose fate it shares.
    std::unique_ptr<MqttOutcome> problem;
  };

  std::string_view topic_of(const PublishPacket& packet);
  void write(const PublishPacket& packet, std::string_view dedupe);
  std::uint32_t expect(Answer answer);
  Answer* find(std::uint32_t number);
  void refuse_unacknowledged(const Error& error);
  void send_problem(const Answer& answer);

  MqttChannel& channel_;
  std::deque<Answer> answers_;
  std::uint32_t first_answer_ = 0;  // The number of the front one. It wraps.
  Keys keys_{};
  absl::flat_hash_set<PacketId> unreleased_;  // Of this connection's QoS 2 messages.
  std::vector<std::string> aliases_;
};

}  // namespace blaster::mqtt
