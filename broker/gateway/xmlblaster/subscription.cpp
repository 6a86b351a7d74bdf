#include "broker/gateway/xmlblaster/subscription.hpp"

#include <algorithm>

namespace blaster::xmlblaster {

void SubscriptionRecord::advance(std::string_view domain, std::string_view log, Seq seq) {
  const auto known = std::find_if(places.begin(), places.end(),
                                  [&](const ReadPosition& place) { return place.log == log; });
  if (known != places.end()) {
    known->seq = std::max(known->seq, seq);
    known->doubted = false;
    return;
  }
  std::erase_if(places,
                [&](const ReadPosition& old) { return old.doubted && old.domain == domain; });
  places.push_back({std::string{domain}, std::string{log}, seq});
}

void SubscriptionRecord::note_gap(std::string_view domain) {
  for (auto& place : places) {
    if (place.domain == domain) place.doubted = true;
  }
}

}  // namespace blaster::xmlblaster
