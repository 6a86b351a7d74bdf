#include "broker/link/message_codec.hpp"

#include <algorithm>

#include "broker/base/names.hpp"
#include "config/limits.hpp"

namespace blaster {
namespace {

// Which parts follow. The common ones fit the varint's first byte.
enum MessagePart : std::uint64_t {
  kEnvelopePart = 1,
  kTopicPart = 2,
  kTimePart = 4,
  kSeqPart = 8,
  kDedupePart = 16,
  kNumberPart = 32,
  kStreamPart = 64,
  kPriorityPart = 128,
};

std::uint64_t difference(std::uint64_t value, std::uint64_t base) {
  return binary::zigzag(static_cast<std::int64_t>(value - base));
}

std::uint64_t take_sum(binary::Input& input, std::uint64_t base) {
  return base + static_cast<std::uint64_t>(binary::unzigzag(input.varint()));
}

// The limits that keep XPath cheap and keys well-formed hold for what other nodes send, too.
void verify_envelope(const Envelope& envelope) {
  auto fault = check_domain(envelope.domain);
  if (!fault) fault = check_name("sender", envelope.sender);
  if (!fault) fault = check_name("to", envelope.to);
  if (!fault && !envelope.meta.empty()) fault = check_meta(envelope.meta);
  if (!fault && envelope.inherited) fault = check_meta(envelope.inherited->meta);
  if (!fault) fault = check_duration("ttl", envelope.ttl, 1);
  if (!fault) fault = check_duration("delay", envelope.delay, 0);
  if (fault) throw binary::Malformed{fault->message};
}

std::string_view take_name(binary::Input& input) {
  const auto name = input.bytes();
  if (const auto fault = check_name("topic", name)) throw binary::Malformed{fault->message};
  return name;
}

}  // namespace

void MessageEncoder::encode(std::string& out, const Message& message, bool with_payload) {
  const auto seq = successor(last_.seq);
  const auto number = successor(last_.write_id.number);
  using binary::flag;
  const auto parts =
      flag(message.envelope != last_.envelope, kEnvelopePart) |
      flag(message.topic != last_.topic, kTopicPart) | flag(message.time != last_.time, kTimePart) |
      flag(message.seq != seq, kSeqPart) | flag(!message.dedupe.empty(), kDedupePart) |
      flag(message.write_id.number != number, kNumberPart) |
      flag(message.write_id.stream != last_.write_id.stream, kStreamPart) |
      flag(message.priority != last_.priority, kPriorityPart);
  binary::put_varint(out, parts);
  if (parts & kEnvelopePart) put_envelope(out, message.envelope);
  if (parts & kTopicPart) put_topic(out, message.topic);
  if (parts & kTimePart) binary::put_varint(out, difference(message.time, last_.time));
  if (parts & kSeqPart) binary::put_varint(out, difference(message.seq, seq));
  if (parts & kDedupePart) binary::put_bytes(out, message.dedupe);
  if (parts & kNumberPart) binary::put_varint(out, difference(message.write_id.number, number));
  if (parts & kStreamPart) binary::put_varint(out, message.write_id.stream);
  if (parts & kPriorityPart) binary::put_varint(out, binary::zigzag(message.priority));
  if (with_payload) out.append(message.data);
  last_.time = message.time;
  last_.seq = message.seq;
  last_.write_id = message.write_id;
  last_.priority = message.priority;
}

void MessageEncoder::put_envelope(std::string& out, const EnvelopePtr& envelope) {
  last_.envelope = envelope;
  auto* known = std::find(envelopes_.begin(), envelopes_.end(), envelope);
  if (known == envelopes_.end()) {
    known = std::find_if(envelopes_.begin(), envelopes_.end(),
                         [&](const EnvelopePtr& slot) { return slot && *slot == *envelope; });
  }
  if (known != envelopes_.end()) {
    return binary::put_varint(out, static_cast<std::uint64_t>(known - envelopes_.begin()) * 2);
  }
  const auto slot = next_envelope_++ % kEnvelopeSlots;
  envelopes_[slot] = envelope;
  binary::put_varint(out, slot * 2 + 1);
  binary::detail::put_value(out, *envelope);
}

void MessageEncoder::put_topic(std::string& out, const std::string& topic) {
  last_.topic = topic;
  const auto [known, added] = topic_slots_.try_emplace(topic, next_topic_ % kTopicSlots);
  const auto slot = known->second;
  binary::put_varint(out, slot * 2 + (added ? 1 : 0));
  if (!added) return;
  if (next_topic_++ < kTopicSlots) {
    topics_.push_back(topic);
  } else {
    topic_slots_.erase(std::exchange(topics_[slot], topic));
  }
  binary::put_bytes(out, topic);
}

std::shared_ptr<Message> MessageDecoder::decode(binary::Input& input) {
  const auto parts = input.varint();
  auto message = std::make_shared<Message>();
  last_.seq = successor(last_.seq);
  last_.write_id.number = successor(last_.write_id.number);
  if (parts & kEnvelopePart) take_envelope(input);
  if (parts & kTopicPart) take_topic(input);
  if (parts & kTimePart) last_.time = static_cast<std::int64_t>(take_sum(input, last_.time));
  if (parts & kSeqPart) last_.seq = take_sum(input, last_.seq);
  if (parts & kDedupePart) message->dedupe = take_name(input);
  if (parts & kNumberPart) last_.write_id.number = take_sum(input, last_.write_id.number);
  if (parts & kStreamPart) last_.write_id.stream = input.varint();
  if (parts & kPriorityPart) {
    last_.priority = static_cast<std::int32_t>(binary::unzigzag(input.varint()));
  }
  if (!last_.envelope) throw binary::Malformed{"a message has no envelope"};
  message->envelope = last_.envelope;
  message->topic = last_.topic;
  message->data = input.rest();
  message->priority = last_.priority;
  message->seq = last_.seq;
  message->time = last_.time;
  message->write_id = last_.write_id;
  return message;
}

bool MessageDecoder::decode_like_last(binary::Input input, Burst& burst) {
  const auto parts = input.varint();
  const auto number = successor(last_.write_id.number);
  if ((parts & ~kTopicPart) != 0 || last_.seq != 0 || number == 0 ||
      !burst.has_room(kMaxNameBytes + input.rest().size())) {
    return false;
  }
  if (parts & kTopicPart) take_topic(input);
  last_.write_id.number = number;
  return burst.add(last_.topic, input.rest());
}

void MessageDecoder::take_envelope(binary::Input& input) {
  const auto head = input.varint();
  auto& slot = envelopes_[head / 2 % kEnvelopeSlots];
  if (head % 2 == 1) {
    slot = std::make_shared<const Envelope>(binary::decode<Envelope>(input.bytes()));
    verify_envelope(*slot);
  }
  last_.envelope = slot;
}

void MessageDecoder::take_topic(binary::Input& input) {
  const auto head = input.varint();
  const auto slot = head / 2 % kTopicSlots;
  if (slot >= topics_.size()) topics_.resize(slot + 1);
  if (head % 2 == 1) topics_[slot] = take_name(input);
  last_.topic = topics_[slot];
}

void RecentMessages::push(MessagePtr message) {
  bytes_ += message->data.size();
  recent_.push_back(std::move(message));
  ++pushed_;
}

MessagePtr RecentMessages::trim() {
  constexpr std::size_t kMessages = 2048;
  if (recent_.size() <= 1 || (recent_.size() <= kMessages && bytes_ <= 2 * kMiB)) return nullptr;
  auto oldest = std::move(recent_.front());
  recent_.pop_front();
  bytes_ -= oldest->data.size();
  return oldest;
}

// A delivery starts with 0 for a new message, 2n for the n-th last one again, or 2n - 1 for a new
// message with that one's payload.
void DeliveryEncoder::encode(std::string& out, const MessagePtr& message) {
  const auto [known, added] = numbers_.try_emplace(message.get(), pushed_);
  if (!added) return binary::put_varint(out, (pushed_ - known->second) * 2);

  const WriteKey write_id{message->write_id.stream, message->write_id.number};
  const auto dirty = dirty_numbers_.empty() ? dirty_numbers_.end() : dirty_numbers_.find(write_id);
  const bool has_payload = dirty != dirty_numbers_.end();
  binary::put_varint(out, has_payload ? (pushed_ - dirty->second) * 2 - 1 : 0);
  encoder_.encode(out, *message, !has_payload);

  if (message->seq == 0) dirty_numbers_.try_emplace(write_id, pushed_);
  push(message);
  while (const auto gone = trim()) {
    numbers_.erase(gone.get());
    if (gone->seq == 0) dirty_numbers_.erase({gone->write_id.stream, gone->write_id.number});
  }
}

MessagePtr DeliveryDecoder::decode(binary::Input& input) {
  const auto head = input.varint();
  const auto back = head / 2 + head % 2;
  if (back > recent_.size()) throw binary::Malformed{"a delivery repeats one that was never sent"};
  if (head != 0 && head % 2 == 0) return recent_[recent_.size() - back];
  auto message = decoder_.decode(input);
  if (head != 0) message->data = recent_[recent_.size() - back]->data;
  push(message);
  while (trim()) {
  }
  return message;
}

}  // namespace blaster
