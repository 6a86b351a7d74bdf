#include <cassert>

#include "config/config.hpp"
#include "test/fuzz/fuzzer.hpp"

BLASTER_FUZZ(text) {
  const auto config = blaster::parse_config(text, "fuzz.properties");
  assert(config || !config.error().message.empty());
}
