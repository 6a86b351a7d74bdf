#include "broker/gateway/native/event_encoder.hpp"

#include <fmt/compile.h>

#include "client/wire/json_string.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

using binary::put_field;
using binary::put_varint;

// As in Event::fields and Reply::fields.
enum EventTag : unsigned {
  kTopic = 4,
  kData = 5,
  kSeq = 10,
  kTime = 11,
  kMid = 14,
  kPriority = 15,
  kReplyTo = 26,
  kSent = 27
};
enum ReplyTag : unsigned { kReplyId = 1, kReplySeq = 6, kReplyData = 22 };

// More than the numbers, the `mid`, and all names and lengths take in either format.
constexpr std::size_t kSmallPartsBytes = 256;

void put_text_member(std::string& out, std::string_view lead, std::string_view text) {
  if (!text.empty()) json::append_string(out.append(lead), text);
}

char* put_number(char* at, std::string_view lead, auto number) {
  return fmt::format_to(put_text(at, lead), FMT_COMPILE("{}"), number);
}

char* put_json_string(char* at, std::string_view lead, std::string_view text) {
  return put_text(json::put_escaped_name(put_text(at, lead), text), "\"");
}

char* put_json_extras(char* at, const Extras& extras) {
  if (!extras.content_type.empty()) {
    at = put_json_string(at, R"(,"contentType":")", extras.content_type);
  }
  if (!extras.headers.empty()) {
    at = put_text(at, R"(,"headers":{)");
    for_each_header(extras.headers, [&](std::string_view name, std::string_view value) {
      at = put_text(put_json_string(put_json_string(at, "\"", name), R"(:")", value), ",");
    });
    at[-1] = '}';
  }
  if (!extras.meta.empty()) at = put_json_string(at, R"(,"meta":")", extras.meta);
  return extras.ttl ? put_number(at, R"(,"ttl":)", *extras.ttl) : at;
}

bool same_messages(const Slice& a, const Slice& b) {
  return a.block == b.block && a.from == b.from && a.count == b.count && a.seq == b.seq &&
         a.envelope == b.envelope && a.time == b.time && a.sent == b.sent &&
         a.write_id == b.write_id;
}

}  // namespace

void EventEncoder::update_label(const Delivery& delivery, Label& label) const {
  if (!label.bytes.empty() && label.sub == delivery.sub && label.initial == delivery.initial &&
      label.stale == delivery.stale)
    return;
  label.sub = delivery.sub;
  label.initial = delivery.initial;
  label.stale = delivery.stale;
  encode_label(label);
}

std::string_view EventEncoder::shared_part_of(const Delivery& one, Label& label) {
  prepare(one, label);
  return shared_part(0);
}

std::string EventEncoder::own_part_of(const Delivery& one, Label& label,
                                      std::size_t shared_bytes) const {
  update_label(one, label);
  std::string own;
  if (format_ == Format::binary) {
    frames::append_head(own, frames::Kind::event, label.bytes.size() + shared_bytes);
  }
  return own += label.bytes;
}

[[gnu::flatten]] std::string_view EventEncoder::prepare(const Delivery& delivery, Label& label) {
  update_label(delivery, label);
  const auto& messages = delivery.messages;
  const bool same_envelope = events_.envelope == messages.envelope && log_ == delivery.log;
  repeated_ = same_envelope && same_messages(events_, messages);
  if (repeated_) return label.bytes;

  const bool same_time =
      same_envelope && events_.time == messages.time && events_.sent == messages.sent;
  begin(frames::Kind::event);
  events_ = messages;
  if (!same_envelope) {
    log_ = delivery.log;
    encode_envelope();
  }
  if (!same_time) {
    constant_.resize(envelope_bytes_);
    if (format_ == Format::binary) binary::detail::put_field(constant_, kTime, messages.time);
    if (format_ == Format::json && messages.time != 0) {
      json::append_number(constant_ += R"(,"time":)", messages.time);
    }
    if (format_ == Format::binary) binary::detail::put_field(constant_, kSent, messages.sent);
    if (format_ == Format::json && messages.sent != 0) {
      json::append_number(constant_ += R"(,"sent":)", messages.sent);
    }
  }
  for (std::uint32_t index = 0; index < messages.count; ++index) {
    format_ == Format::json ? put_json(messages[index]) : put_binary(messages[index]);
    ends_.push_back(shared_.size());
  }
  converted_.clear();
  return label.bytes;
}

// The codec writes what they have in common, and the id and `seq` go in around that.
std::string_view EventEncoder::prepare(const Slice& writes, const Reply& first) {
  begin(frames::Kind::reply);
  std::optional<Reply> unnumbered;
  if (first.seq) unnumbered.emplace(first).seq.reset();
  const auto& common = unnumbered ? *unnumbered : first;
  reply_.clear();
  format_ == Format::json ? json::append(reply_, common) : frames::append(reply_, common);
  std::string_view rest = reply_;
  std::string_view start;
  if (format_ == Format::json) {
    start = rest.substr(0, rest.find_first_of(",}"));
    rest = rest.substr(start.size(), rest.size() - start.size() - 1);
  } else {
    rest = frames::take(rest).value().body;
  }
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    const auto id = writes[index].id;
    auto* at = shared_.reserve(id.size() + rest.size() + kSmallPartsBytes);
    if (format_ == Format::binary) at = put_field(at, kReplyId, id);
    if (format_ == Format::json && !id.empty()) at = put_text(put_text(at, R"(,"id":)"), id);
    shared_.end_at(put_seq(put_text(at, rest), first.seq ? *first.seq + index : 0, kReplySeq));
    ends_.push_back(shared_.size());
  }
  return start;
}

[[gnu::flatten]] std::string_view EventEncoder::prepare(const Body& answer) {
  begin(frames::Kind::reply);
  const bool in_json = format_ == Format::json;
  auto payload = in_json ? answer.payload : answer.data(converted_);
  if (in_json && !answer.escaped) payload = as_json_body(payload);
  auto* at = shared_.reserve(answer.id.size() + payload.size() + kSmallPartsBytes);
  if (in_json) {
    at = put_text(put_json_payload(put_text(at, answer.id), answer, payload), "}");
  } else {
    at = put_varint(put_field(at, kReplyId, answer.id), binary::sized_head(kReplyData));
    at = binary::put_bytes(at, payload);
  }
  shared_.end_at(at);
  ends_.push_back(shared_.size());
  converted_.clear();
  return in_json ? R"({"op":"ok","id":)" : "";
}

void EventEncoder::begin(frames::Kind kind) {
  kind_ = kind;
  events_.block.reset();
  shared_.clear();
  ends_.clear();
}

EventEncoder::Part EventEncoder::part_from(std::size_t from, std::size_t most_bytes,
                                           std::string_view start) const {
  Part part{from, from, 0};
  for (; part.to < ends_.size(); ++part.to) {
    const auto body = start.size() + shared_part(part.to).size();
    const std::size_t line_break = part.to > from ? 1 : 0;
    const auto bytes = body + (format_ == Format::json ? line_break : frames::head_bytes(body));
    if (part.to > from && part.bytes + bytes > most_bytes) break;
    part.bytes += bytes;
  }
  return part;
}

void EventEncoder::put(char* at, const Part& part, std::string_view start) const {
  for (auto index = part.from; index < part.to; ++index) {
    const auto shared = shared_part(index);
    if (format_ == Format::binary) {
      at = frames::put_head(at, kind_, start.size() + shared.size());
    } else if (index > part.from) {
      *at++ = '\n';
    }
    at = put_text(put_text(at, start), shared);
  }
}

std::string_view EventEncoder::shared_part(std::size_t index) const {
  const auto start = index == 0 ? 0 : ends_[index - 1];
  return {shared_.view().data() + start, ends_[index] - start};
}

[[gnu::noinline]] void EventEncoder::encode_label(Label& label) const {
  auto& out = label.bytes;
  if (format_ == Format::binary) {
    Event event{.sub = label.sub, .initial = label.initial};
    event.stale = label.stale;
    out = binary::encode(event);
    return;
  }
  out = R"({"op":"message")";
  put_text_member(out, R"(,"sub":)", label.sub);
  if (label.initial) out += R"(,"initial":true)";
  if (label.stale) out += R"(,"stale":true)";
}

[[gnu::noinline]] void EventEncoder::encode_envelope() {
  const auto& envelope = *events_.envelope;
  const bool dirty = log_.empty() && envelope.op == Op::publish;
  auto& out = constant_;
  if (format_ == Format::binary) {
    out = binary::encode(Event{.domain = envelope.domain,
                               .log = log_,
                               .sender = envelope.sender,
                               .route = envelope.route,
                               .dirty = dirty});
  } else {
    json::append_string(out = R"(,"domain":)", envelope.domain);
    put_text_member(out, R"(,"sender":)", envelope.sender);
    json::append_names(out += R"(,"route":)", envelope.route);
    if (dirty) out += R"(,"dirty":true)";
    put_text_member(out, R"(,"log":)", log_);
  }
  envelope_bytes_ = out.size();
}

void EventEncoder::put_json(const Message& message) {
  // Names may need escapes. So much also covers what JSON puts around headers.
  const auto names = json::escaped_bytes_at_most(message.topic.size() + 2 * message.extras.size());
  const auto payload = message.escaped ? message.payload : as_json_body(message.payload);
  auto* at = shared_.reserve(names + payload.size() + constant_.size() + kSmallPartsBytes);
  at = put_json_string(at, R"(,"topic":")", message.topic);
  at = put_json_payload(at, message, payload);
  if (!message.extras.empty()) at = put_json_extras(at, message.fields());
  at = put_text(at, constant_);
  if (message.envelope->has_mid) at = put_text(put_mid(put_text(at, R"(,"mid":")"), message), "\"");
  if (message.envelope->op == Op::request) {
    at = put_text(put_reply_to(put_text(at, R"(,"replyTo":")"), message.write_id), "\"");
  }
  if (message.priority != kDefaultPriority) {
    at = put_number(at, R"(,"priority":)", message.priority);
  }
  shared_.end_at(put_seq(at, message.seq, kSeq));
}

// `text` is the payload if that is escaped, and else what as_json_body() has made of it.
char* EventEncoder::put_json_payload(char* at, const Body& body, std::string_view text) const {
  at = !body.escaped && is_base64_ ? put_text(at, R"(,"data64":")") : put_text(at, R"(,"data":")");
  return put_text(put_text(at, text), "\"");
}

[[gnu::noinline]] std::string_view EventEncoder::as_json_body(std::string_view bytes) {
  converted_.clear();
  is_base64_ = !json::escape(converted_, bytes);
  if (is_base64_) {
    std::string base64;
    append_base64(base64, bytes);
    converted_.append(base64);
  }
  return converted_.view();
}

void EventEncoder::put_binary(const Message& message) {
  const auto payload = message.data(converted_);
  auto* at = shared_.reserve(message.text_bytes() + constant_.size() + kSmallPartsBytes);
  at = put_field(put_field(at, kTopic, message.topic), kData, payload);
  at = put_text(put_text(at, message.extras), constant_);
  if (message.envelope->has_mid) {
    std::array<char, kMaxMidBytes> mid{};
    at = put_field(at, kMid, {mid.data(), put_mid(mid.data(), message)});
  }
  if (message.envelope->op == Op::request) {
    std::array<char, kMaxMidBytes> to{};
    at = put_field(at, kReplyTo, {to.data(), put_reply_to(to.data(), message.write_id)});
  }
  if (message.priority != kDefaultPriority) {
    at = put_varint(put_varint(at, kPriority * 2), binary::zigzag(message.priority));
  }
  shared_.end_at(put_seq(at, message.seq, kSeq));
}

// The end of a record.
char* EventEncoder::put_seq(char* at, Seq seq, unsigned tag) const {
  if (format_ == Format::binary) return seq == 0 ? at : put_varint(put_varint(at, tag * 2), seq);
  return put_text(seq == 0 ? at : put_number(at, R"(,"seq":)", seq), "}");
}

}  // namespace blaster
