#include "broker/gateway/native/event_encoder.hpp"

#include <boost/test/unit_test.hpp>
#include <random>

#include "broker/session/common/write_request.hpp"
#include "client/wire/json_string.hpp"

namespace blaster {
namespace {

// Draws from few values, so that runs share an envelope, a message, a log or a subscription.
class Deliveries {
 public:
  Delivery next() {
    if (!envelope_ || chance(4)) envelope_ = std::make_shared<const Envelope>(envelope());
    if (messages_.empty() || chance(2)) messages_ = messages();
    if (chance(4)) log_ = pick({"", "k3f9", "z1"});
    if (chance(2)) sub_ = pick({"s1", "s2", "a \"quoted\" name"});
    messages_.seq = log_.empty() ? 0 : 998 + random_() % 2;
    return {sub_, log_, messages_, chance(4)};
  }

 private:
  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  std::string pick(const Names& choices) { return choices[random_() % choices.size()]; }

  Envelope envelope() {
    Envelope made{.op = Op::publish, .domain = pick({"", "RUGBY"})};
    made.sender = pick({"", "joe"});
    if (chance(2)) made.route = {"bilbo", "heron"};
    made.has_mid = chance(2);
    made.persistent = chance(2);

    if (chance(2)) made.options = TopicOptions{.opaque = "<qos/>"};
    return made;
  }

  Slice messages() {
    BlockBuilder builder;
    for (auto count = 1 + random_() % 3; count > 0; --count) add_body(builder);
    auto made = Slice::of(builder.seal(), envelope_);
    made.time = chance(4) ? 0 : 1767225600128 + random_() % 3;
    if (chance(2)) made.write_id = {77, 1 + random_() % 2};
    return made;
  }

  void add_body(BlockBuilder& builder) {
    Request request{};
    request.id = pick({"7", R"("a\"b")", ""});
    request.topic = pick({"scores/final", "tab\there"});
    request.data = pick({"", "We win", "\"é\"\n", "\xff\xfe", std::string(20'000, 'x')});
    request.dedupe = pick({"", "key"});
    request.priority = random_() % 10;
    request.content_type = pick({"", "text/plain"});
    if (chance(2)) request.headers = {{"line\nbreak", "é"}, {"empty", ""}};
    request.meta = pick({"", "<team name='a'/>"});
    if (chance(2)) request.ttl = random_() % 2 * 5000;
    ByteBuffer headers;
    ByteBuffer extras;
    ByteBuffer escaped;
    auto body = body_of(write_of(request, headers), extras);
    body.escaped = chance(2) && json::escape(escaped, body.payload);
    if (body.escaped) body.payload = escaped.view();
    builder.add(body);
  }

  std::mt19937 random_{7};
  EnvelopePtr envelope_;
  Slice messages_;
  std::string log_;
  std::string sub_ = "s1";
};

// What the codec makes of a record, in a form in which the order of members does not show.
std::string canonical(std::string_view encoded, Format format) {
  const auto incoming =
      format == Format::json ? json::read_incoming(encoded) : frames::read_incoming(encoded);
  BOOST_TEST_REQUIRE((incoming && encoded.empty()));
  std::string in_order;
  std::visit([&](const auto& record) { frames::append(in_order, record); }, *incoming);
  return in_order;
}

template <class Record>
void check_records(const EventEncoder& encoder, Format format, std::string_view start,
                   const std::vector<Record>& records) {
  const auto encode = [&](std::size_t from, std::size_t most_bytes) {
    const auto part = encoder.part_from(from, most_bytes, start);
    std::string out(part.bytes, '?');
    encoder.put(out.data(), part, start);
    return out;
  };
  std::string joined;
  for (std::size_t index = 0; index < records.size(); ++index) {
    std::string expected;
    format == Format::json ? json::append(expected, records[index])
                           : frames::append(expected, records[index]);
    const auto encoded = encode(index, 0);
    BOOST_TEST_REQUIRE(encoded.size() == expected.size());
    BOOST_TEST_REQUIRE(canonical(encoded, format) == canonical(expected, format));
    joined += (index > 0 && format == Format::json ? "\n" : "") + encoded;
  }
  BOOST_TEST_REQUIRE(encode(0, joined.size()) == joined);
  BOOST_TEST_REQUIRE(encoder.part_from(0, joined.size() - 1, start).to ==
                     std::max<std::size_t>(1, records.size() - 1));
}

std::vector<Event> events_of(const Delivery& delivery) {
  std::vector<Event> events;
  for (std::uint32_t index = 0; index < delivery.messages.count; ++index) {
    auto& event = events.emplace_back(to_event(delivery.messages[index], delivery.log));
    event.sub = delivery.sub;
    event.initial = delivery.initial;
  }
  return events;
}

std::vector<Reply> replies_to(const Slice& writes, const Reply& first) {
  std::vector<Reply> replies(writes.count, first);
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    replies[index].id = writes[index].id;
    if (first.seq) replies[index].seq = *first.seq + index;
  }
  return replies;
}

}  // namespace

BOOST_AUTO_TEST_CASE(events_and_replies_have_the_members_that_the_codecs_give_them) {
  Reply committed;
  committed.state = "committed";
  committed.route = {"heron"};
  committed.seq = 127;
  const std::array answers{committed, refusal({Code::full, "no, \"never\""}), Reply{}};
  for (const auto format : {Format::json, Format::binary}) {
    Deliveries deliveries;
    EventEncoder encoder{format};
    std::array<EventEncoder::Label, 3> labels;
    for (std::size_t round = 0; round < 1000; ++round) {
      const auto delivery = deliveries.next();
      const auto start = encoder.prepare(delivery, labels[round % labels.size()]);
      check_records(encoder, format, start, events_of(delivery));
      if (round % 4 != 0) continue;
      const auto& first = answers[round % answers.size()];
      check_records(encoder, format, encoder.prepare(delivery.messages, first),
                    replies_to(delivery.messages, first));
      Body answer = delivery.messages.front();
      answer.extras = {};
      if (answer.id.empty()) continue;
      check_records(encoder, format, encoder.prepare(answer), std::vector{to_reply(answer)});
    }
  }
}

}  // namespace blaster
