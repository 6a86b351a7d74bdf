#include <boost/test/unit_test.hpp>
#include <random>

#include "client/wire/frames.hpp"
#include "client/wire/plain_text.hpp"
#include "test/support/read_requests.hpp"

namespace blaster::test {
namespace {

// As programs write them. T and D stand for the topic and the payload.
const Names kPublishForms{
    R"({"op":"publish","topic":T,"data":D})",
    "{\"op\": \"publish\", \"domain\": \"a\\\"b\", \"topic\": T, \"data\": D}\r\n",
    R"( { "data" : D , "retain" : false , "topic" : T , "priority" : 7 , "op" : "publish" } )",
    R"({"headers":{"topic":"x","data":"}{,"},"op":"publish","contentType":"data","topic":T,)"
    R"("data":D})"};

const Names kJsonStrings{R"("")",
                         R"("a")",
                         R"("scores/final")",
                         R"("{\"goals\":3,\"by\":\"\\\"}")",
                         R"("grün \u00fc \ud83d\ude00\n\u0000")",
                         '"' + std::string(300, 'x') + '"'};

std::string publish_of(std::string form, const std::string& topic, const std::string& data) {
  form.replace(form.find_first_of('D'), 1, data);
  return form.replace(form.find(form.find(":T") != std::string::npos ? ":T" : " T") + 1, 1, topic);
}

std::string publishes_of(const std::string& form) {
  std::string text;
  for (const auto& topic : kJsonStrings) {
    for (const auto& data : kJsonStrings) text += publish_of(form, topic, data);
  }
  return text;
}

std::string in_syntax(const std::string& text, Syntax syntax) {
  if (syntax == Syntax::json) return text;
  std::string bytes;
  read_requests(text, Syntax::json, false, [&](const Fault& fault, Request request, auto&&) {
    BOOST_TEST_REQUIRE(!fault);
    if (request.topic.empty()) request.topic = "t";
    frames::append(bytes, request);
  });
  return bytes;
}

// How many requests each call to a session would carry.
std::vector<std::size_t> burst_lengths(std::string_view message, Syntax syntax) {
  std::vector<std::size_t> lengths;
  read_requests(message, syntax, true,
                [&](auto&&, auto&&, const Burst& burst) { lengths.push_back(1 + burst.size()); });
  return lengths;
}

std::string repeated(const std::string& text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(bursts)

BOOST_AUTO_TEST_CASE(publishes_that_differ_in_topic_and_payload_make_one_burst) {
  for (const auto syntax : {Syntax::json, Syntax::frames}) {
    for (const auto& form : kPublishForms) {
      const auto message = in_syntax(publishes_of(form), syntax);
      const std::vector<std::size_t> one{kJsonStrings.size() * kJsonStrings.size()};
      BOOST_TEST(burst_lengths(message, syntax) == one, form);
      BOOST_TEST(requests_in(message, syntax, true) == requests_in(message, syntax, false), form);
    }
  }
}

BOOST_AUTO_TEST_CASE(what_is_answered_or_stored_makes_none) {
  for (const std::string more : {R"("id":1,)", R"("persistent":true,)", R"("dedupe":"k",)"}) {
    const auto text = repeated('{' + more + R"("op":"publish","topic":"t","data":"d"})", 3);
    BOOST_TEST(burst_lengths(text, Syntax::json).size() == 3U, more);
  }
}

BOOST_AUTO_TEST_CASE(a_full_burst_is_followed_by_the_next) {
  for (const auto syntax : {Syntax::json, Syntax::frames}) {
    for (const std::size_t bytes : {0, 1'000, 16'000, 70'000}) {
      const auto one = publish_of(kPublishForms[0], R"("t")", '"' + std::string(bytes, 'x') + '"');
      const auto message = repeated(in_syntax(one, syntax), bytes == 0 ? 3'000 : 150);
      BOOST_TEST(burst_lengths(message, syntax).size() >= 3U);
      BOOST_TEST((requests_in(message, syntax, true) == requests_in(message, syntax, false)));
    }
  }
}

BOOST_AUTO_TEST_CASE(damaged_input_reads_the_same_with_and_without_bursts) {
  constexpr std::string_view kTroubles{"\"\\{},: \n\x00\x01\x09\x0b\x7f\x80\xff", 15};
  std::mt19937 random{11};
  for (const auto syntax : {Syntax::json, Syntax::frames}) {
    for (const auto& form : kPublishForms) {
      const auto sound = in_syntax(publishes_of(form), syntax);
      for (int round = 0; round < 150; ++round) {
        auto message = sound.substr(0, sound.size() - random() % 40);
        for (int change = 0; change < 6; ++change) {
          message.replace(random() % message.size(), random() % 2, random() % 2,
                          kTroubles[random() % kTroubles.size()]);
        }
        BOOST_TEST_REQUIRE(
            (requests_in(message, syntax, true) == requests_in(message, syntax, false)), message);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(plain_text_ends_at_the_first_byte_that_needs_care) {
  for (int byte = 0; byte < 256; ++byte) {
    const bool plain = byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
    for (const std::size_t size : {1, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 70}) {
      for (std::size_t at = 0; at < size; ++at) {
        std::string text(size, '!');
        text[at] = static_cast<char>(byte);
        if (json::plain_prefix(text) == (plain ? size : at)) continue;
        BOOST_FAIL("byte " << byte << " at " << at << " of " << size);
      }
    }
  }
  BOOST_TEST(json::plain_prefix(std::string(20, 'a') + "\n\"" + std::string(20, 'a')) == 20U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
