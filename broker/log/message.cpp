#include "broker/log/message.hpp"

#include <charconv>

namespace blaster {

// std::to_chars takes several times as long, since it divides by a base that it learns at run time.
char* put_short_name(char* at, std::uint64_t number) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
  std::array<char, kMaxMidBytes / 2> digits{};
  auto first = digits.end();
  do {
    *--first = kDigits[number % kDigits.size()];
    number /= kDigits.size();
  } while (number != 0);
  return put_text(at, {first, digits.end()});
}

Fault check_decoded_payload(const Body& message, const Limits& limits) {
  ByteBuffer scratch;
  const auto bytes = message.data(scratch).size();
  if (bytes <= limits.message_bytes) return std::nullopt;
  return Error{Code::too_large, "the payload has " + std::to_string(bytes) +
                                    " bytes and the limit is " +
                                    std::to_string(limits.message_bytes) +
                                    "; send less, or raise limits/messageBytes"};
}

KeyView Message::key() const {
  if (const auto& key = inherited) {
    return {envelope->domain, topic, key->content_type, key->meta, &key->attributes};
  }
  const auto own = fields();
  const auto& options = envelope->options;
  return {envelope->domain, topic, own.content_type, own.meta,
          options ? &options->key_attributes : nullptr};
}

bool Message::hidden() const {
  return inherited ? inherited->hidden : envelope->options && envelope->options->hidden;
}

TopicKey Message::topic_key() const {
  const auto view = key();
  return {std::string{view.content_type}, std::string{view.meta},
          view.attributes != nullptr ? *view.attributes : Headers{}, hidden()};
}

bool Message::has_key(const TopicKey& other) const {
  const auto view = key();
  return view.content_type == other.content_type && view.meta == other.meta &&
         hidden() == other.hidden &&
         (view.attributes != nullptr ? *view.attributes == other.attributes
                                     : other.attributes.empty());
}

char* put_mid(char* at, const Message& message) {
  const auto& envelope = *message.envelope;
  if (!envelope.has_mid) return at;
  if (!message.dedupe.empty()) {
    const auto sender = stable_hash(envelope.sender, stable_hash(envelope.domain));
    return put_short_name(at, stable_hash(message.dedupe, stable_hash(message.topic, sender)));
  }
  auto [source, number] = message.write_id;
  if (source == 0) {
    const std::string_view master = envelope.route.empty() ? "" : envelope.route.back().c_str();
    source = stable_hash(master, stable_hash(envelope.domain)) + message.time;
    number = message.seq;
  }
  return put_short_name(put_text(put_short_name(at, source), "-"), number);
}

std::string mid_of(const Message& message) {
  std::array<char, kMaxMidBytes> text{};
  return {text.data(), put_mid(text.data(), message)};
}

char* put_reply_to(char* at, const WriteId& ticket) {
  auto* const end = at + kMaxMidBytes;
  at = put_text(std::to_chars(at, end, ticket.stream, 16).ptr, "-");
  return std::to_chars(at, end, ticket.number, 16).ptr;
}

std::optional<WriteId> parse_reply_to(std::string_view text) {
  WriteId ticket;
  const auto* end = text.data() + text.size();
  const auto first = std::from_chars(text.data(), end, ticket.stream, 16);
  if (first.ec != std::errc{} || first.ptr == end || *first.ptr != '-') return std::nullopt;
  const auto second = std::from_chars(first.ptr + 1, end, ticket.number, 16);
  return second.ec == std::errc{} && second.ptr == end ? std::optional{ticket} : std::nullopt;
}

Event to_event(const Message& message, std::string_view log) {
  const auto& envelope = *message.envelope;
  Event event;
  event.kind = message.is_erasure() ? Event::Kind::erased : Event::Kind::message;
  event.domain = envelope.domain;
  event.topic = message.topic;
  event.data = message.data();
  const auto extras = message.fields();
  event.content_type = extras.content_type;
  event.headers = unpack_headers(extras.headers);
  event.meta = extras.meta;
  event.log = log;
  event.seq = message.seq;
  event.time = message.time;
  if (message.sent != 0) event.sent = message.sent;
  event.sender = envelope.sender;
  event.route = envelope.route;
  event.mid = mid_of(message);
  if (message.priority != kDefaultPriority) event.priority = message.priority;
  event.ttl = extras.ttl;
  event.dirty = log.empty() && envelope.op == Op::publish;
  if (envelope.op == Op::request) {
    std::array<char, kMaxMidBytes> text{};
    event.reply_to.assign(text.data(), put_reply_to(text.data(), message.write_id));
  }
  event.persistent = envelope.persistent;
  event.options = envelope.options;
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
  std::array<char, kMaxMidBytes> digits{};
  return {digits.data(), put_short_name(digits.data(), number)};
}

}  // namespace blaster
