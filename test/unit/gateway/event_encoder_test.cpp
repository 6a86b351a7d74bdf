#include "broker/gateway/native/event_encoder.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/test/unit_test.hpp>
#include <random>

#include "client/wire/frames.hpp"

namespace blaster {
namespace {

// Draws from few values, so that runs share an envelope, a message, a log or a subscription.
class Deliveries {
 public:
  Delivery next() {
    if (!envelope_ || chance(4)) envelope_ = std::make_shared<const Envelope>(envelope());
    if (!message_ || chance(2)) message_ = std::make_shared<const Message>(message());
    if (chance(4)) log_ = pick({"", "k3f9", "z1"});
    if (chance(2)) sub_ = pick({"s1", "s2", "a \"quoted\" name"});
    const bool may_run = message_->seq != 0 && !message_->envelope->has_mid && !log_.empty();
    return {sub_, log_, message_, chance(4), Run{kPayloads}.first(may_run ? random_() % 5 : 0)};
  }

 private:
  static constexpr std::array<std::string_view, 4> kPayloads{"next", "", "\"é\"", "\xff"};

  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  std::string pick(const Names& choices) { return choices[random_() % choices.size()]; }

  Envelope envelope() {
    Envelope made{.op = Op::publish, .domain = pick({"", "RUGBY"})};
    made.content_type = pick({"", "text/plain"});
    if (chance(2)) made.headers = {{"line\nbreak", "é"}, {"empty", ""}};
    made.meta = pick({"", "<team name='a'/>"});
    made.sender = pick({"", "joe"});
    if (chance(2)) made.route = {"bilbo", "heron"};
    made.has_mid = chance(2);
    made.persistent = chance(2);
    if (chance(2)) made.ttl = random_() % 2 * 5000;
    if (chance(2)) made.xmlblaster = XmlBlasterOptions{.qos = "<qos/>"};
    return made;
  }

  Message message() {
    Message made{envelope_, pick({"scores/final", "tab\there"})};
    made.data = pick({"", "We win", "\"é\"\n", "\xff\xfe", std::string(20'000, 'x')});
    made.dedupe = pick({"", "key"});
    made.priority = static_cast<std::int32_t>(random_() % 10);
    made.seq = chance(8) ? 0 : 998 + random_() % 4;
    made.time = chance(4) ? 0 : 1767225600128 + random_() % 3;
    return made;
  }

  std::mt19937 random_{7};
  EnvelopePtr envelope_;
  MessagePtr message_;
  std::string log_;
  std::string sub_ = "s1";
};

void for_each_encoding(Format format, auto compare) {
  Deliveries deliveries;
  EventEncoder encoder{format};
  std::array<EventEncoder::Label, 3> labels;
  for (std::size_t round = 0; round < 2000; ++round) {
    const auto delivery = deliveries.next();
    auto& label = labels[round % labels.size()];
    const auto count = encoder.prepare(delivery, label);
    BOOST_TEST_REQUIRE(count == 1 + delivery.run.size());

    auto event = to_event(*delivery.message, delivery.log);
    event.sub = delivery.sub;
    event.initial = delivery.initial;
    std::string joined;
    for (std::size_t index = 0; index < count; ++index, ++event.seq) {
      if (index > 0) event.data = delivery.run[index - 1];
      std::string encoded;
      encoder.append(encoded, encoder.part_from(index, 0, label), label);
      compare(encoded, event);
      joined += (index > 0 && format == Format::json ? "\n" : "") + encoded;
    }
    std::string whole;
    encoder.append(whole, encoder.part_from(0, joined.size(), label), label);
    BOOST_TEST_REQUIRE(whole == joined);
    BOOST_TEST_REQUIRE(encoder.part_from(0, joined.size() - 1, label).to ==
                       std::max<std::size_t>(1, count - 1));
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_delivery_in_json_has_the_members_of_its_event) {
  for_each_encoding(Format::json, [](const std::string& encoded, const Event& event) {
    std::string expected;
    json::append(expected, event);
    BOOST_TEST_REQUIRE(boost::json::parse(encoded) == boost::json::parse(expected));
  });
}

BOOST_AUTO_TEST_CASE(a_delivery_in_binary_has_the_members_of_its_event) {
  for_each_encoding(Format::binary, [](std::string_view encoded, const Event& event) {
    std::string expected;
    frames::append(expected, event);
    BOOST_TEST_REQUIRE(encoded.size() == expected.size());
    const auto incoming = frames::read_incoming(encoded);
    BOOST_TEST_REQUIRE(static_cast<bool>(incoming));
    std::string in_order;
    frames::append(in_order, std::get<Event>(*incoming));
    BOOST_TEST_REQUIRE(in_order == expected);
  });
}

}  // namespace blaster
