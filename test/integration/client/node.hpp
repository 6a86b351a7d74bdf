#pragma once

#include <cstdlib>

#include "client/options.hpp"

namespace blaster::client {

// The node that the calling test has started.
inline Options test_node() {
  const char* url = std::getenv("BLASTER_URL");
  if (url == nullptr) throw std::runtime_error{"run this through test_cpp_client.py"};
  return {.urls = {url}};
}

}  // namespace blaster::client
