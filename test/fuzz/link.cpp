#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/fuzzer.hpp"

// What another node sends, to a node that is both its master and its slave.
BLASTER_FUZZ(bytes) {
  constexpr std::size_t kPiece = 61;
  blaster::test::FuzzNode node;
  node.serve(R"({"op":"subscribe","sub":"all"}
                     {"op":"publish","id":1,"domain":"B","topic":"t","data":"x"}
                     {"op":"get","id":2,"domain":"B"})",
             blaster::test::Syntax::json);
  for (std::size_t at = 0; at < bytes.size(); at += kPiece) {
    node.receive_from_link(bytes.substr(at, kPiece));
  }
  node.settle(std::chrono::seconds{5});
}
