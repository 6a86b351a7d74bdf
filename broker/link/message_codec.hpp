#pragma once

// Messages on a link. Each is written as its difference from the one before: a varint of flags, the
// parts that are not as expected, and the payload. Envelopes and topics are sent once and then
// named by a slot. An encoder and its decoder must therefore see the same messages in one order.

#include <absl/container/flat_hash_map.h>

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "broker/log/message.hpp"
#include "client/wire/binary.hpp"

namespace blaster {

// What the two ends remember.
class MessageHistory {
 protected:
  static constexpr std::size_t kEnvelopeSlots = 64;
  static constexpr std::size_t kTopicSlots = 4096;

  // A run of numbers is expected to go on, and so is their absence.
  static std::uint64_t successor(std::uint64_t number) { return number == 0 ? 0 : number + 1; }

  std::array<EnvelopePtr, kEnvelopeSlots> envelopes_;
  std::vector<std::string> topics_;
  Message last_;  // Without its payload.
};

class MessageEncoder : MessageHistory {
 public:
  void encode(std::string& out, const Message& message, bool with_payload = true);

 private:
  void put_envelope(std::string& out, const EnvelopePtr& envelope);
  void put_topic(std::string& out, const std::string& topic);

  std::size_t next_envelope_ = 0;
  absl::flat_hash_map<std::string, std::size_t> topic_slots_;
  std::size_t next_topic_ = 0;
};

class MessageDecoder : MessageHistory {
 public:
  // Takes the rest of the input. Throws binary::Malformed.
  std::shared_ptr<Message> decode(binary::Input& input);
  // The same, into a burst, if the message is the next of its stream and like the last in all but
  // topic and payload. Returns false, having changed nothing, if it is not or there is no room.
  bool decode_like_last(binary::Input input, Burst& burst);

 private:
  void take_envelope(binary::Input& input);
  void take_topic(binary::Input& input);
};

// The last messages sent down a link, which both ends keep. A message that several interests match
// crosses once, and so does the payload of a dirty read that is later confirmed.
class RecentMessages {
 protected:
  // Returns the message that had to make room, if one did; call until it returns null.
  MessagePtr trim();
  void push(MessagePtr message);

  std::deque<MessagePtr> recent_;
  std::uint64_t pushed_ = 0;

 private:
  std::size_t bytes_ = 0;
};

class DeliveryEncoder : RecentMessages {
 public:
  void encode(std::string& out, const MessagePtr& message);

 private:
  using WriteKey = std::pair<std::uint64_t, std::uint64_t>;
  MessageEncoder encoder_;
  absl::flat_hash_map<const Message*, std::uint64_t> numbers_;
  absl::flat_hash_map<WriteKey, std::uint64_t> dirty_numbers_;
};

class DeliveryDecoder : RecentMessages {
 public:
  MessagePtr decode(binary::Input& input);

 private:
  MessageDecoder decoder_;
};

}  // namespace blaster
