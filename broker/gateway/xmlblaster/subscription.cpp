#include "broker/gateway/xmlblaster/subscription.hpp"

#include <algorithm>

namespace blaster::xmlblaster {

void SubscriptionRecord::advance(std::string_view domain, std::string_view log, Seq seq) {
  const auto known =
      std::find_if(positions.begin(), positions.end(),
                   [&](const ReadPosition& position) { return position.log == log; });
  if (known != positions.end()) {
    known->seq = std::max(known->seq, seq);
    known->doubted = false;
    return;
  }
  std::erase_if(positions,
                [&](const ReadPosition& old) { return old.doubted && old.domain == domain; });
  positions.push_back({std::string{domain}, std::string{log}, seq});
}

void SubscriptionRecord::mark_gap(std::string_view domain) {
  for (auto& position : positions) {
    if (position.domain == domain) position.doubted = true;
  }
}

}  // namespace blaster::xmlblaster
