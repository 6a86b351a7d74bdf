#include <boost/test/unit_test.hpp>

#include "client/wire/op_fields.hpp"
#include "test/unit/wire/reading.hpp"

namespace blaster::test {
namespace {

constexpr std::string_view kLastPing = R"({"op":"ping","id":99})";

std::string read_one(const std::string& text) {
  const auto outcomes = read_all_json(text);
  BOOST_TEST_REQUIRE(outcomes.size() == 1U, text);
  return outcomes[0];
}

// The request is refused in these words, and the one on the next line is still served.
void expect_refusal(const std::string& text, const std::string& start, const std::string& cause) {
  const auto outcomes = read_all_json(text + "\n" + std::string{kLastPing});
  BOOST_TEST_CONTEXT(text.substr(0, 200)) {
    BOOST_TEST_REQUIRE(outcomes.size() == 2U);
    BOOST_TEST(outcomes[0].starts_with(start + ": "), outcomes[0]);
    BOOST_TEST(outcomes[0].find(cause) != std::string::npos, outcomes[0]);
    BOOST_TEST(outcomes[1] == kLastPing);
  }
}

// The id comes last, after whatever is wrong.
void expect_bad(const std::string& members, const std::string& cause) {
  expect_refusal("{" + members + R"(,"id":7})", "bad_request 7", cause);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(json_requests)

BOOST_AUTO_TEST_CASE(every_op_reads_back_as_it_was_written) {
  BOOST_TEST(full_requests().size() == public_ops().size());
  for (const auto& text : full_requests()) BOOST_TEST(read_one(text) == text);
}

BOOST_AUTO_TEST_CASE(the_requests_that_are_read_back_have_every_field) {
  const auto all = words(full_requests());
  for (const auto& op : public_ops()) {
    for (const auto name : fields_of(op.op)) {
      BOOST_TEST(all.find('"' + std::string{name} + "\":") != std::string::npos, name);
    }
  }
}

BOOST_AUTO_TEST_CASE(what_a_node_sets_in_a_request_is_gone_from_the_next) {
  RequestReader reader;
  std::string_view text = R"({"op":"pull","queue":"q"}{"op":"ping"})";
  BOOST_TEST(!reader.read_json(text));
  auto& request = reader.request();
  request.domain = "D";
  request.session = "s";
  request.seq = 7;
  request.name = "worker";
  request.takes_escaped = true;
  BOOST_TEST(outcome(reader, reader.read_json(text)) == R"({"op":"ping"})");
  BOOST_TEST(!request.takes_escaped);
}

BOOST_AUTO_TEST_CASE(a_message_may_hold_several_objects_with_op_anywhere) {
  const std::vector<std::string> expected{R"({"op":"publish","topic":"t","data":"1"})",
                                          R"({"op":"ping"})", R"({"op":"erase","topic":"u"})"};
  BOOST_TEST(read_all_json(" {\"data\":\"1\", \"topic\":\"t\",\n\"op\":\"publish\"}\r\n\t"
                           R"({"op":"ping"}{"topic":"u","op":"erase"}  )") == expected,
             boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(other_spellings_of_the_same_json_read_alike) {
  BOOST_TEST(read_one(R"({"\u006fp":"pull","queue":"\ud83d\ude00\/","wait":1e3,"max":2.0})") ==
             R"({"op":"pull","queue":"😀/","max":2,"wait":1000})");
  BOOST_TEST(read_one(R"({"op":"query","registry":"r","where":"A","count":false})") ==
             R"({"op":"query","registry":"r","where":{"set":"A"}})");
  BOOST_TEST(read_one(R"({"op":"publish","topic":"t","data64":"aGk"})") ==
             R"({"op":"publish","topic":"t","data":"hi"})");
}

BOOST_AUTO_TEST_CASE(a_long_payload_with_escapes_arrives_whole) {
  const auto text = R"({"op":"publish","topic":"t","data":")" + times(50'000, R"(é\n\"x)") + "\"}";
  BOOST_TEST((read_one(text) == text));
}

BOOST_AUTO_TEST_CASE(progress_is_a_flag_for_subscribe_and_a_value_for_extend) {
  BOOST_TEST(read_one(R"({"progress":"half","receipt":"r","op":"extend"})") ==
             R"({"op":"extend","receipt":"r","progress":"half"})");
  expect_bad(R"("op":"extend","receipt":"r","progress":false)", "a number or a string");
  expect_bad(R"("op":"subscribe","sub":"s","progress":1)", "true or false");
  expect_bad(R"("op":"extend","receipt":"r","progress":1,"progress":2)", "given twice");
}

BOOST_AUTO_TEST_CASE(unknown_names_get_a_suggestion) {
  expect_bad(R"("op":"publsh")", R"(did you mean "publish"?)");
  expect_bad(R"("op":"publish","topik":"t")", R"(did you mean "topic"?)");
  expect_bad(R"("maxattempts":1,"op":"enqueue")", R"(did you mean "maxAttempts"?)");
  expect_bad(R"("queue":"q","op":"erase")", "choose from topic, domain");
}

BOOST_AUTO_TEST_CASE(what_is_for_nodes_is_not_offered) {
  expect_bad(R"("op":"read_log")", "there is no op");
  expect_bad(R"("op":"ping","notice":"x")", "no field");
  expect_bad(R"("op":"publish","topic":"t","data":"","options":{})", "no field");
  expect_bad(R"("op":"erase","topic":"t","dedupe":"k")", "no field");
}

BOOST_AUTO_TEST_CASE(a_missing_field_is_named) {
  expect_bad(R"("topic":"t")", R"("op")");
  expect_bad(R"("op":"publish","data":"x")", R"(needs the field "topic")");
  expect_bad(R"("op":"publish","topic":"t")", R"("data" or "data64")");
  expect_bad(R"("op":"pull")", R"("queue" or "queues")");
}

BOOST_AUTO_TEST_CASE(a_value_of_the_wrong_type_is_refused) {
  expect_bad(R"("op":5)", R"("op" must be a string)");
  expect_bad(R"("op":"get","domain":null)", R"("domain" must be a string)");
  expect_bad(R"("op":"publish","data":{"id":3})", R"("data" must be a string)");
  expect_bad(R"("op":"get","limit":"5")", "a whole number");
  expect_bad(R"("op":"get","limit":1.5)", "a whole number");
  expect_bad(R"("op":"ack","seq":-1)", "0 or more");
  expect_bad(R"("op":"hello","batch":1)", "true or false");
  expect_bad(R"("op":"done","receipts":[["a"]])", "a list of strings");
  expect_bad(R"("op":"publish","headers":{"a":1})", "an object of strings");
  expect_bad(R"("op":"subscribe","after":[{"log":"l"}])", R"("after" must be)");
  expect_bad(R"("op":"buckets","queue":"q","count":true)", "a whole number");
  expect_bad(R"("op":"query","registry":"r","where":"A","count":1)", "true or false");
  for (const std::string where : {"{}", "[]", R"({"from":1})", R"({"set":"A","not":"B"})",
                                  R"({"and":["A"],"or":["B"]})", R"({"not":["A"]})"}) {
    expect_bad(R"("op":"query","where":)" + where, R"("where" must be)");
  }
  expect_refusal(R"({"op":"ping","id":[1]})", "bad_request ", R"("id" must be)");
}

BOOST_AUTO_TEST_CASE(an_ambiguous_request_is_refused) {
  expect_bad(R"("op":"get","topic":"a","topic":"b")", "given twice");
  expect_bad(R"("op":"publish","data":"a","data64":"YQ==")", "payload is given twice");
  expect_bad(R"("op":"publish","topic":"t","data":"","headers":{"a":"1","a":"2"})", "given twice");
  expect_refusal(R"({"id":1,"id":2,"op":"ping"})", "bad_request 1", "given twice");
  for (const std::string bad : {"!!!!", "Y", "YQ=", "Y=Q=", "====", "YQ==YQ==", "YQ\\n=="}) {
    expect_bad(R"("op":"publish","data64":")" + bad + '"', "not base64");
  }
}

BOOST_AUTO_TEST_CASE(input_past_a_limit_is_refused) {
  for (const std::string big : {"9007199254740992", "-9007199254740992", "1e400", "1e30"}) {
    expect_bad(R"("op":"get","limit":)" + big, "2^53");
  }
  expect_bad(
      R"("op":"query","where":)" + times(100'000, R"({"not":)") + R"("A")" + times(100'000, "}"),
      "nested too deeply");
  expect_refusal(R"({"op":"done","receipts":[)" + times(100'000, R"("",)") + R"(""],"id":7})",
                 "too_large 7", "split it");
  expect_refusal(R"({"op":"ping","id":")" + times(2000, "x") + "\"}", "bad_request ", "1024");
}

BOOST_AUTO_TEST_CASE(broken_json_costs_only_its_own_request) {
  expect_refusal("hello there", "bad_request ", "a JSON object");
  expect_refusal(R"([{"op":"ping","id":1}])", "bad_request ", "a JSON object");
  expect_refusal(R"({"op":"ping","id":"a",})", "bad_request \"a\"", "not valid JSON");
  expect_refusal(R"({"op":"ping","id":7)", "bad_request 7", "not valid JSON");
  expect_refusal(R"({"id":7,"op":"pin)", "bad_request 7", "not valid JSON");
  expect_bad(R"("op":"get","topic":"\ud800")", "not valid JSON");
  expect_bad("\"op\":\"get\",\"topic\":\"\xff\"", "not valid JSON");
}

BOOST_AUTO_TEST_CASE(no_part_of_a_request_is_taken_for_a_request) {
  for (const auto& text : full_requests()) {
    for (std::size_t size = 1; size < text.size(); ++size) {
      BOOST_TEST(read_one(text.substr(0, size)).starts_with("bad_request"));
    }
  }
}

// Compact, flat objects take a short cut past the parser, which a blank rules out.
BOOST_AUTO_TEST_CASE(a_compact_request_reads_like_one_with_blanks) {
  const auto verdicts = [](const std::string& text) {
    auto outcomes = read_all_json(text);
    for (auto& one : outcomes) one = one.substr(0, one.find("not valid JSON"));
    return outcomes;
  };
  const std::string sound =
      R"("op":"publish","id":10,"topic":"a","ttl":4294967295,"data":"sixteen bytes and more"})";
  for (std::size_t at = 0; at < sound.size(); ++at) {
    for (const char byte : std::string_view{"\"\\{}[,:09-.e x\t\x7f\xc3"}) {
      for (const std::size_t replaced : {0, 1}) {
        const auto text = std::string{sound}.replace(at, replaced, 1, byte);
        BOOST_TEST_REQUIRE(verdicts("{" + text) == verdicts("{ " + text), text);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(an_http_body_takes_its_op_from_the_path) {
  RequestReader reader;
  const auto read = [&](Op op, std::string_view body) {
    return outcome(reader, reader.read_body(op, body));
  };
  BOOST_TEST(read(Op::status, "") == R"({"op":"status"})");
  BOOST_TEST(read(Op::erase, "\xef\xbb\xbf{\"topic\":\"t\"}\r\n") ==
             R"({"op":"erase","topic":"t"})");
  BOOST_TEST(read(Op::get, R"({"op":"erase","topic":"t"})").starts_with("bad_request"));
  BOOST_TEST(read(Op::get, "{} {}").starts_with("bad_request"));
  BOOST_TEST(read(Op::erase, "").starts_with("bad_request"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
