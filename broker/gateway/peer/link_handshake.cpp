#include "broker/gateway/peer/link_handshake.hpp"

#include <fmt/core.h>

#include <array>

#include "broker/net/network.hpp"
#include "client/wire/frames.hpp"
#include "client/wire/text.hpp"
#include "config/text.hpp"

namespace blaster {

Fault check_link_request(const HttpHead& request, const Config& config) {
  if (request.field("Origin") || !request.lists(kProtocolField, frames::kSubprotocol) ||
      !request.field("Authorization")) {
    return Error{Code::bad_request, "/link is for other nodes; clients connect to /ws"};
  }
  // Accepting would displace a link that the dialler rightly has with this node.
  if (request.field(kNodeField) != config.node_id) {
    return Error{Code::conflict, fmt::format("this is node {}", config.node_id)};
  }
  return {};
}

Fault check_link_login(const Connection& connection) {
  const auto& broker = connection.network().broker();
  const auto& user = connection.user();
  if (std::ranges::any_of(user, [](char c) { return c == '/' || text::is_control(c); })) {
    return Error{Code::bad_request, "a node's id has no '/' and no control characters"};
  }
  if (user == broker.config().node_id) {
    return Error{Code::conflict, fmt::format("both nodes are called {}; give each its own "
                                             "cluster.node.id",
                                             user)};
  }
  if (broker.policy().is_node(connection.login())) return {};
  return Error{Code::forbidden, fmt::format("{} may not link as a node; add it to security/nodes "
                                            "at {}",
                                            user, broker.config().node_id)};
}

LinkOffer::LinkOffer(Loop& loop, std::string peer, Address address)
    : peer_{std::move(peer)}, address_{std::move(address)} {
  const std::array nonce{loop.random(), loop.random()};
  append_base64(key_, {reinterpret_cast<const char*>(nonce.data()), kWebSocketKeyBytes});
}

std::string LinkOffer::request(const BasicLogin& login) const {
  HttpHead head{.method = "GET", .target = address_.path + kLinkPath, .fields = upgrade_fields()};
  head.fields.insert(head.fields.end(), {{"Host", authority_of(address_.host, address_.port)},
                                         {"Sec-WebSocket-Version", kWebSocketVersion},
                                         {kKeyField, key_},
                                         {kProtocolField, std::string{frames::kSubprotocol}},
                                         {kNodeField, peer_},
                                         {"Authorization", to_authorization(login)}});
  if (address_.compress) head.fields.push_back({kCompressField, kZlib});
  return serialize(head);
}

std::string tunnel_request(const Address& address, const HttpProxy& proxy) {
  const auto target = authority_of(address.host, address.port);
  HttpHead head{.method = "CONNECT", .target = target, .fields = {{"Host", target}}};
  if (!proxy.user.empty()) {
    head.fields.push_back({"Proxy-Authorization", to_authorization({proxy.user, proxy.password})});
  }
  return serialize(head);
}

Fault judge_tunnel(const HttpHead& response) {
  constexpr unsigned kProxyLoginRequired = 407;
  if (response.status / 100 == 2) return {};
  return Error{
      Code::unavailable,
      fmt::format("the proxy answered HTTP {}; {}", response.status,
                  response.status == kProxyLoginRequired
                      ? "write it as http://USER:PASSWORD@HOST:PORT, with a login that it knows"
                      : "check that it allows CONNECT to this host and port, and can reach them")};
}

Result<bool> LinkOffer::judge(const HttpHead& response, std::string_view body) const {
  const auto found = response.field(kNodeField);
  if (found && *found != peer_) {
    return Error{Code::conflict, fmt::format("the node at this address is {}, not {}; correct the "
                                             "address or the id",
                                             *found, peer_)};
  }
  if (found && response.status == kSwitchingProtocols &&
      response.field(kAcceptField) == websocket_accept(key_)) {
    return response.lists(kCompressField, kZlib);
  }
  if (const auto incoming = json::read_incoming(body)) {
    if (const auto* reply = std::get_if<Reply>(&*incoming); reply != nullptr && reply->error) {
      return Error{reply->error->code, "it refused the link: " + reply->error->message};
    }
  }
  return Error{Code::bad_request, fmt::format("it answered HTTP {} and is no Blaster node; correct "
                                              "the address",
                                              response.status)};
}

}  // namespace blaster
