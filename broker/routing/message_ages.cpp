#include "broker/routing/message_ages.hpp"

#include "broker/routing/upstreams.hpp"

namespace blaster {
namespace {

constexpr std::int64_t kLeastStepMillis = 1'000;
constexpr std::size_t kMostSteps = 16;
// A neighbour's clock is seen late, by as long as its word took to come.
constexpr std::int64_t kTravelMillis = 10'000;

}  // namespace

Millis MessageAges::of(const Message& message) {
  const auto& route = message.envelope->route;
  const auto& stamper = route.empty()               ? node_.self()
                        : message.envelope->has_mid ? route.front()
                                                    : route.back();
  const auto now =
      stamper == node_.self() ? own_clock_for(message.time) : clock_of(stamper, message);
  return Millis{std::max<std::int64_t>(now - message.taken(), 0)};
}

std::int64_t MessageAges::monotonic_millis() const {
  return std::chrono::floor<Millis>(node_.loop.now().time_since_epoch()).count();
}

// What the wall clock would read, had it not stepped forward since it gave that time.
std::int64_t MessageAges::own_clock_for(std::int64_t time) {
  auto now = node_.loop.wall_millis();
  const auto lead = now - monotonic_millis();
  if (const auto step = lead - std::exchange(wall_lead_, lead); step >= kLeastStepMillis) {
    if (steps_.size() == kMostSteps) steps_.pop_front();
    steps_.push_back({now - step + kLeastStepMillis / 2, step});
  }
  for (const auto& step : steps_) now -= time <= step.before ? step.millis : 0;
  return now;
}

// The next node towards the master stands in for one that is no neighbour. A clock that has given a
// later time than it should show has been set since the link came up, so nothing is known of it.
std::int64_t MessageAges::clock_of(const std::string& other, const Message& message) const {
  const auto own = node_.loop.wall_millis();
  const auto* peer = node_.links->find(other);
  if (peer == nullptr || !peer->wall_lead) {
    peer = node_.links->find(node_.upstreams->to(message.envelope->domain).via());
  }
  if (peer == nullptr || !peer->wall_lead) return own;
  const auto theirs = monotonic_millis() + *peer->wall_lead;
  return message.time > theirs + kTravelMillis ? own : std::min(own, theirs);
}

}  // namespace blaster
