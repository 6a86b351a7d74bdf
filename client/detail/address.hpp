#pragma once

#include "client/options.hpp"

namespace blaster::client::detail {

struct Address {
  bool tls = false;
  std::string host;  // An IPv6 address is without its brackets.
  std::string port;
  std::string path;  // Without a closing slash, and with any query.

  std::string authority() const;
  std::string url() const;
  // The target of an HTTP request for `resource`, under the same path as the WebSocket.
  std::string target_of(std::string_view resource) const;
};

// The options' URLs. Throws Failure if one is malformed, or would expose the password.
std::vector<Address> addresses_of(const Options& options);

// Each problem is a URL with what went wrong there.
Error no_node_answers(const Names& problems);

}  // namespace blaster::client::detail
