#pragma once

// Both sides of the WebSocket handshake, for clients and for links.

#include "broker/gateway/services.hpp"
#include "broker/net/connection.hpp"
#include "broker/net/http_message.hpp"

namespace blaster {

constexpr auto kWebSocketVersion = "13";
constexpr auto kLinkPath = "/link";
// In a link's request, the node that the dialler wants; in every answer, the node that it found.
constexpr auto kNodeField = "Blaster-Node";

// What can be refused before the login.
Fault check_upgrade(const HttpHead& request, const Config& config);

// Answers a checked request and replaces the connection's protocol, or does nothing and says why.
Fault accept_upgrade(const HttpHead& request, bool logged_in, Connection& connection,
                     Services& services);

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
