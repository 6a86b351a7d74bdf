#include "client/detail/address.hpp"

#include <boost/url/ipv4_address.hpp>
#include <boost/url/parse.hpp>
#include <charconv>

namespace blaster::client::detail {
namespace {

[[noreturn]] void refuse_url(const std::string& why) { throw Failure{{Code::bad_request, why}}; }

bool is_loopback(const std::string& host) {
  const auto ipv4 = boost::urls::parse_ipv4_address(host);
  return ipv4 ? ipv4->is_loopback() : host == "localhost" || host == "::1";
}

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
  return failure == std::errc{} && end == text.end() && port != 0;
}

// Boost 1.81 needs three guards. It ends a host such as 10.0.0.1.example.org after the numbers, so
// the host is parsed with a letter in front. It takes whatever follows an authority for a path, and
// lets a port's number wrap around.
std::optional<Address> parse_address(std::string text) {
  using boost::urls::scheme;
  const auto slashes = text.find("://");
  if (slashes == std::string::npos) return {};
  const std::size_t letters = text[slashes + 3] == '[' ? 0 : 1;
  text.insert(slashes + 3, letters, 'x');
  const auto url = boost::urls::parse_absolute_uri(text);
  if (!url || url->encoded_host_address().size() <= letters) return {};
  const auto kind = url->scheme_id();
  const bool tls = kind == scheme::wss || kind == scheme::https;
  if (!tls && kind != scheme::ws && kind != scheme::http) return {};

  Address address{.tls = tls,
                  .host = std::string{url->encoded_host_address()}.substr(letters),
                  .port = url->has_port() ? std::string{url->port()} : "3412",
                  .path = std::string{url->encoded_path()}};
  if (!is_port(address.port) || !(address.path.empty() || address.path[0] == '/')) return {};
  if (address.path.ends_with('/')) address.path.pop_back();
  if (url->has_query()) {
    address.path += (address.path.empty() ? "/?" : "?") + std::string{url->encoded_query()};
  }
  return address;
}

}  // namespace

std::string Address::authority() const {
  return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' + port;
}

std::string Address::url() const { return (tls ? "wss://" : "ws://") + authority() + path; }

std::string Address::target_of(std::string_view resource) const {
  const auto query = std::min(path.find('?'), path.size());
  auto base = std::string_view{path}.substr(0, query);
  if (base.ends_with("/ws") || base == "/") base = base.substr(0, base.rfind('/'));
  return std::string{base}.append(resource).append(path, query);
}

std::vector<Address> addresses_of(const Options& options) {
  if (options.urls.empty()) refuse_url("no URL is given; name a node, such as ws://127.0.0.1:3412");
  const bool has_token = !options.token.empty() || options.token_source;
  const bool has_secret = has_token || !options.password.empty();
  std::vector<Address> addresses;
  for (const auto& url : options.urls) {
    // Not repeated in the message, as it may hold a password.
    if (url.find('@') != std::string::npos) refuse_url("a URL holds a login; give that separately");
    const auto address = parse_address(url);
    if (!address)
      refuse_url('"' + url + "\" is no node's URL; write ws://HOST:PORT or wss://HOST:PORT");
    const bool exposed = has_secret && !address->tls && !is_loopback(address->host);
    if (exposed && !options.allow_cleartext) {
      refuse_url((has_token ? "the token" : "the password") +
                 std::string{" would cross the network in the clear to "} + url +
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
