#include <boost/test/unit_test.hpp>
#include <random>

#include "broker/gateway/xmlblaster/compression.hpp"
#include "broker/gateway/xmlblaster/frame.hpp"
#include "config/limits.hpp"

namespace blaster::xmlblaster {
namespace {

using namespace std::string_literals;

std::string publish_frame(std::string_view id, std::string_view content) {
  std::string body;
  append_unit(body, {"<qos/>", "<key/>", content});
  std::string bytes;
  append_frame(bytes, {Frame::Type::invocation, id, "publish", "secret", body});
  return bytes;
}

// Each frame as "id=content", with `bytes` arriving in pieces of `step`.
std::vector<std::string> read_in_pieces(std::string_view bytes, std::size_t step,
                                        std::size_t limit = kMiB) {
  Compression compression;
  FrameReader reader;
  std::vector<std::string> frames;
  for (std::size_t start = 0; start < bytes.size(); start += step) {
    compression.feed(bytes.substr(start, step));
    for (auto plain = compression.take(); !plain.empty(); plain = compression.take()) {
      reader.feed(plain);
      BOOST_TEST_REQUIRE(reader.buffered() <= limit + 68 * kKiB);
      for (; auto frame = reader.peek(limit); reader.pop()) {
        frames.push_back(
            std::string{frame->id} + '=' +
            std::string{frame->oversized ? "oversized" : take_unit(frame->body).content});
      }
    }
  }
  return frames;
}

// As a node would pack them for a client whose first byte was `first`.
std::string packed(char first, const std::vector<std::string>& frames) {
  Compression compression;
  compression.feed({&first, 1});
  std::string bytes;
  for (const auto& frame : frames) bytes += compression.pack(frame);
  return bytes;
}

constexpr std::string_view kFirstBytes = " \x78\x01";  // Plain, zlib:stream and zlib.

}  // namespace

BOOST_AUTO_TEST_CASE(a_frame_is_written_as_xmlblaster_writes_it) {
  BOOST_TEST(publish_frame("7", "hi") ==
             "        52\0\0I\0\0"
             "17\0publish\0secret\0\0<qos/>\0<key/>\0"
             "2\0hi"s);
}

BOOST_AUTO_TEST_CASE(frames_read_the_same_however_they_are_packed_and_cut) {
  std::mt19937 random{1};
  std::string noise(30'000, '\0');
  for (auto& byte : noise) byte = static_cast<char>(random());
  const std::string zeros(100'000, '\0');
  const std::vector<std::string> frames = {publish_frame("1", ""), publish_frame("2", noise),
                                           publish_frame("3", zeros)};
  const std::vector<std::string> expected = {"1=", "2=" + noise, "3=" + zeros};
  for (const char first : kFirstBytes) {
    for (const std::size_t step : {1, 7, 4096, 1'000'000}) {
      BOOST_TEST((read_in_pieces(packed(first, frames), step) == expected));
    }
  }
}

BOOST_AUTO_TEST_CASE(an_oversized_frame_is_named_and_skipped_without_being_held) {
  const auto fits = publish_frame("1", std::string(5000, 'a'));
  const std::vector<std::string> frames = {fits, publish_frame("2", std::string(5001, 'b')),
                                           publish_frame("3", std::string(4 * kMiB, 'c')),
                                           publish_frame("4", "x")};
  const std::vector<std::string> expected = {"1=" + std::string(5000, 'a'), "2=oversized",
                                             "3=oversized", "4=x"};
  for (const char first : kFirstBytes) {
    BOOST_TEST((read_in_pieces(packed(first, frames), 3000, fits.size()) == expected));
  }
}

BOOST_AUTO_TEST_CASE(the_last_unit_may_stop_early) {
  for (const auto& text : {"<qos/>"s, "<qos/>\0"s, "<qos/>\0\0"s,
                           "<qos/>\0\0"
                           "0"s}) {
    std::string_view body = text;
    const auto unit = take_unit(body);
    BOOST_TEST(unit.qos == "<qos/>");
    BOOST_TEST((unit.key.empty() && unit.content.empty() && body.empty()));
  }
}

BOOST_AUTO_TEST_CASE(a_bare_length_is_a_ping) {
  FrameReader reader;
  reader.feed("        10");
  BOOST_TEST(reader.peek(kMiB).value().method == "ping");
}

BOOST_AUTO_TEST_CASE(bytes_that_are_not_the_protocol_break_the_stream) {
  const auto spoiled = [](std::size_t place, char byte) {
    auto bytes = publish_frame("7", "hi");
    bytes[place] = byte;
    return bytes;
  };
  for (const auto& bytes :
       {"         9"s, "        -1"s, spoiled(11, 'Z'), spoiled(12, '?'), spoiled(15, '2'),
        spoiled(48, '3'), publish_frame(std::string(5000, 'i'), ""), "\x78\x9c\xff\xff"s,
        "\0\0\1\0\0"s, "\1\0\0\0\5\0\0\0\2no"s}) {
    BOOST_CHECK_THROW(read_in_pieces(bytes, 100), BrokenStream);
  }
}

}  // namespace blaster::xmlblaster
