#include "broker/replica/scrubber.hpp"

namespace blaster::replica {

void Scrubber::tick() try {
  if (!member_.log.whole()) {
    scanner_ = {};
    return;
  }
  if (scanner_.done() && member_.loop.now() >= next_pass_) {
    next_pass_ = member_.loop.now() + std::chrono::hours{1};
    for (const auto& [prefix, claim] : member_.log.claims()) {
      if (!claim.importing) scanner_.add(prefix);
    }
  }
  scanner_.next(member_.log.records(), member_.settings.piece_bytes / 2);
} catch (const Damaged& error) {
  member_.found_damage(error.what());
}

}  // namespace blaster::replica
