#pragma once

#include "broker/replica/member.hpp"
#include "broker/replica/scanner.hpp"

namespace blaster::replica {

// Reads all of the group's records, a little each tick, at start and then every hour. A follower
// reads nothing otherwise, and would find its damage only when its copy was needed.
class Scrubber {
 public:
  explicit Scrubber(Member& member) : member_{member}, next_pass_{member.loop.now()} {}
  void tick();

 private:
  Member& member_;
  Scanner scanner_;
  Instant next_pass_;
};

}  // namespace blaster::replica
