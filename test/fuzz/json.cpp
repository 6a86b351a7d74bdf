#include "client/wire/json.hpp"

#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/fuzzer.hpp"

// A text message, as a node reads it and as a client does.
BLASTER_FUZZ(text) {
  blaster::test::FuzzNode node;
  node.serve(text, blaster::test::Syntax::json);
  node.settle(std::chrono::seconds{20});
  while (!text.empty() && blaster::json::read_incoming(text)) {
  }
}
