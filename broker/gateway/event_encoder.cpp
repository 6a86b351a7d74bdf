#include "broker/gateway/event_encoder.hpp"

#include <bit>

#include "client/wire/binary.hpp"
#include "client/wire/frames.hpp"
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

std::size_t varint_bytes(std::size_t value) { return (std::bit_width(value | 1) + 6) / 7; }

}  // namespace

const std::string& EventEncoder::NumberMember::text(std::int64_t number) {
  if (number > 0 && number_ == number - 1 && text_.back() != '9') {
    ++text_.back();
  } else if (number_ != number) {
    text_.resize(lead_bytes_);
    json::append_number(text_, number);
  }
  number_ = number;
  return text_;
}

std::size_t EventEncoder::prepare(const Delivery& delivery, Label& label) {
  if (label.bytes.empty() || label.sub != delivery.sub || label.initial != delivery.initial) {
    label.sub = delivery.sub;
    label.initial = delivery.initial;
    encode_label(label);
  }
  const bool same_log = log_ == delivery.log;
  if (message_ != delivery.message || !same_log) {
    // The shared part starts with the topic, which stays if it is the same.
    if (!message_ || message_->topic != delivery.message->topic) encode_topic(*delivery.message);
    message_ = delivery.message;
    if (envelope_ != message_->envelope || !same_log) {
      envelope_ = message_->envelope;
      log_ = delivery.log;
      encode_envelope();
    }
    shared_.resize(topic_bytes_);
    if (shared_.capacity() > kMiB) shared_.shrink_to_fit();
    format_ == Format::json ? encode_json() : encode_binary();
  }
  const auto size = label.bytes.size() + shared_.size();
  return format_ == Format::json ? size : 1 + varint_bytes(size) + size;
}

void EventEncoder::append(std::string& out, const Label& label) const {
  if (format_ == Format::binary) {
    frames::append_head(out, frames::Kind::event, label.bytes.size() + shared_.size());
  }
  out.append(label.bytes).append(shared_);
  // With many subscribers, the processor cannot foresee where each one's next event will go.
  constexpr std::size_t kCacheLine = 64;
  const auto next_end = std::min(out.capacity(), out.size() + 5 * kCacheLine);
  for (auto at = out.size() + kCacheLine; at <= next_end; at += kCacheLine) {
    __builtin_prefetch(out.data() + at, 1);
  }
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

void EventEncoder::encode_topic(const Message& message) {
  shared_.clear();
  if (format_ == Format::binary) {
    binary::detail::put_field(shared_, kTopic, message.topic);
  } else {
    json::append_string(shared_, message.topic);
    shared_.push_back(',');
  }
  topic_bytes_ = shared_.size();
}

void EventEncoder::encode_envelope() {
  auto event = to_event(Message{.envelope = envelope_, .priority = kDefaultPriority}, log_);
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

void EventEncoder::encode_json() {
  const auto& message = *message_;
  auto& out = shared_;
  json::append_payload(out, message.data);
  out += constant_;
  if (message.seq != 0 || !log_.empty()) out += seq_.text(static_cast<std::int64_t>(message.seq));
  if (message.time != 0) out += time_.text(message.time);
  if (envelope_->has_mid) put_text_member(out, R"(,"mid":)", mid_of(message));
  if (message.priority != kDefaultPriority) {
    json::append_number(out += R"(,"priority":)", message.priority);
  }
  out.push_back('}');
}

void EventEncoder::encode_binary() {
  using binary::detail::put_field;
  const auto& message = *message_;
  auto& out = shared_;
  out += constant_;
  put_field(out, kData, message.data);
  put_field(out, kSeq, message.seq);
  put_field(out, kTime, message.time);
  if (envelope_->has_mid) put_field(out, kMid, mid_of(message));
  if (message.priority != kDefaultPriority) {
    put_field(out, kPriority, std::optional<std::int64_t>{message.priority});
  }
}

}  // namespace blaster
