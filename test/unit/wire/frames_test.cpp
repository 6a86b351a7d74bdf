#include "client/wire/frames.hpp"

#include <boost/test/unit_test.hpp>

#include "client/wire/binary.hpp"
#include "test/unit/wire/reading.hpp"

namespace blaster::test {
namespace {

Request request_from(std::string_view text) {
  RequestReader reader;
  BOOST_TEST_REQUIRE(!reader.read_json(text));
  return reader.request();
}

std::string frame_of(const std::string& body, frames::Kind kind = frames::Kind::request) {
  std::string bytes;
  frames::append_head(bytes, kind, body.size());
  return bytes + body;
}

std::vector<std::string> read_all_frames(std::string_view bytes) {
  static RequestReader reader;
  std::vector<std::string> outcomes;
  while (!bytes.empty()) outcomes.push_back(outcome(reader, reader.read_frame(bytes)));
  return outcomes;
}

// A good request, once `spoil` has changed it, is refused; the next frame is still served.
void expect_spoiled(std::string_view good, const std::string& start, const auto& spoil) {
  auto request = request_from(good);
  request.id = "7";
  spoil(request);
  std::string bytes;
  frames::append(bytes, request);
  frames::append(bytes, request_from(good));
  const auto outcomes = read_all_frames(bytes);
  BOOST_TEST_REQUIRE(outcomes.size() == 2U);
  BOOST_TEST(outcomes[0].starts_with(start), outcomes[0]);
  BOOST_TEST(outcomes[1] == good);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(binary_frames)

BOOST_AUTO_TEST_CASE(every_op_reads_back_from_one_message) {
  std::string bytes;
  for (const auto& text : full_requests()) frames::append(bytes, request_from(text));
  BOOST_TEST(read_all_frames(bytes) == full_requests(), boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(the_manuals_example_is_what_is_sent) {
  std::string bytes;
  frames::append(bytes, request_from(R"({"op":"publish","id":7,"topic":"a","data":"hi"})"));
  BOOST_TEST(bytes == "\x01\x0c\x02\x05\x05\x01\x37\x09\x01\x61\x0b\x02\x68\x69");
}

BOOST_AUTO_TEST_CASE(a_frame_can_say_no_more_than_json) {
  constexpr std::string_view kPublish = R"({"op":"publish","topic":"t","data":"x"})";
  const std::string bad = "bad_request 7:";
  expect_spoiled(kPublish, bad, [](Request& r) { r.op = Op::read_log; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.options = TopicOptions{}; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.notice = "x"; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.queue = "q"; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.topic.clear(); });
  expect_spoiled(kPublish, bad, [](Request& r) { r.topic = "\xff"; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.headers = {{"a", "\xff"}}; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.headers = {{"a", "1"}, {"a", "2"}}; });
  expect_spoiled(kPublish, bad, [](Request& r) { r.ttl = std::int64_t{1} << 53; });
  expect_spoiled(kPublish, "too_large 7:", [](Request& r) { r.headers.resize(100'001); });
  for (const auto* id : {"x", "1,\"op\":2", "[]", "1\n", "01"}) {
    expect_spoiled(kPublish, "bad_request :", [&](Request& r) { r.id = id; });
  }
  constexpr std::string_view kQuery = R"({"op":"query","registry":"r","where":{"set":"A"}})";
  expect_spoiled(kQuery, bad, [](Request& r) { r.where = Where{.kind = Where::Kind::none}; });
  expect_spoiled(kQuery, bad, [](Request& r) { r.where = Where{.from = Scalar{}}; });
}

BOOST_AUTO_TEST_CASE(damaged_frames_are_refused) {
  const auto ping = binary::encode(request_from(R"({"op":"ping"})"));
  for (const auto& bytes :
       {frame_of(ping + ping), frame_of(ping, frames::Kind::event), frame_of(ping + "\x05"),
        frame_of(ping).substr(0, 3), frame_of("\x02\x81\x02"), std::string{"\x01"}}) {
    const auto outcomes = read_all_frames(bytes);
    BOOST_TEST_REQUIRE(outcomes.size() == 1U);
    BOOST_TEST(outcomes[0].starts_with("bad_request"), outcomes[0]);
  }
}

BOOST_AUTO_TEST_CASE(an_event_can_be_put_together_from_pieces) {
  const auto own = binary::encode(Event{.sub = "s"});
  const auto shared = binary::encode(Event{.topic = "t", .data = "x"});
  const auto bytes = frame_of(own + shared, frames::Kind::event);
  std::string_view rest = bytes;
  BOOST_TEST(as_json(std::get<Event>(*frames::read_incoming(rest))) ==
             R"({"op":"message","sub":"s","domain":"","topic":"t","data":"x","route":[]})");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
