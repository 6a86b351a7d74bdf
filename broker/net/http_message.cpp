#include "broker/net/http_message.hpp"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <array>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/rfc7230.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>

#include "client/wire/text.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

namespace http = boost::beast::http;
using BeastError = boost::beast::error_code;
using BeastView = boost::beast::string_view;

// A target may be a whole URL, whose authority then counts in place of Host (RFC 9112, 3.2.2).
void to_origin_form(HttpHead& head) {
  const auto scheme = text::lower(head.target.substr(0, head.target.find("://")));
  if (scheme.size() == head.target.size() || (scheme != "http" && scheme != "https")) return;
  const auto start = scheme.size() + 3;
  const auto authority = head.target.substr(start, head.target.find_first_of("/?", start) - start);
  head.target.erase(0, start + authority.size());
  if (!head.target.starts_with('/')) head.target.insert(0, "/");
  if (head.before_1_1 && !head.field("Host")) head.fields.push_back({"Host", ""});
  for (auto& field : head.fields) {
    if (text::same_letters(field.name, "Host")) field.value = authority;
  }
}

template <bool kRequest>
class BeastParser final : public HttpParser, private http::basic_parser<kRequest> {
 public:
  BeastParser() {
    this->header_limit(kMaxHttpHeadBytes);
    this->body_limit(std::numeric_limits<std::uint64_t>::max());  // The caller watches the size.
  }

  bool has_head() const override { return this->is_header_done(); }
  bool complete() const override { return this->is_done(); }

  Fault read(std::string_view& bytes) override {
    const bool had_head = has_head();
    while (!bytes.empty() && !complete() && has_head() == had_head) {
      if (auto fault = read_some(bytes)) return fault;
    }
    return {};
  }

 private:
  // Beast wants a head, or a chunk's first line, in one piece, so an unfinished one is kept.
  Fault read_some(std::string_view& bytes) {
    const auto kept = unfinished_.size();
    const auto input = kept == 0 ? bytes : std::string_view{unfinished_.append(bytes)};
    BeastError error;
    const auto used = this->put(boost::asio::buffer(input), error);
    if (error == http::error::need_more) {
      unfinished_ = std::string{input.substr(used)};
      bytes = {};
      if (unfinished_.size() <= kMaxHttpHeadBytes) return {};
      error = http::error::header_limit;
    }
    if (error == http::error::header_limit) {
      return Error{Code::too_large, fmt::format("an HTTP head may have {} bytes; send fewer or "
                                                "shorter header fields",
                                                kMaxHttpHeadBytes)};
    }
    if (error) return Error{Code::bad_request, "this is not HTTP/1.1: " + error.message()};
    bytes.remove_prefix(used - std::min(used, kept));
    unfinished_ = unfinished_.substr(std::min(used, kept), kept - std::min(used, kept));
    return {};
  }

  void on_request_impl(http::verb, BeastView method, BeastView target, int version,
                       BeastError&) override {
    head.before_1_1 = version < 11;
    head.method = method;
    head.target = target;
  }
  void on_response_impl(int status, BeastView, int, BeastError&) override {
    head.status = static_cast<unsigned>(status);
  }
  void on_field_impl(http::field, BeastView name, BeastView value, BeastError&) override {
    head.fields.push_back({name, value});
  }
  void on_header_impl(BeastError&) override {
    if (kRequest) to_origin_form(head);
    head.keep_alive = this->keep_alive();
    if (const auto length = this->content_length()) head.content_length = *length;
  }
  std::size_t on_body_impl(BeastView bytes, BeastError&) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, BeastView bytes, BeastError& error) override {
    return on_body_impl(bytes, error);
  }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, BeastError&) override {}
  void on_chunk_header_impl(std::uint64_t, BeastView, BeastError&) override {}
  void on_finish_impl(BeastError&) override {}

  std::string unfinished_;
};

}  // namespace

std::string_view HttpHead::path() const {
  return std::string_view{target}.substr(0, target.find('?'));
}

std::optional<std::string_view> HttpHead::field(std::string_view name) const {
  for (const auto& field : fields) {
    if (text::same_letters(field.name, name)) return field.value;
  }
  return std::nullopt;
}

bool HttpHead::lists(std::string_view name, std::string_view token) const {
  return std::any_of(fields.begin(), fields.end(), [&](const Header& field) {
    return text::same_letters(field.name, name) && http::token_list{field.value}.exists(token);
  });
}

std::unique_ptr<HttpParser> HttpParser::for_request() {
  return std::make_unique<BeastParser<true>>();
}

std::unique_ptr<HttpParser> HttpParser::for_response() {
  return std::make_unique<BeastParser<false>>();
}

Fault check_unambiguous(const HttpHead& request) {
  const auto count = [&](std::string_view name) {
    return std::ranges::count_if(
        request.fields, [&](const Header& field) { return text::same_letters(field.name, name); });
  };
  if (const auto hosts = count("Host"); hosts > 1 || (hosts == 0 && !request.before_1_1)) {
    return Error{Code::bad_request, "a request needs exactly one Host field"};
  }
  const auto coding = request.field("Transfer-Encoding");
  if (coding && (!text::same_letters(*coding, "chunked") || count("Transfer-Encoding") > 1 ||
                 count("Content-Length") > 0 || request.before_1_1)) {
    return Error{Code::bad_request,
                 "this Transfer-Encoding is not understood; send either a Content-Length or, in "
                 "HTTP/1.1, Transfer-Encoding: chunked alone"};
  }
  return {};
}

std::string serialize(const HttpHead& head) {
  const std::string_view reason = http::obsolete_reason(http::int_to_status(head.status));
  auto text = head.method.empty() ? fmt::format("HTTP/1.1 {} {}\r\n", head.status, reason)
                                  : fmt::format("{} {} HTTP/1.1\r\n", head.method, head.target);
  for (const auto& [name, value] : head.fields)
    text.append(name).append(": ").append(value) += "\r\n";
  if (head.content_length) text += fmt::format("Content-Length: {}\r\n", *head.content_length);
  return text += head.keep_alive ? "\r\n" : "Connection: close\r\n\r\n";
}

std::string to_authorization(const BasicLogin& login) {
  std::string value = "Basic ";
  append_base64(value, login.user + ':' + login.password);
  return value;
}

std::optional<BasicLogin> from_authorization(std::string_view value) {
  constexpr std::string_view kScheme = "Basic ";
  if (!text::same_letters(value.substr(0, kScheme.size()), kScheme)) return std::nullopt;
  const auto pair = from_base64(text::trim(value.substr(kScheme.size())));
  const auto colon = pair ? pair->find(':') : std::string::npos;
  if (colon == std::string::npos) return std::nullopt;
  return BasicLogin{pair->substr(0, colon), pair->substr(colon + 1)};
}

std::optional<std::string_view> bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!text::same_letters(authorization.substr(0, kScheme.size()), kScheme)) return std::nullopt;
  return text::trim(authorization.substr(kScheme.size()));
}

std::string websocket_accept(std::string_view key) {
  const auto salted = std::string{key} + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(salted.data()), salted.size(), digest.data());
  std::string accept;
  append_base64(accept, {reinterpret_cast<const char*>(digest.data()), digest.size()});
  return accept;
}

}  // namespace blaster
