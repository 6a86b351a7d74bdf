#pragma once

#include "broker/subscribe/interests.hpp"

namespace blaster {

// `cluster/mirror`: a standing interest in the values of each such domain, with a copy on disk. A
// start fills the interest's mirrors from that, so they can be served with no master, and are then
// placed from where they stood. It asks for `latest`, so only each topic's last change crosses.
//
// Invariant: a log's records are its values as of the position stored with them, but for topics
// that have changed since.
class StoredMirrors {
 public:
  explicit StoredMirrors(SubscribeContext& node);
  ~StoredMirrors();

  // Follows the present settings and routes, and drops the records that they no longer ask for.
  void configure();

 private:
  class Copy;
  using Place = std::pair<Upstream*, DomainScope>;

  std::vector<Place> places() const;
  void drop_unwanted_records();

  SubscribeContext& node_;
  std::map<Place, std::unique_ptr<Copy>> copies_;
};

}  // namespace blaster
