#include "broker/log/stored_slice.hpp"

namespace blaster {
namespace {

using binary::put_varint;
using binary::unzigzag;
using binary::zigzag;

// One varint has a slice's count, and says which optional parts follow.
enum StoredHead : std::uint64_t { kHasKey = 1, kHasWaited = 2, kCountUnit = 4 };

// Format 1 had these in the envelope.
struct FormerEnvelopeFields {
  std::string content_type;
  std::string headers;
  std::string meta;
  Extras extras;
  std::optional<TopicKey> inherited;

  static void fields(auto& self, auto&& visit) {
    visit(4, "contentType", self.content_type);
    visit(5, "headers", self.headers);
    visit(6, "meta", self.meta);
    visit(13, "ttl", self.extras.ttl);
    visit(15, "delay", self.extras.delay);
    visit(16, "maxAttempts", self.extras.max_attempts);
    visit(18, "inherited", self.inherited);
  }
};

// Neighbours share one again, as they did before they were stored.
EnvelopePtr stored_envelope(std::string_view bytes) {
  thread_local EnvelopePtr last;
  auto envelope = binary::decode<Envelope>(bytes);
  if (!last || *last != envelope) last = std::make_shared<const Envelope>(std::move(envelope));
  return last;
}

void take_numbers(binary::Input& input, Slice& slice) {
  slice.seq = input.varint();
  slice.time = unzigzag(input.varint());
  slice.write_id = {input.varint(), input.varint()};
}

Slice take_format_1(binary::Input& input, std::string_view envelope) {
  auto former = binary::decode<FormerEnvelopeFields>(envelope);
  former.extras.content_type = former.content_type;
  former.extras.headers = former.headers;
  former.extras.meta = former.meta;
  ByteBuffer extras;
  Body body{.topic = input.bytes(),
            .dedupe = input.bytes(),
            .extras = pack_extras(extras, former.extras),
            .priority = static_cast<std::int32_t>(unzigzag(input.varint()))};
  Slice slice{.count = 1, .envelope = stored_envelope(envelope)};
  if (slice.envelope->options) {
    // In format 1, having options meant these too.
    auto spelled_out = *slice.envelope;
    spelled_out.options->keep_key = spelled_out.options->rising_time = true;
    slice.envelope = stored_envelope(binary::encode(spelled_out));
  }
  if (former.inherited) slice.inherited = std::make_shared<const TopicKey>(*former.inherited);
  take_numbers(input, slice);
  body.payload = std::exchange(input, binary::Input{{}}).rest();
  slice.block = BlockBuilder::of(body);
  return slice;
}

}  // namespace

// The leading zero is where format 1 has the length of an envelope, which is never empty.
void append_stored(std::string& out, const Slice& slice) {
  out.push_back(0);
  binary::detail::put_value(out, *slice.envelope);
  const bool has_waited = slice.sent != 0 || slice.waited_millis != 0;
  const auto head = slice.count * kCountUnit + binary::flag(slice.inherited != nullptr, kHasKey) +
                    binary::flag(has_waited, kHasWaited);
  for (const auto number :
       {slice.seq, zigzag(slice.time), slice.write_id.stream, slice.write_id.number, head}) {
    put_varint(out, number);
  }
  if (has_waited) {
    put_varint(out, zigzag(slice.sent));
    put_varint(out, zigzag(slice.waited_millis));
  }
  if (slice.inherited) binary::detail::put_value(out, *slice.inherited);

  // A body's lengths take less here than its place in a block's index does.
  const auto start = out.size();
  out.resize(start + slice.block->bytes(slice.from, slice.count));
  auto* at = &out[start];
  for (std::uint32_t index = 0; index < slice.count; ++index) {
    const Body body = slice[index];
    at = put_varint(at, zigzag(body.priority) * 2 + (body.escaped ? 1 : 0));
    for (const auto text : {body.topic, body.dedupe, body.extras, body.payload}) {
      at = binary::put_bytes(at, text);
    }
  }
  out.resize(static_cast<std::size_t>(at - out.data()));
}

std::string stored_form(const Slice& slice) {
  std::string out;
  append_stored(out, slice);
  return out;
}

Slice take_stored(binary::Input& input) {
  if (const auto envelope = input.bytes(); !envelope.empty()) return take_format_1(input, envelope);
  Slice slice{.envelope = stored_envelope(input.bytes())};
  take_numbers(input, slice);
  const auto head = input.varint();
  slice.count = static_cast<std::uint32_t>(head / kCountUnit);
  if (head & kHasWaited) {
    slice.sent = unzigzag(input.varint());
    slice.waited_millis = unzigzag(input.varint());
  }
  if (head & kHasKey) {
    slice.inherited = std::make_shared<const TopicKey>(binary::decode<TopicKey>(input.bytes()));
  }
  BlockBuilder builder;
  do {
    if (builder.full()) throw binary::Malformed{"a stored slice is too long"};
    const auto form = input.varint();
    builder.add({.topic = input.bytes(),
                 .dedupe = input.bytes(),
                 .extras = input.bytes(),
                 .payload = input.bytes(),
                 .escaped = form % 2 == 1,
                 .priority = static_cast<std::int32_t>(unzigzag(form / 2))});
  } while (++slice.from < slice.count);
  slice.count = std::exchange(slice.from, 0);
  slice.block = builder.seal();
  return slice;
}

Slice from_stored(std::string_view bytes) {
  binary::Input input{bytes};
  return take_stored(input);
}

}  // namespace blaster
