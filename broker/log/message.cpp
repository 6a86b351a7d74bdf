#include "broker/log/message.hpp"

#include <array>
#include <charconv>

#include "client/wire/binary.hpp"

namespace blaster {

KeyView Message::key() const {
  if (const auto& key = envelope->inherited) {
    return {envelope->domain, topic, key->content_type, key->meta, &key->attributes};
  }
  const auto& options = envelope->xmlblaster;
  return {envelope->domain, topic, envelope->content_type, envelope->meta,
          options ? &options->key_attributes : nullptr};
}

bool Message::hidden() const {
  if (const auto& key = envelope->inherited) return key->hidden;
  const auto& options = envelope->xmlblaster;
  return options && options->hidden;
}

// An envelope that varies from message to message is not shared, so its variable parts count.
std::size_t Message::bytes() const {
  constexpr std::size_t kOverhead = sizeof(Message) + 64;
  auto total = kOverhead + topic.size() + data.size() + dedupe.size() + envelope->meta.size() +
               envelope->content_type.size();
  const auto add = [&](const Headers& headers) {
    for (const auto& header : headers)
      total += sizeof(Envelope) + header.name.size() + header.value.size();
  };
  add(envelope->headers);
  if (const auto& options = envelope->xmlblaster) {
    total += options->qos.size();
    add(options->key_attributes);
  }
  if (const auto& key = envelope->inherited) {
    total += key->meta.size() + key->content_type.size();
    add(key->attributes);
  }
  return total;
}

std::shared_ptr<Message> unpack(const Message& like, const Burst& burst, std::size_t index) {
  const auto counted = [index](std::uint64_t first) { return first == 0 ? 0 : first + index; };
  auto message = std::make_shared<Message>();
  message->envelope = like.envelope;
  message->topic.append(burst.topic(index));
  message->data = std::string{burst.payload(index)};
  message->priority = like.priority;
  message->seq = counted(like.seq);
  message->time = like.time;
  message->write_id = {like.write_id.stream, counted(like.write_id.number)};
  return message;
}

bool may_burst(const Envelope& envelope) {
  return envelope.op == Op::publish && !envelope.persistent && !envelope.ttl &&
         envelope.meta.empty() && !envelope.xmlblaster && !envelope.has_mid &&
         envelope.dirty_at.empty();
}

std::string encode_message(const Message& message) {
  std::string out;
  out.reserve(message.data.size() + message.topic.size() + 160);
  binary::detail::put_value(out, *message.envelope);
  binary::put_bytes(out, message.topic);
  binary::put_bytes(out, message.dedupe);
  binary::put_varint(out, binary::zigzag(message.priority));
  binary::put_varint(out, message.seq);
  binary::put_varint(out, binary::zigzag(message.time));
  binary::put_varint(out, message.write_id.stream);
  binary::put_varint(out, message.write_id.number);
  out.append(message.data);
  return out;
}

Message decode_message(std::string_view bytes) {
  binary::Input input{bytes};
  Message message;
  message.envelope = std::make_shared<const Envelope>(binary::decode<Envelope>(input.bytes()));
  message.topic = input.bytes();
  message.dedupe = input.bytes();
  message.priority = static_cast<std::int32_t>(binary::unzigzag(input.varint()));
  message.seq = input.varint();
  message.time = binary::unzigzag(input.varint());
  message.write_id.stream = input.varint();
  message.write_id.number = input.varint();
  message.data = input.rest();
  return message;
}

std::string mid_of(const Message& message) {
  const auto& envelope = *message.envelope;
  if (!envelope.has_mid) return {};
  const auto domain = stable_hash(envelope.domain);
  if (!message.dedupe.empty()) {
    return short_name(stable_hash(message.dedupe, stable_hash(envelope.sender, domain)));
  }
  if (message.write_id.stream != 0) {
    return short_name(message.write_id.stream) + '-' + short_name(message.write_id.number);
  }
  const auto master = stable_hash(envelope.route.empty() ? "" : envelope.route.back(), domain);
  return short_name(master + static_cast<std::uint64_t>(message.time)) + '-' +
         short_name(message.seq);
}

Event to_event(const Message& message, std::string_view log) {
  const auto& envelope = *message.envelope;
  Event event;
  event.kind = message.is_erasure() ? Event::Kind::erased : Event::Kind::message;
  event.domain = envelope.domain;
  event.topic = message.topic;
  event.data = message.data;
  event.content_type = envelope.content_type;
  event.headers = envelope.headers;
  event.meta = envelope.meta;
  event.log = log;
  event.seq = message.seq;
  event.time = message.time;
  event.sender = envelope.sender;
  event.route = envelope.route;
  event.mid = mid_of(message);
  if (message.priority != kDefaultPriority) event.priority = message.priority;
  event.ttl = envelope.ttl;
  event.dirty = log.empty() && envelope.op == Op::publish;
  event.persistent = envelope.persistent;
  event.xmlblaster = envelope.xmlblaster;
  return event;
}

// FNV-1a, with a final mix so that the low bits serve as well as the high ones.
std::uint64_t stable_hash(std::string_view text, std::uint64_t seed) {
  auto hash = 0xcbf29ce484222325ULL ^ seed;
  for (const char byte : text) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3ULL;
  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 29;
}

std::string short_name(std::uint64_t number) {
  std::array<char, 16> digits{};
  auto* end = std::to_chars(digits.begin(), digits.end(), number, 36).ptr;
  return {digits.begin(), end};
}

}  // namespace blaster
