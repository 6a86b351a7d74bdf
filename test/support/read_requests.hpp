#pragma once

#include <string>
#include <vector>

#include "client/wire/binary.hpp"
#include "client/wire/burst_reader.hpp"
#include "client/wire/request_reader.hpp"

namespace blaster::test {

enum class Syntax { json, frames };

// Reads a client's message, with or without bursts. `visit` gets each request's fault, the request,
// and the burst that follows it, which may be empty.
void read_requests(std::string_view message, Syntax syntax, bool with_bursts, auto visit) {
  static RequestReader reader;
  static BurstReader bursts;
  const bool json = syntax == Syntax::json;
  while (!message.empty()) {
    auto bytes = message;
    const auto fault = json ? reader.read_json(message) : reader.read_frame(message);
    bytes.remove_suffix(message.size());
    const bool leads = with_bursts && !fault && BurstReader::may_lead(reader.request()) &&
                       (json ? bursts.follow_json(bytes) : bursts.follow_frame(bytes));
    if (leads) json ? bursts.read_json(message) : bursts.read_frames(message);
    visit(fault, reader.request(), leads ? bursts.burst() : Burst{});
  }
}

// Each request, encoded, or why it was refused. Bursts must make no difference to this.
inline Names requests_in(std::string_view message, Syntax syntax, bool with_bursts) {
  Names found;
  read_requests(message, syntax, with_bursts,
                [&](const Fault& fault, Request request, const Burst& burst) {
                  found.push_back(fault ? fault->message : binary::encode(request));
                  for (std::size_t index = 0; index < burst.size(); ++index) {
                    request.topic = burst.topic(index);
                    request.data = burst.payload(index);
                    found.push_back(binary::encode(request));
                  }
                });
  return found;
}

}  // namespace blaster::test
