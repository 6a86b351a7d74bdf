#pragma once

#include <deque>
#include <map>

#include "broker/gateway/xmlblaster/foreign/caller.hpp"
#include "broker/link/frames.hpp"

namespace blaster::xmlblaster {

// What this node knows of an xmlBlaster node. It outlasts connections, but not this run.
struct ForeignState {
  // xmlBlaster has no logs, so a domain's updates are numbered here as they come.
  struct NumberedUpdates {
    std::string log;
    Seq head = 0;
    std::deque<Slice> tail;  // For readers that are behind their mirror.
    Seq dropped = 0;         // The last to have left it.
  };
  // So that a write that the outbox sends again is not published again.
  struct Forwarded {
    std::uint64_t through = 0;
    std::map<std::uint64_t, Error> refusals;
  };

  SocketContext& context;
  SocketPeer peer;
  ForeignCaller* caller = nullptr;                   // While it is logged in.
  std::map<std::string, NumberedUpdates> logs;       // By domain.
  std::map<std::string, std::string> subscriptions;  // Their ids there, by key.
  std::map<std::uint64_t, Forwarded> streams;
  std::size_t tail_bytes = 0;
};

}  // namespace blaster::xmlblaster
