#pragma once

#include <deque>

#include "broker/log/message.hpp"
#include "broker/routing/routing_context.hpp"

namespace blaster {

// How long ago a message's `ttl` began. Its `time` was read from another node's wall clock, or from
// this one's before a step, so the plain difference can be wrong by any amount. What is known of
// that error is taken off and never added: a wrong clock must not make a message expire.
class MessageAges {
 public:
  explicit MessageAges(RoutingContext& node) : node_{node} {}

  Millis of(const Message& message);
  bool has_expired(const Message& message) {
    const auto ttl = message.fields().ttl;
    return ttl && of(message).count() >= *ttl;
  }

 private:
  struct Step {
    std::int64_t before = 0;  // No message from before it has a later time.
    std::int64_t millis = 0;
  };

  std::int64_t monotonic_millis() const;
  std::int64_t own_clock_for(std::int64_t time);
  std::int64_t clock_of(const std::string& other, const Message& message) const;

  RoutingContext& node_;
  std::int64_t wall_lead_ = node_.loop.wall_millis() - monotonic_millis();
  std::deque<Step> steps_;  // The last few that went forward.
};

}  // namespace blaster
