// The scanner against RequestReader, which is Boost.JSON's parser.

#include <boost/test/unit_test.hpp>
#include <random>

#include "test/support/read_requests.hpp"

namespace blaster::test {
namespace {

// As programs write them. Each @ stands for a string.
const Names kWriteForms{
    R"({"op":"publish","topic":@,"data":@})",
    "{\"op\": \"publish\", \"id\": 17, \"domain\": \"a\\\"b\", \"topic\": @, \"data\": @}\r\n",
    R"( { "data" : @ , "retain" : false , "meta" : @ , "topic" : "t", "priority" : 7 , "op" : "publish" } )",
    R"({"headers":{"topic":@,"data":"}{,","":""},"op":"publish","contentType":@,"topic":"t","data":""})",
    R"({"id":"a é","op":"publish","persistent":true,"ttl":60000,"dedupe":@,"topic":@,"data64":"/wA="})",
    R"({"op":"send","to":"client/joe","headers":{},"topic":@,"data":@})",
    R"({"op":"enqueue","id":-0,"queue":@,"data":@,"priority":-70000,"delay":5,"maxAttempts":3})"};

const Names kJsonStrings{R"("a")",
                         R"("scores/final")",
                         R"("{\"goals\":3,\"by\":\"\\\"}")",
                         R"("grün \u00fc \ud83d\ude00\n\u0000\/")",
                         '"' + std::string(62, 'x') + R"(\\\"\t")",
                         '"' + std::string(300, 'x') + '"'};

std::string writes_of(const std::string& form) {
  std::string text;
  for (const auto& first : kJsonStrings) {
    for (const auto& second : kJsonStrings) {
      auto one = form;
      one.replace(one.find('@'), 1, first);
      text += one.replace(one.find('@'), 1, second);
    }
  }
  return text;
}

std::string in_syntax(const std::string& text, Syntax syntax) {
  return syntax == Syntax::json ? text : as_frames(text);
}

std::size_t scanned(std::string_view message, Syntax syntax) {
  std::size_t count = 0;
  read_requests(
      message, syntax, true, [&](const Write& /*write*/) { ++count; }, [](auto&&, auto&&) {});
  return count;
}

bool reads_alike(std::string_view message, Syntax syntax) {
  return requests_in(message, syntax, true) == requests_in(message, syntax, false);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(write_scanner)

BOOST_AUTO_TEST_CASE(it_takes_every_write_as_programs_spell_them) {
  for (const auto syntax : {Syntax::json, Syntax::frames}) {
    for (const auto& form : kWriteForms) {
      const auto message = in_syntax(writes_of(form), syntax);
      BOOST_TEST(scanned(message, syntax) == kJsonStrings.size() * kJsonStrings.size(), form);
      BOOST_TEST(reads_alike(message, syntax), form);
    }
  }
}

BOOST_AUTO_TEST_CASE(it_leaves_mistakes_to_the_reader) {
  for (const std::string more :
       {R"("topic":"again")", R"("queue":"q")", R"("delay":1)", R"("data64":"AA==")",
        R"("ttl":1.5)", R"("ttl":01)", R"("ttl":9007199254740992)", R"("retain":null)",
        R"("sub":"s")", R"("headers":{"a":"1","a":"2"})", R"("headers":{"a":1})", R"("id":true)",
        R"("":0)"}) {
    const auto text = R"({"op":"publish","topic":"t","data":"d",)" + more + '}';
    BOOST_TEST(scanned(text, Syntax::json) == 0U, more);
  }
}

BOOST_AUTO_TEST_CASE(damaged_input_reads_the_same_with_and_without_it) {
  constexpr std::string_view kTroubles{"\"\\{},: \n\x00\x01\x09\x0b\x7f\x80\xff-0eu", 19};
  std::mt19937 random{11};
  for (const auto syntax : {Syntax::json, Syntax::frames}) {
    for (const auto& form : kWriteForms) {
      const auto sound = in_syntax(writes_of(form), syntax);
      for (int round = 0; round < 60; ++round) {
        auto message = sound.substr(0, sound.size() - random() % 40);
        for (int change = 0; change < 12; ++change) {
          message.replace(random() % message.size(), random() % 2, random() % 2,
                          kTroubles[random() % kTroubles.size()]);
        }
        BOOST_TEST_REQUIRE(reads_alike(message, syntax), message);
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
