#pragma once

// Who is behind a proxy.

#include <optional>
#include <string>

#include "broker/net/http_message.hpp"

namespace blaster {

// The client for which a proxy has made a request.
struct ForwardedCaller {
  std::string address;  // As the proxy gives it, without a port; "unknown" if in doubt.
  bool loopback = false;
  bool secure = false;  // It reached the proxy with TLS.
};

bool is_proxy(std::string_view address, const Names& proxies);

// What a request's forwarding headers say; empty if it has none. Ask only of one from a proxy.
//
// A client can send such headers too. So lists are read from the end, where proxies add to them,
// up to the first address that is no proxy's; and headers of different kinds must agree.
std::optional<ForwardedCaller> forwarded_caller(const HttpHead& request, const Names& proxies);

}  // namespace blaster
