#pragma once

// HTTP/1.1 messages as bytes, through Beast.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"
#include "config/limits.hpp"

namespace blaster {

constexpr std::size_t kMaxHttpHeadBytes = 32 * kKiB;

// A request's or a response's first line and fields.
struct HttpHead {
  std::string method;
  std::string target;
  unsigned status = 0;
  Headers fields;
  bool keep_alive = true;
  std::optional<std::uint64_t> content_length;
  bool before_1_1 = false;  // Of a request that was read.

  std::string_view path() const;  // The target without its query.
  std::optional<std::string_view> field(std::string_view name) const;
  // Whether a field's comma-separated list has the token.
  bool lists(std::string_view name, std::string_view token) const;
};

// Reads one message, in whatever pieces it comes.
class HttpParser {
 public:
  static std::unique_ptr<HttpParser> for_request();
  static std::unique_ptr<HttpParser> for_response();
  virtual ~HttpParser() = default;

  // Takes bytes off the front, stopping at the end of the head and at that of the body.
  virtual Fault read(std::string_view& bytes) = 0;
  virtual bool has_head() const = 0;
  virtual bool complete() const = 0;

  HttpHead head;
  std::string body;
};

// Why a request's length or host could be understood in two ways (RFC 9112, 3.2 and 6), if it
// could.
Fault check_unambiguous(const HttpHead& request);

// A request if it has a method, else a response.
std::string serialize(const HttpHead& head);

struct BasicLogin {
  std::string user;
  std::string password;
};
std::string to_authorization(const BasicLogin& login);
std::optional<BasicLogin> from_authorization(std::string_view value);
std::optional<std::string_view> bearer_token(std::string_view authorization);

// The WebSocket handshake.
constexpr auto kWebSocketVersion = "13";
constexpr auto kKeyField = "Sec-WebSocket-Key";
constexpr auto kAcceptField = "Sec-WebSocket-Accept";
constexpr auto kProtocolField = "Sec-WebSocket-Protocol";
constexpr std::size_t kWebSocketKeyBytes = 16;
constexpr unsigned kSwitchingProtocols = 101;
inline Headers upgrade_fields() { return {{"Upgrade", "websocket"}, {"Connection", "Upgrade"}}; }
// The Sec-WebSocket-Accept that answers a Sec-WebSocket-Key.
std::string websocket_accept(std::string_view key);

}  // namespace blaster
