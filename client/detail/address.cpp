#include "client/detail/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

namespace blaster::client::detail {
namespace {

[[noreturn]] void refuse_url(const std::string& why) { throw Failure{{Code::bad_request, why}}; }

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
  return failure == std::errc{} && end == text.end() && port != 0;
}

bool is_loopback(const std::string& host) {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == 127;
  return host == "localhost" || host == "::1";
}

std::optional<Address> parse_address(std::string_view url) {
  const auto scheme = url.substr(0, url.find("://"));
  Address address{.tls = scheme == "wss" || scheme == "https", .port = "3412"};
  if (scheme == url || !(address.tls || scheme == "ws" || scheme == "http")) return {};
  if (std::any_of(url.begin(), url.end(), [](char c) { return c <= ' ' || c > '~'; })) return {};
  url.remove_prefix(scheme.size() + 3);

  auto host = url.substr(0, url.find('/'));
  address.path = url.substr(host.size());
  if (address.path.ends_with('/')) address.path.pop_back();
  if (const auto colon = host.rfind(':'); colon != std::string_view::npos && host.back() != ']') {
    address.port = host.substr(colon + 1);
    host = host.substr(0, colon);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  address.host = bracketed ? host.substr(1, host.size() - 2) : host;
  if (address.host.empty() || !is_port(address.port)) return {};
  if (!bracketed && host.find(':') != std::string_view::npos) return {};
  return address;
}

}  // namespace

std::string Address::authority() const {
  return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' + port;
}

std::string Address::url() const { return (tls ? "wss://" : "ws://") + authority() + path; }

std::vector<Address> addresses_of(const Options& options) {
  if (options.urls.empty()) refuse_url("no URL is given; name a node, such as ws://127.0.0.1:3412");
  std::vector<Address> addresses;
  for (const auto& url : options.urls) {
    // Not repeated in the message, as it may hold a password.
    if (url.find('@') != std::string::npos) refuse_url("a URL holds a login; give that separately");
    const auto address = parse_address(url);
    if (!address)
      refuse_url('"' + url + "\" is no node's URL; write ws://HOST:PORT or wss://HOST:PORT");
    const bool exposed = !options.password.empty() && !address->tls && !is_loopback(address->host);
    if (exposed && !options.allow_cleartext) {
      refuse_url("the password would cross the network in the clear to " + url +
                 "; use wss://, or allow cleartext");
    }
    addresses.push_back(*address);
  }
  return addresses;
}

Error no_node_answers(const Names& problems) {
  std::string places;
  for (const auto& problem : problems) places += (places.empty() ? "" : " or ") + problem;
  return {Code::unavailable,
          "no node answers at " + places + "; check the URL, and that blasterd runs there"};
}

}  // namespace blaster::client::detail
