#include "broker/link/message_codec.hpp"

#include "broker/base/names.hpp"
#include "client/wire/json_string.hpp"

namespace blaster {
namespace {

using binary::flag;
using binary::kMaxVarintBytes;

// Which parts follow. The common ones fit the varint's first byte.
enum MessagePart : std::uint64_t {
  kMorePart = 1,  // Another message follows, so the payload has a length.
  kTopicPart = 2,
  kTimePart = 4,
  kSeqPart = 8,
  kDedupePart = 16,
  kExtrasPart = 32,
  kNumberPart = 64,
  kEnvelopePart = 128,
  kStreamPart = 256,
  kPriorityPart = 512,
  kOtherFormPart = 1024,  // Escaped if the last was not, and the reverse.
  kKeyPart = 2048,
  kSentPart = 4096,
  kWaitedPart = 8192,
};

constexpr std::size_t kSlowFrameBytes = 2 * kKiB;

std::uint64_t difference(std::uint64_t value, std::uint64_t base) {
  return binary::zigzag(static_cast<std::int64_t>(value - base));
}

std::uint64_t take_sum(binary::Input& input, std::uint64_t base) {
  return base + static_cast<std::uint64_t>(binary::unzigzag(input.varint()));
}

// The limits that keep XPath cheap and keys well-formed hold for what other nodes send, too.
void verify(const Fault& fault) {
  if (fault) throw binary::Malformed{fault->message};
}

SentKey in_block(const Slice& slice) { return {false, slice.block->serial(), slice.from}; }
SentKey as_dirty(const Slice& slice) {
  return {true, slice.write_id.stream, slice.write_id.number};
}

struct KeyChange {
  std::optional<TopicKey> key;
  static void fields(auto& self, auto&& visit) { visit(1, "key", self.key); }
};

}  // namespace

void Dictionary::put(ByteBuffer& out, std::string_view text) {
  auto* at = out.reserve(text.size() + 2 * kMaxVarintBytes);
  if (const auto known = slots_.find(text); known != slots_.end()) {
    current_ = known->first;
    return out.end_at(binary::put_varint(at, known->second * 2));
  }
  const auto slot = next_++ % capacity_;
  if (slot < texts_.size()) slots_.erase(texts_[slot]);
  current_ = (slot < texts_.size() ? texts_[slot] : texts_.emplace_back()) = text;
  slots_.emplace(current_, slot);
  out.end_at(binary::put_bytes(binary::put_varint(at, slot * 2 + 1), text));
}

bool Dictionary::take(binary::Input& input) {
  const auto head = input.varint();
  if (head / 2 >= capacity_) throw binary::Malformed{"a message names no slot"};
  if (head / 2 >= texts_.size()) texts_.resize(head / 2 + 1);
  auto& text = texts_[head / 2];
  if (head % 2 == 1) text = input.bytes();
  current_ = text;
  return head % 2 == 1;
}

// A run of numbers is expected to go on, and so is their absence.
void MessageHistory::move_past(std::uint32_t count) {
  next_.count = count;
  next_.drop(count);
}

std::string_view MessageEncoder::encode(Slice& slice, bool fast) {
  out_.clear();
  frame_bytes_ = 0;
  std::uint32_t count = 0;
  for (bool more = true; more; ++count) {
    Body body = slice[count];
    if (!fast) body.payload = body.data(unescaped_);
    body.escaped = body.escaped && fast;
    more = count + 1 < slice.count && (fast || out_.size() + body.payload.size() < kSlowFrameBytes);
    const auto parts = (count == 0 ? head_parts(slice) : 0) | flag(more, kMorePart) |
                       flag(body.topic != topics_.current(), kTopicPart) |
                       flag(!body.dedupe.empty(), kDedupePart) |
                       flag(body.extras != extras_.current(), kExtrasPart) |
                       flag(body.priority != last_.priority, kPriorityPart) |
                       flag(body.escaped != last_.escaped, kOtherFormPart);
    out_.end_at(binary::put_varint(out_.reserve(kMaxVarintBytes), parts));
    if (count == 0) put_head(slice, parts);
    put_body(body, parts);
  }
  unescaped_.clear();
  move_past(count);
  slice.drop(count);
  return out_.view();
}

std::string_view MessageEncoder::encode_head(const Slice& slice) {
  out_.clear();
  const auto parts = head_parts(slice);
  out_.end_at(binary::put_varint(out_.reserve(kMaxVarintBytes), parts));
  put_head(slice, parts);
  move_past(slice.count);
  return out_.view();
}

std::uint64_t MessageEncoder::head_parts(const Slice& slice) const {
  return flag(slice.envelope != next_.envelope, kEnvelopePart) |
         flag(slice.inherited != next_.inherited, kKeyPart) |
         flag(slice.time != next_.time, kTimePart) | flag(slice.seq != next_.seq, kSeqPart) |
         flag(slice.write_id.number != next_.write_id.number, kNumberPart) |
         flag(slice.write_id.stream != next_.write_id.stream, kStreamPart) |
         flag(slice.sent != next_.sent, kSentPart) |
         flag(slice.waited_millis != next_.waited_millis, kWaitedPart);
}

void MessageEncoder::put_head(const Slice& slice, std::uint64_t parts) {
  std::string head;
  if (parts & kEnvelopePart) put_envelope(head, slice.envelope);
  if (parts & kKeyPart) {
    next_.inherited = slice.inherited;
    binary::detail::put_value(head, slice.inherited ? KeyChange{*slice.inherited} : KeyChange{});
  }
  const auto [stream, number] = slice.write_id;
  if (parts & kTimePart) binary::put_varint(head, difference(slice.time, next_.time));
  if (parts & kSeqPart) binary::put_varint(head, difference(slice.seq, next_.seq));
  if (parts & kNumberPart) binary::put_varint(head, difference(number, next_.write_id.number));
  if (parts & kStreamPart) binary::put_varint(head, stream);
  if (parts & kSentPart) binary::put_varint(head, difference(slice.sent, next_.sent));
  if (parts & kWaitedPart) {
    binary::put_varint(head, difference(slice.waited_millis, next_.waited_millis));
  }
  out_.append(head);
  next_.sent = slice.sent;
  next_.waited_millis = slice.waited_millis;
  next_.time = slice.time;
  next_.seq = slice.seq;
  next_.write_id = slice.write_id;
}

void MessageEncoder::put_envelope(std::string& out, const EnvelopePtr& envelope) {
  next_.envelope = envelope;
  auto* known = std::ranges::find(envelopes_, envelope);
  if (known == envelopes_.end()) {
    known = std::ranges::find_if(
        envelopes_, [&](const EnvelopePtr& slot) { return slot && *slot == *envelope; });
  }
  if (known != envelopes_.end()) {
    return binary::put_varint(out, static_cast<std::uint64_t>(known - envelopes_.begin()) * 2);
  }
  const auto slot = next_envelope_++ % envelopes_.size();
  envelopes_[slot] = envelope;
  binary::put_varint(out, slot * 2 + 1);
  binary::detail::put_value(out, *envelope);
}

void MessageEncoder::put_body(const Body& body, std::uint64_t parts) {
  if (parts & kTopicPart) topics_.put(out_, body.topic);
  if (parts & kExtrasPart) extras_.put(out_, body.extras);
  auto* at = out_.reserve(body.dedupe.size() + body.payload.size() + 4 * kMaxVarintBytes);
  if (parts & kDedupePart) {
    const auto kept =
        static_cast<std::size_t>(std::ranges::mismatch(dedupe_, body.dedupe).in1 - dedupe_.begin());
    at = binary::put_bytes(binary::put_varint(at, kept), body.dedupe.substr(kept));
    dedupe_ = body.dedupe;
  }
  if (parts & kPriorityPart) at = binary::put_varint(at, binary::zigzag(body.priority));
  out_.end_at(parts & kMorePart ? binary::put_bytes(at, body.payload) : put_text(at, body.payload));
  last_.priority = body.priority;
  last_.escaped = body.escaped;
  frame_bytes_ += body.text_bytes() - body.id.size();
}

// A fault ends the link, so the builder need not be emptied then.
Slice MessageDecoder::decode(binary::Input input) {
  frame_bytes_ = 0;
  auto parts = input.varint();
  take_head(input, parts);
  for (; builder_.add(take_body(input, parts)), parts & kMorePart; parts = input.varint()) {
    if (builder_.full()) throw binary::Malformed{"a frame has too many messages"};
  }
  return with_head(Slice::of(builder_.seal(), nullptr));
}

Slice MessageDecoder::decode_head(binary::Input input, const Slice& bodies) {
  const auto parts = input.varint();
  take_head(input, parts);
  return with_head(bodies);
}

Slice MessageDecoder::with_head(const Slice& bodies) {
  auto slice = next_;
  slice.block = bodies.block;
  slice.from = bodies.from;
  slice.count = bodies.count;
  move_past(slice.count);
  return slice;
}

void MessageDecoder::take_head(binary::Input& input, std::uint64_t parts) {
  if (parts & kEnvelopePart) {
    const auto head = input.varint();
    auto& slot = envelopes_[head / 2 % envelopes_.size()];
    if (head % 2 == 1) {
      slot = std::make_shared<const Envelope>(binary::decode<Envelope>(input.bytes()));
      verify(check_domain(slot->domain));
      verify(check_name("sender", slot->sender));
      verify(check_name("to", slot->to));
    }
    next_.envelope = slot;
  }
  if (parts & kKeyPart) {
    auto key = binary::decode<KeyChange>(input.bytes()).key;
    if (key) verify(check_extras({.meta = key->meta}));
    next_.inherited = key ? std::make_shared<const TopicKey>(std::move(*key)) : nullptr;
  }
  auto& [stream, number] = next_.write_id;
  if (parts & kTimePart) next_.time = static_cast<std::int64_t>(take_sum(input, next_.time));
  if (parts & kSeqPart) next_.seq = take_sum(input, next_.seq);
  if (parts & kNumberPart) number = take_sum(input, number);
  if (parts & kStreamPart) stream = input.varint();
  if (parts & kSentPart) next_.sent = static_cast<std::int64_t>(take_sum(input, next_.sent));
  if (parts & kWaitedPart) {
    const auto waited = take_sum(input, next_.waited_millis);
    if (std::cmp_greater(waited, kMaxWaitedMillis)) {
      throw binary::Malformed{"a message's age is out of range"};
    }
    next_.waited_millis = static_cast<std::int64_t>(waited);
  }
  if (!next_.envelope) throw binary::Malformed{"a message has no envelope"};
  if (std::max(next_.seq, number) > ~Seq{0} - 2 * BlockBuilder::kFullCount) {
    throw binary::Malformed{"a message's numbers are out of range"};
  }
}

Body MessageDecoder::take_body(binary::Input& input, std::uint64_t parts) {
  if (parts & kTopicPart && topics_.take(input)) verify(check_name("topic", topics_.current()));
  if (parts & kExtrasPart && extras_.take(input)) {
    const auto extras = unpack_extras(extras_.current());
    for_each_header(extras.headers, [](auto /*name*/, auto /*value*/) {});
    verify(check_extras(extras));
  }
  Body body{.topic = topics_.current(), .extras = extras_.current()};
  if (parts & kDedupePart) body.dedupe = take_dedupe(input);
  if (parts & kPriorityPart) {
    last_.priority = static_cast<std::int32_t>(binary::unzigzag(input.varint()));
  }
  body.priority = last_.priority;
  body.escaped = last_.escaped = last_.escaped != ((parts & kOtherFormPart) != 0);
  body.payload = parts & kMorePart ? input.bytes() : input.rest();
  // It goes into clients' JSON as it is, so no peer is trusted on this.
  if (const auto end = body.escaped ? json::scan_body(body.payload) : json::BodyEnd{};
      body.escaped && (!end.valid || end.size != body.payload.size())) {
    throw binary::Malformed{"a payload is not the text that it claims to be"};
  }
  frame_bytes_ += body.text_bytes();
  return body;
}

// How much of the last key stays, and what follows that.
std::string_view MessageDecoder::take_dedupe(binary::Input& input) {
  const auto kept = input.varint();
  if (kept > dedupe_.size()) throw binary::Malformed{"a key goes on from one that was never sent"};
  dedupe_.resize(kept);
  verify(check_name("dedupe", dedupe_.append(input.bytes())));
  return dedupe_;
}

// A delivery starts with 0 for new messages. Otherwise it names some of the n-th last frame's, by
// n, an offset and a count, and gives them a head of their own.
void DeliveryEncoder::encode(std::string& out, Slice& slice, bool fast) {
  if (const auto [frame, offset, count] = find_repeat(slice); count > 0) {
    const auto repeated = slice.take(count);
    for (const auto number : {frames_ - frame, offset, std::uint64_t{repeated.count}}) {
      binary::put_varint(out, number);
    }
    out.append(encoder_.encode_head(repeated));
    return;
  }
  const auto key = slice.seq == 0 ? as_dirty(slice) : in_block(slice);
  const auto unsent = count_unsent(slice);
  auto part = slice.sub(0, unsent);
  out.append(1, 0).append(encoder_.encode(part, fast));
  const auto count = unsent - part.count;
  slice.drop(count);
  sent_[key] = {frames_++, count};
  push(key, encoder_.frame_bytes(), [this](const SentKey& gone) { sent_.erase(gone); });
}

DeliveryEncoder::Repeat DeliveryEncoder::find_repeat(const Slice& slice) const {
  for (const auto& key : {in_block(slice), as_dirty(slice)}) {
    const auto later = sent_.upper_bound(key);
    if (later == sent_.begin()) continue;
    const auto& [first, sent] = *std::prev(later);
    const auto offset = key.number - first.number;
    if (first.has_source_of(key) && offset < sent.count) {
      return {sent.frame, offset, sent.count - offset};
    }
  }
  return {};
}

// For a slice that begins with no repeat: how many of its messages come before the first.
std::uint32_t DeliveryEncoder::count_unsent(const Slice& slice) const {
  std::uint64_t count = slice.count;
  for (const auto& key : {in_block(slice), as_dirty(slice)}) {
    const auto later = sent_.upper_bound(key);
    if (later == sent_.end() || !later->first.has_source_of(key)) continue;
    count = std::min(count, later->first.number - key.number);
  }
  return static_cast<std::uint32_t>(count);
}

Slice DeliveryDecoder::decode(binary::Input input) {
  const auto back = input.varint();
  if (back == 0) {
    auto slice = decoder_.decode(input);
    push(slice, decoder_.frame_bytes(), [](const Slice& /*gone*/) {});
    return slice;
  }
  auto bodies = back <= recent_.size() ? recent_[recent_.size() - back].first : Slice{};
  bodies.take(input.varint());
  bodies = bodies.take(input.varint());
  if (bodies.empty()) throw binary::Malformed{"a delivery repeats one that was never sent"};
  return decoder_.decode_head(input, bodies);
}

}  // namespace blaster
