#pragma once

// Keeps web pages of other sites from using a node through their visitors' browsers.

#include "broker/net/connection.hpp"
#include "broker/net/http_message.hpp"

namespace blaster {

// A page can point its own host name at the node's address (DNS rebinding), and then counts as the
// node's origin. So a request must call the node by a name that is really its own.
Fault check_host(const HttpHead& request, const Connection& connection);

// Passes requests of no page, and those of pages from the node itself or from `security/origins`.
Fault check_origin(const HttpHead& request, const Connection& connection);

}  // namespace blaster
