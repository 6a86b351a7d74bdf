// The scanner against RequestReader, which is Boost.JSON's parser, and strings against that parser.

#include <boost/json/parse.hpp>
#include <boost/test/unit_test.hpp>
#include <random>

#include "client/wire/frames.hpp"
#include "client/wire/text.hpp"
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
  if (syntax == Syntax::json) return text;
  std::string bytes;
  read_requests(
      text, Syntax::json, false, [](const Write& /*write*/) {},
      [&](const Fault& fault, const Request& request) {
        BOOST_TEST_REQUIRE(!fault);
        frames::append(bytes, request);
      });
  return bytes;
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

// Pieces of a string's body, sound and not.
const Names kBodyPieces{
    "a",     "0123456789", "\\\"",           "\\\\", "\\n",  "\\/",          "é",
    "€",     "\\u0041",    "\\ud83d\\ude00", "😀",    "\x7f", "\\",           "\\x",
    "\\u12", "\\ud83d",    "\\udc00",        "\n",   "\xc3", "\xed\xa0\x80", "\\u+123"};
constexpr std::size_t kSoundPieces = 12;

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

BOOST_AUTO_TEST_CASE(a_string_is_judged_and_decoded_as_by_boost_json) {
  std::mt19937 random{5};
  for (int round = 0; round < 5'000; ++round) {
    std::string body;
    for (auto pieces = random() % 80; pieces > 0; --pieces) {
      body += kBodyPieces[random() % (random() % 100 == 0 ? kBodyPieces.size() : kSoundPieces)];
    }
    boost::system::error_code failure;
    const auto expected = boost::json::parse('"' + body + '"', failure);
    const auto end = json::scan_body(body + "\",\"more\xff");
    BOOST_TEST_REQUIRE((end.valid && end.size == body.size()) == !failure, body);
    if (failure) continue;

    ByteBuffer text;
    json::unescape(text, body);
    BOOST_TEST_REQUIRE(text.view() == std::string_view{expected.as_string()}, body);
    ByteBuffer again;
    BOOST_TEST_REQUIRE(json::escape(again, text.view()));
    BOOST_TEST_REQUIRE((boost::json::parse('"' + std::string{again.view()} + '"') == expected));
  }
}

BOOST_AUTO_TEST_CASE(a_long_text_is_escaped_wherever_its_characters_fall) {
  for (std::size_t before = 4'090; before < 4'100; ++before) {
    const auto start = std::string(before, 'x');
    ByteBuffer body;
    BOOST_TEST(json::escape(body, start + "😀\"\x01"));
    BOOST_TEST(!json::escape(body, start + "\xf0\x9f"));
    BOOST_TEST((body.view() == start + "😀\\\"\\u0001"));
  }
}

BOOST_AUTO_TEST_CASE(bytes_of_a_name_that_are_no_text_become_replacement_characters) {
  const std::string_view name = "é\xf0\x9f\"";
  std::string quoted;
  json::append_string(quoted, name);
  BOOST_TEST(quoted == "\"é\uFFFD\uFFFD\\\"\"");
  std::string body(json::escaped_bytes_at_most(name.size()), ' ');
  body.resize(json::put_escaped_name(body.data(), name) - body.data());
  BOOST_TEST('"' + body + '"' == quoted);
}

BOOST_AUTO_TEST_CASE(base64_holds_nothing_but_its_digits_wherever_another_byte_stands) {
  const std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_digit = digits.find(static_cast<char>(byte)) != std::string_view::npos;
    for (const std::size_t count : {1, 4}) {
      for (std::size_t at = 0; at + count <= 8; ++at) {
        const auto text = std::string(8, 'Q').replace(at, count, count, static_cast<char>(byte));
        const bool is_padded = text == "QQQQQQQ=";
        BOOST_TEST_REQUIRE(from_base64(text).has_value() == (is_digit || is_padded), text);
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
