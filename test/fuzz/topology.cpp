#include <cassert>

#include "config/config.hpp"
#include "test/fuzz/fuzzer.hpp"

// As a flag, the markup reaches the XML reader without passing the properties syntax.
BLASTER_FUZZ(markup) {
  const auto config = blaster::parse_config(
      "", "fuzz", {"-cluster.node.id", "frodo", "-cluster.node[heron]", std::string{markup}});
  assert(config || !config.error().message.empty());
}
