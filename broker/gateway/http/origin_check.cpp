#include "broker/gateway/http/origin_check.hpp"

#include <fmt/core.h>

#include "broker/net/network.hpp"
#include "config/machine.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

std::string host_in(std::string_view authority) {
  if (authority.starts_with('[')) return std::string{authority.substr(1, authority.find(']') - 1)};
  return text::lower(authority.substr(0, authority.find(':')));
}

// As a browser sends it: with no slash at the end, and no port that goes without saying.
std::string_view bare_origin(std::string_view origin) {
  if (origin.ends_with('/')) origin.remove_suffix(1);
  const std::string_view usual_port = origin.starts_with("https:") ? ":443" : ":80";
  if (origin.ends_with(usual_port)) origin.remove_suffix(usual_port.size());
  return origin;
}

bool listens_off_loopback(const Config& config) {
  const auto off = [](const Listener& it) { return it.port != 0 && !is_loopback(it.hostname); };
  return off(config.websocket) || off(config.socket);
}

bool is_own_name(const std::string& host, const Network& network) {
  const auto& config = network.config();
  const auto is = [&](std::string_view name) { return text::same_letters(name, host); };
  const auto addressed = [&](const ClusterNode& node) {
    return node.id == config.node_id && node.address && is(node.address->host);
  };
  return is(config.websocket.hostname) || is(config.socket.hostname) ||
         std::ranges::any_of(config.topology, addressed) || is(loading::host_name()) ||
         network.tls().covers(host);
}

}  // namespace

Fault check_host(const HttpHead& request, const Connection& connection) {
  const auto authority = request.field("Host");
  if (!authority) return {};  // HTTP/1.0, which no browser speaks.
  const auto host = host_in(*authority);
  const auto& network = connection.network();
  if (is_loopback(host) || is_own_name(host, network)) return {};
  // An address cannot be rebound, and behind NAT the node does not know its own.
  if (is_ip_address(host) && listens_off_loopback(network.config())) return {};
  for (const auto& allowed : network.config().security.hosts) {
    if (text::same_letters(allowed, host) || text::same_letters(allowed, *authority)) return {};
  }
  return Error{Code::forbidden,
               fmt::format("the Host \"{}\" is not a name of this node; if it should be, add it to "
                           "security/hosts",
                           host)};
}

Fault check_origin(const HttpHead& request, const Connection& connection) {
  const auto origin = request.field("Origin");
  // An image or a script is fetched without an Origin, and could set off one backup after another.
  if (!origin && request.lists("Sec-Fetch-Mode", "no-cors") &&
      request.lists("Sec-Fetch-Site", "cross-site")) {
    return Error{Code::forbidden, "pages of other sites may not embed what this node serves"};
  }
  if (!origin) return {};
  const auto is = [&](std::string_view allowed) {
    return text::same_letters(bare_origin(allowed), bare_origin(*origin));
  };
  // Behind a proxy that ends TLS, the node's own pages are https though its connections are not.
  const std::string host{request.field("Host").value_or("")};
  if (is("https://" + host) || (!connection.secure() && is("http://" + host))) return {};
  const auto& origins = connection.network().config().security.origins;
  // Any site can make a page whose origin is "null".
  if (!is("null") && std::ranges::any_of(origins, is)) return {};
  return Error{Code::forbidden,
               fmt::format("pages from the Origin \"{}\" may not use this node; serve yours over "
                           "HTTP and add its origin to security/origins",
                           *origin)};
}

}  // namespace blaster
