#include "client/wire/frames.hpp"
#include "client/wire/json.hpp"
#include "client/wire/request_reader.hpp"
#include "test/fuzz/fuzzer.hpp"

// The readers of JSON and of frames with no node behind them, which tries far more inputs.
BLASTER_FUZZ(input) {
  blaster::RequestReader reader;
  for (auto rest = input; !rest.empty();) static_cast<void>(reader.read_json(rest));
  for (auto rest = input; !rest.empty();) static_cast<void>(reader.read_frame(rest));
  for (auto rest = input; !rest.empty() && blaster::json::read_incoming(rest);) continue;
  for (auto rest = input; !rest.empty() && blaster::frames::read_incoming(rest);) continue;
}
