#pragma once

#include <functional>
#include <string>
#include <vector>

#include "broker/routing/router.hpp"

namespace blaster {

// Where an EXACT, XPATH or filter rule sends what it matches.
struct ContentRoute {
  const Rule* rule = nullptr;
  const Hop* hop = nullptr;
};

using ContentRoutesOf = std::function<std::vector<ContentRoute>(std::string_view domain)>;

// The text of Router::describe.
std::string report_routes(const Router& router, const std::string& self, const Topology& topology,
                          const ContentRoutesOf& content_routes);

}  // namespace blaster
