// Text on the wire: JSON's strings, UTF-8 and base64.

#include <boost/json/parse.hpp>
#include <boost/test/unit_test.hpp>
#include <random>

#include "client/wire/json.hpp"
#include "client/wire/json_string.hpp"
#include "client/wire/text.hpp"

namespace blaster::test {
namespace {

// Pieces of a string's body, sound and not.
const Names kBodyPieces{
    "a",     "0123456789", "\\\"",           "\\\\", "\\n",  "\\/",          "é",
    "€",     "\\u0041",    "\\ud83d\\ude00", "😀",    "\x7f", "\\",           "\\x",
    "\\u12", "\\ud83d",    "\\udc00",        "\n",   "\xc3", "\xed\xa0\x80", "\\u+123"};
constexpr std::size_t kSoundPieces = 12;

}  // namespace

BOOST_AUTO_TEST_SUITE(strings)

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

BOOST_AUTO_TEST_CASE(a_short_name_is_escaped_as_any_text_whatever_byte_it_holds) {
  for (std::size_t size = 1; size <= 9; ++size) {
    for (std::size_t at = 0; at < size; ++at) {
      for (int byte = 0; byte < 256; ++byte) {
        auto name = std::string(size, 'x');
        name[at] = static_cast<char>(byte);
        std::string body(json::escaped_bytes_at_most(size), ' ');
        body.resize(json::put_escaped_name(body.data(), name) - body.data());
        BOOST_TEST_REQUIRE(boost::json::parse('"' + body + '"').as_string() == as_utf8(name));
      }
    }
  }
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

BOOST_AUTO_TEST_CASE(only_well_formed_utf8_counts_as_text) {
  for (const auto* good : {"", "é", "€", "😀", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"}) {
    BOOST_TEST(is_utf8(good));
  }
  for (const auto* bad : {"\x80", "\xc0\x80", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                          "\xe2\x82", "\xf0\x9f\x98x"}) {
    BOOST_TEST(!is_utf8(bad));
  }
  std::string text;
  json::append_string(text, "a\xff\x01");
  BOOST_TEST(text == "\"a\xef\xbf\xbd\\u0001\"");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
