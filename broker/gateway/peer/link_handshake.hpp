#pragma once

// What a link adds to the WebSocket handshake.

#include "broker/net/connection.hpp"
#include "broker/net/http_message.hpp"

namespace blaster {

constexpr auto kLinkPath = "/link";
// In a link's request, the node that the dialler wants; in every answer, the node that it found.
constexpr auto kNodeField = "Blaster-Node";
constexpr auto kCompressField = "Blaster-Compress";
constexpr auto kZlib = "zlib";

// The called node's side, before the login and after it.
Fault check_link_request(const HttpHead& request, const Config& config);
Fault check_link_login(const Connection& connection);

// What the dialler first asks of an HTTP proxy.
std::string tunnel_request(const Address& address, const HttpProxy& proxy);
Fault judge_tunnel(const HttpHead& response);

// The dialler's side.
class LinkOffer {
 public:
  LinkOffer(Loop& loop, std::string peer, Address address);

  std::string request(const BasicLogin& login) const;
  // Whether the link is compressed. `body` is that of a refusal.
  Result<bool> judge(const HttpHead& response, std::string_view body) const;

 private:
  std::string peer_;
  Address address_;
  std::string key_;
};

}  // namespace blaster
