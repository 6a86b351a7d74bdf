#include "broker/net/http_message.hpp"

#include <boost/test/unit_test.hpp>

namespace blaster {
namespace {

struct Reading {
  std::unique_ptr<HttpParser> parser = HttpParser::for_request();
  std::string left_over;
  Fault fault;
};

Reading read_in_pieces(std::string_view text, std::size_t piece_size) {
  Reading reading;
  while (!text.empty() && !reading.parser->complete() && !reading.fault) {
    auto piece = text.substr(0, piece_size);
    const auto offered = piece.size();
    reading.fault = reading.parser->read(piece);
    text.remove_prefix(offered - piece.size());
  }
  reading.left_over = text;
  return reading;
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_request_reads_the_same_however_it_is_cut) {
  const std::string head = "POST /v1/ping?x=1 HTTP/1.1\r\nhost: localhost\r\nX-List: a, B\r\n";
  for (const auto* rest : {"Content-Length: 11\r\n\r\nhello world",
                           "Transfer-Encoding: chunked\r\n\r\n"
                           "5\r\nhello\r\n6;note=x\r\n world\r\n0\r\n\r\n"}) {
    const auto text = head + rest + "GET /next";
    for (std::size_t piece = 1; piece <= text.size(); ++piece) {
      BOOST_TEST_CONTEXT("in pieces of " << piece) {
        const auto reading = read_in_pieces(text, piece);
        BOOST_TEST_REQUIRE(reading.parser->complete());
        BOOST_TEST(reading.parser->head.path() == "/v1/ping");
        BOOST_TEST(reading.parser->head.field("Host").value_or("") == "localhost");
        BOOST_TEST(reading.parser->head.lists("x-list", "b"));
        BOOST_TEST(reading.parser->body == "hello world");
        BOOST_TEST(reading.left_over == "GET /next");
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(an_endless_head_or_chunk_line_is_refused) {
  const std::string endless(2 * kMaxHttpHeadBytes, 'x');
  for (const auto* start : {"GET /", "GET / HTTP/1.1\r\nX: ",
                            "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;"}) {
    const auto fault = read_in_pieces(start + endless, 1000).fault;
    BOOST_TEST((fault && fault->code == Code::too_large));
  }
}

BOOST_AUTO_TEST_CASE(a_password_may_hold_colons) {
  const auto login = from_authorization(to_authorization({"joe", "a:b:é"})).value_or(BasicLogin{});
  BOOST_TEST(login.user == "joe");
  BOOST_TEST(login.password == "a:b:é");
  BOOST_TEST(!from_authorization("Bearer am9lOng="));
}

}  // namespace blaster
