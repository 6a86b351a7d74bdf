#include "client/wire/frames.hpp"
#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/fuzzer.hpp"

// A `blaster.bin` message, as a node reads it and as a client does.
BLASTER_FUZZ(frames) {
  blaster::test::FuzzNode node;
  node.serve(frames, blaster::test::Syntax::frames);
  node.settle(std::chrono::seconds{20});
  while (!frames.empty() && blaster::frames::read_incoming(frames)) {
  }
}
