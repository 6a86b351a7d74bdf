#include <boost/test/unit_test.hpp>

#include "client/wire/frames.hpp"
#include "test/unit/wire/reading.hpp"

namespace blaster::test {
namespace {

std::string incoming_as_json(const Result<Incoming>& incoming) {
  if (!incoming) return incoming.error().message;
  return std::visit([](const auto& record) { return as_json(record); }, *incoming);
}

std::string through_a_frame(const Incoming& incoming) {
  std::string bytes;
  std::visit([&](const auto& record) { frames::append(bytes, record); }, incoming);
  std::string_view rest = bytes;
  return incoming_as_json(frames::read_incoming(rest));
}

std::string payload_json(std::string_view bytes) {
  std::string text;
  json::append_payload(text, bytes);
  return text;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(replies_and_events)

BOOST_AUTO_TEST_CASE(what_a_node_sends_reads_back_in_both_forms) {
  for (
      const std::string_view text : {
          R"({"op":"ok","id":7})",
          R"({"op":"error","id":"a","code":"stale_lease","message":"late"})",
          R"({"op":"ok","id":1,"state":"committed","route":["a","b"],"log":"l","seq":4})",
          R"({"op":"ok","erased":0,"jobs":[],"retryIn":0,"elected":false})",
          R"({"op":"ok","jobs":[{"job":"j","queue":"q","priority":0,"data64":"/w==","attempt":1}]})",
          R"({"op":"ok","messages":[{"op":"message","domain":"","topic":"t","data":"","route":[]}]})",
          R"({"op":"message","sub":"s","domain":"D","topic":"t","data":"x","headers":{"a":"b"},)"
          R"("log":"l","seq":1,"time":2,"sender":"joe","route":["a"],"initial":true})",
          R"({"op":"correct","sub":"s","domain":"","topic":"t","route":[],"erased":true})",
          R"({"op":"erased","sub":"s","domain":"","topic":"t"})",
          R"({"op":"gap","sub":"s","domain":""})",
          R"({"op":"progress","sub":"s","domain":"","log":"l","seq":0})",
          R"({"op":"ready","domain":"","queue":"q"})",
          R"({"op":"error","sub":"s","code":"forbidden","message":"no"})",
      }) {
    auto rest = text;
    const auto incoming = json::read_incoming(rest);
    BOOST_TEST_REQUIRE(incoming_as_json(incoming) == text);
    BOOST_TEST(through_a_frame(*incoming) == text);
    BOOST_TEST(rest.empty());
  }
}

BOOST_AUTO_TEST_CASE(a_long_reply_is_whole_wherever_its_members_fall) {
  for (std::size_t shift = 1; shift <= 64; ++shift) {
    auto text = R"({"op":"ok","id":")" + std::string(shift, 'i') + R"(","jobs":[)";
    for (int job = 0; job < 100; ++job)
      text += R"({"job":"j","queue":"q","priority":0,"data":"","attempt":0},)";
    text.back() = ']';
    text += '}';
    std::string_view rest = text;
    const auto again = incoming_as_json(json::read_incoming(rest));
    BOOST_TEST_REQUIRE(again == text);
  }
}

BOOST_AUTO_TEST_CASE(a_client_reads_batches_and_skips_new_members) {
  std::string_view text = "{\"id\":1,\"new\":[{}],\"op\":\"ok\"}\n{\"op\":\"gap\"}\n{\"op\":4}";
  BOOST_TEST(incoming_as_json(json::read_incoming(text)) == R"({"op":"ok","id":1})");
  BOOST_TEST(incoming_as_json(json::read_incoming(text)) == R"({"op":"gap","domain":""})");
  BOOST_TEST(!json::read_incoming(text));
  BOOST_TEST(text.empty());
}

BOOST_AUTO_TEST_CASE(members_for_nodes_reach_no_client) {
  Event event;
  event.persistent = true;
  event.options = TopicOptions{.opaque = "secret"};
  Reply reply;
  reply.body = "secret";
  reply.messages = {event};
  std::string bytes;
  frames::append(bytes, reply);
  BOOST_TEST(bytes.find("secret") == std::string::npos);
  BOOST_TEST(
      as_json(reply) ==
      R"({"op":"ok","messages":[{"op":"message","domain":"","topic":"","data":"","route":[]}]})");
}

BOOST_AUTO_TEST_CASE(any_byte_at_any_place_in_a_payload_survives) {
  for (int byte = 0; byte < 256; ++byte) {
    for (std::size_t at = 0; at < 18; ++at) {
      std::string bytes(18, 'x');
      bytes[at] = static_cast<char>(byte);
      const auto member = payload_json(bytes);
      BOOST_TEST_REQUIRE(member.starts_with(byte < 0x80 ? R"("data":)" : R"("data64":)"));
      const auto text = R"({"op":"message",)" + member + "}";
      std::string_view rest = text;
      BOOST_TEST_REQUIRE(std::get<Event>(*json::read_incoming(rest)).data == bytes);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
