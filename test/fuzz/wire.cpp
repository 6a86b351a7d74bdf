#include <cstdlib>

#include "client/wire/frames.hpp"
#include "client/wire/json.hpp"
#include "test/fuzz/fuzzer.hpp"
#include "test/support/read_requests.hpp"

// The readers of JSON and of frames with no node behind them, which tries far more inputs. The
// scanner must agree with RequestReader, and so with Boost.JSON.
BLASTER_FUZZ(input) {
  using blaster::test::requests_in;
  for (const auto syntax : {blaster::test::Syntax::json, blaster::test::Syntax::frames}) {
    if (requests_in(input, syntax, true) != requests_in(input, syntax, false)) std::abort();
  }
  for (auto rest = input; !rest.empty() && blaster::json::read_incoming(rest);) continue;
  for (auto rest = input; !rest.empty() && blaster::frames::read_incoming(rest);) continue;
}
