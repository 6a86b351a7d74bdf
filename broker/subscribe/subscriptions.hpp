#pragma once

#include <map>

#include "broker/subscribe/interest.hpp"

namespace blaster {

class Subscription;

// All of a node's subscriptions, its clients' and other nodes'.
class Subscriptions {
 public:
  explicit Subscriptions(SubscribeContext& node) : node_{node} {}

  // Refuses one more, past the node's limits.
  Fault check_capacity(const Selector& selector) const;
  // These two place each subscription again, over as many turns as that takes. A MasterDomains that
  // is no upstream's any more may be destroyed at once.
  void place_all();
  void reloaded();

 private:
  friend class Subscription;
  std::uint64_t add(Subscription& subscription);  // Returns its id.
  void remove(std::uint64_t id);
  bool awaits_placing(std::uint64_t id) const { return id <= last_to_place_ && id > last_placed_; }

  void begin_placing();
  void place_some();
  void place(Subscription& subscription) const;
  void report_progress();

  SubscribeContext& node_;
  std::map<std::uint64_t, Subscription*> all_;
  std::map<std::uint64_t, Subscription*> members_;  // Those of them that are in consumer groups.
  std::uint64_t last_id_ = 0;
  std::size_t with_xpath_ = 0;
  std::size_t readers_ = 0;  // One without a domain has one for each log, and they count as many.
  std::uint64_t last_placed_ = 0;
  std::uint64_t last_to_place_ = 0;
  std::optional<Instant> reloaded_at_;  // Until all have been placed since.
  std::uint64_t last_reported_ = 0;
  Timer placing_timer_{node_.loop, [this] { place_some(); }};
  Timer progress_timer_{node_.loop, [this] { report_progress(); }};
};

}  // namespace blaster
