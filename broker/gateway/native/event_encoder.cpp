#include "broker/gateway/native/event_encoder.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "client/wire/binary.hpp"
#include "client/wire/frames.hpp"
#include "client/wire/plain_text.hpp"
#include "config/limits.hpp"

namespace blaster {
namespace {

// As in Event::fields.
enum EventTag : unsigned {
  kTopic = 4,
  kData = 5,
  kSeq = 10,
  kTime = 11,
  kMid = 14,
  kPriority = 15
};

void put_text_member(std::string& out, std::string_view lead, std::string_view text) {
  if (!text.empty()) json::append_string(out.append(lead), text);
}

// More than the `seq`, and the names and lengths of it and the payload, take in either format.
constexpr std::size_t kSmallPartsBytes = 64;

char* put_text(char* at, std::string_view text) {
  return static_cast<char*>(std::memcpy(at, text.data(), text.size())) + text.size();
}

}  // namespace

std::size_t EventEncoder::prepare(const Delivery& delivery, Label& label) {
  if (label.bytes.empty() || label.sub != delivery.sub || label.initial != delivery.initial) {
    label.sub = delivery.sub;
    label.initial = delivery.initial;
    encode_label(label);
  }
  const auto& run = delivery.run;
  if (message_ == delivery.message && log_ == delivery.log && ends_.size() == 1 + run.size()) {
    return ends_.size();
  }
  take_up(delivery);
  ends_.clear();
  if (shared_.size() > kMiB) std::string{}.swap(shared_);
  for (std::size_t index = 0; index <= run.size(); ++index) {
    const auto payload = index == 0 ? std::string_view{message_->data} : run[index - 1];
    const auto seq = message_->seq + index;
    const auto* end = format_ == Format::json ? put_json(payload, seq) : put_binary(payload, seq);
    ends_.push_back(static_cast<std::size_t>(end - shared_.data()));
  }
  return ends_.size();
}

// Encodes the pieces in which its message differs from the last.
void EventEncoder::take_up(const Delivery& delivery) {
  const auto last = std::exchange(message_, delivery.message);
  const auto& next = *message_;
  if (!last || last->topic != next.topic) encode_topic(next.topic);
  if (!last || last->envelope != next.envelope || log_ != delivery.log) {
    log_ = delivery.log;
    encode_envelope();
    envelope_bytes_ = constant_.size();
  } else if (last->time == next.time && last->priority == next.priority &&
             !next.envelope->has_mid) {
    return;
  }
  constant_.resize(envelope_bytes_);
  encode_stamp();
}

EventEncoder::Part EventEncoder::part_from(std::size_t from, std::size_t most_bytes,
                                           const Label& label) const {
  Part part{from, from, 0};
  for (; part.to < ends_.size(); ++part.to) {
    const auto body = label.bytes.size() + shared_part(part.to).size();
    const std::size_t line_break = part.to > from ? 1 : 0;
    const auto bytes = body + (format_ == Format::json ? line_break : frames::head_bytes(body));
    if (part.to > from && part.bytes + bytes > most_bytes) break;
    part.bytes += bytes;
  }
  return part;
}

void EventEncoder::append(std::string& out, const Part& part, const Label& label) const {
  out.resize(out.size() + part.bytes);
  auto* at = out.data() + out.size() - part.bytes;
  for (auto index = part.from; index < part.to; ++index) {
    const auto shared = shared_part(index);
    if (format_ == Format::binary) {
      at = frames::put_head(at, frames::Kind::event, label.bytes.size() + shared.size());
    } else if (index > part.from) {
      *at++ = '\n';
    }
    at = put_text(put_text(at, label.bytes), shared);
  }
  // With many subscribers, the processor cannot foresee where each one's next event will go.
  constexpr std::size_t kCacheLine = 64;
  const auto next_end = std::min(out.capacity(), out.size() + 5 * kCacheLine);
  for (auto next = out.size() + kCacheLine; next <= next_end; next += kCacheLine) {
    __builtin_prefetch(out.data() + next, 1);
  }
}

std::string_view EventEncoder::shared_part(std::size_t index) const {
  const auto start = index == 0 ? 0 : ends_[index - 1];
  return {shared_.data() + start, ends_[index] - start};
}

void EventEncoder::encode_label(Label& label) const {
  auto& out = label.bytes;
  if (format_ == Format::binary) {
    out = binary::encode(Event{.sub = label.sub, .initial = label.initial});
    return;
  }
  out = R"({"op":"message")";
  put_text_member(out, R"(,"sub":)", label.sub);
  if (label.initial) out += R"(,"initial":true)";
  out += R"(,"topic":)";
}

void EventEncoder::encode_topic(const std::string& topic) {
  topic_.clear();
  if (format_ == Format::binary) return binary::detail::put_field(topic_, kTopic, topic);
  json::append_string(topic_, topic);
  topic_.push_back(',');
}

void EventEncoder::encode_envelope() {
  auto event =
      to_event(Message{.envelope = message_->envelope, .priority = kDefaultPriority}, log_);
  event.mid.clear();
  auto& out = constant_;
  if (format_ == Format::binary) {
    event.persistent = false;
    event.xmlblaster.reset();
    out = binary::encode(event);
    return;
  }
  json::append_string(out = R"(,"domain":)", event.domain);
  put_text_member(out, R"(,"contentType":)", event.content_type);
  if (!event.headers.empty()) json::append_headers(out += R"(,"headers":)", event.headers);
  put_text_member(out, R"(,"meta":)", event.meta);
  put_text_member(out, R"(,"sender":)", event.sender);
  json::append_names(out += R"(,"route":)", event.route);
  if (event.ttl) json::append_number(out += R"(,"ttl":)", *event.ttl);
  if (event.dirty) out += R"(,"dirty":true)";
  put_text_member(out, R"(,"log":)", event.log);
}

void EventEncoder::encode_stamp() {
  const auto& message = *message_;
  std::optional<std::int64_t> priority;
  if (message.priority != kDefaultPriority) priority = message.priority;
  auto& out = constant_;
  if (format_ == Format::binary) {
    binary::detail::put_field(out, kTime, message.time);
    binary::detail::put_field(out, kMid, mid_of(message));
    return binary::detail::put_field(out, kPriority, priority);
  }
  if (message.time != 0) json::append_number(out += R"(,"time":)", message.time);
  put_text_member(out, R"(,"mid":)", mid_of(message));
  if (priority) json::append_number(out += R"(,"priority":)", *priority);
}

// These write the next shared part, and return where it ends.

[[gnu::flatten]] char* EventEncoder::put_json(std::string_view payload, Seq seq) {
  char* at = nullptr;
  if (json::plain_prefix(payload) == payload.size()) {
    at = put_text(room_for(payload.size()), topic_);
    at = put_text(put_text(put_text(at, R"("data":")"), payload), "\"");
  } else {
    json::append_payload(escaped_, payload);
    at = put_text(put_text(room_for(escaped_.size()), topic_), escaped_);
    escaped_.clear();
    if (escaped_.capacity() > kMiB) escaped_.shrink_to_fit();
  }
  at = put_text(at, constant_);
  if (seq != 0 || !log_.empty()) {
    at = put_text(at, R"(,"seq":)");
    at = std::to_chars(at, shared_.data() + shared_.size(), seq).ptr;
  }
  return put_text(at, "}");
}

char* EventEncoder::put_binary(std::string_view payload, Seq seq) {
  using binary::put_varint;
  auto* at = put_text(put_text(room_for(payload.size()), topic_), constant_);
  if (!payload.empty()) {
    at = put_text(put_varint(put_varint(at, kData * 2 + 1), payload.size()), payload);
  }
  return seq == 0 ? at : put_varint(put_varint(at, kSeq * 2), seq);
}

char* EventEncoder::room_for(std::size_t payload_bytes) {
  const auto start = ends_.empty() ? 0 : ends_.back();
  const auto end = start + topic_.size() + payload_bytes + constant_.size() + kSmallPartsBytes;
  if (shared_.size() < end) shared_.resize(end);
  return shared_.data() + start;
}

}  // namespace blaster
