#include "broker/link/line_meter.hpp"

#include <algorithm>
#include <utility>

namespace blaster {
namespace {

// Two frames of a thin line: one crosses while the receipt for the other comes back.
constexpr std::size_t kLeastWindow = 2 * kKiB;
constexpr std::size_t kMostWindow = 16 * kMiB;
constexpr std::size_t kLeastSegment = 800;
constexpr std::size_t kSegmentsInWindow = 8;
constexpr std::size_t kMaxProbes = 4096;
constexpr Duration kTargetQueue = Millis{500};
constexpr Duration kNoQueue = Millis{50};
// What the window is divided by, in the order of Flow.
constexpr std::array<std::size_t, kFlows> kShares{1, 2, 4, 4, 4, 16};

double in_seconds(Duration time) { return std::chrono::duration<double>{time}.count(); }

std::size_t per_second(std::size_t bytes, Duration time) {
  return static_cast<std::size_t>(static_cast<double>(bytes) /
                                  in_seconds(std::max(time, Duration{1})));
}

}  // namespace

void LineMeter::sent(Flow flow, std::size_t bytes, Instant now) {
  const auto index = static_cast<std::size_t>(flow);
  if (open_.bytes == 0) open_.begun = now;
  open_.bytes += bytes;
  open_.by_flow[index] += bytes;
  in_flight_by_flow_[index] += bytes;
  in_flight_ += bytes;
  peak_ = std::max(peak_, in_flight_);
}

bool LineMeter::wants_probe() const {
  return (probe_due_ || open_.bytes >= std::max(kLeastSegment, window_ / kSegmentsInWindow)) &&
         probes_.size() < kMaxProbes;
}

void LineMeter::probed(Instant now) {
  probe_due_ = false;
  open_.ended = now;
  probes_.push_back(std::exchange(open_, {}));
}

bool LineMeter::full(Flow flow) const {
  const auto index = static_cast<std::size_t>(flow);
  if (until_drained_ > 0 && flow != Flow::urgent) return true;
  return in_flight_ >= window_ && in_flight_by_flow_[index] >= window_ / kShares[index];
}

void LineMeter::age(Instant now) {
  const auto period = std::max<Duration>(Millis{1000}, 50 * round_trip_);
  if (now - aged_ < period) return;
  const bool idle = now - std::exchange(aged_, now) >= 2 * period && probes_.empty();
  window_ = std::min(window_, std::max(kFirstWindow, idle ? 0 : 2 * peak_));
  peak_ = in_flight_ - open_.bytes;
}

void LineMeter::take_receipt(Duration peer_clock, Instant now) {
  const auto segment = probes_.front();
  probes_.pop_front();
  const auto passage = peer_clock - segment.ended.time_since_epoch();
  base_ = segment.rebases ? passage : std::min(base_, passage);
  const auto queue = passage - base_;
  round_trip_ = std::max(now - segment.ended - queue, Duration{});

  if (segment.rebases) base_round_trip_ = round_trip_;
  if (!segment.rebases) measure(segment, peer_clock);
  last_arrival_ = peer_clock;
  steer(segment.bytes, queue);
  in_flight_ -= segment.bytes;
  for (std::size_t flow = 0; flow < kFlows; ++flow) {
    in_flight_by_flow_[flow] -= segment.by_flow[flow];
  }
  watch_base(queue, now);
}

// A segment tells of the line only if all of it was there when the line turned to it.
void LineMeter::measure(const Segment& segment, Duration arrival) {
  const auto start = std::max(last_arrival_, segment.begun.time_since_epoch() + base_);
  if (segment.bytes == 0 || segment.ended.time_since_epoch() + base_ > start + kNoQueue) return;
  busy_bytes_ += segment.bytes;
  busy_time_ += std::max(arrival - start, Duration{});
  if (busy_time_ < Millis{400} && busy_bytes_ < 4 * kMiB) return;
  const auto sample = per_second(busy_bytes_, busy_time_);
  // Bytes arrive a packet at a time, so a few tell only of a great change.
  if (busy_bytes_ < 8 * kKiB && rate_ != 0 && sample > rate_ / 4) return;
  busy_bytes_ = 0;
  busy_time_ = {};
  const bool has_changed = sample > 2 * rate_ || sample < rate_ / 2;
  rate_ = has_changed ? sample : (rate_ + sample) / 2;
}

// Without a queue the window trebles in a round trip. With too long a one it is what the line
// carries in a round trip and the target, and the frame that is crossing.
void LineMeter::steer(std::size_t bytes, Duration queue) {
  const auto target = std::max(kTargetQueue, round_trip_ / 3);
  bytes = std::min(bytes, window_);
  if (queue > target) {
    const auto rate = rate_ != 0 ? rate_ : per_second(bytes, queue);
    const auto fitting = static_cast<double>(rate) * in_seconds(round_trip_ + target) +
                         static_cast<double>(std::min(bytes, kLeastWindow));
    window_ = static_cast<std::size_t>(std::min(fitting, static_cast<double>(window_ + bytes)));
  } else if (in_flight_ >= window_ / 2) {
    const auto gain = 2 * (1 - in_seconds(queue) / in_seconds(target));
    window_ += static_cast<std::size_t>(static_cast<double>(bytes) * gain);
  }
  window_ = std::clamp(window_, kLeastWindow, kMostWindow);
}

// A queue that never ends may be none: clocks drift, and a route can get longer. So now and then
// the line is left to run empty, which costs a hundredth of it.
void LineMeter::watch_base(Duration queue, Instant now) {
  if (until_drained_ > 0) {
    if (--until_drained_ == 0) probe_due_ = open_.rebases = true;
    base_seen_ = now;
  } else if (queue < kNoQueue) {
    base_seen_ = now;
  } else if (now - base_seen_ > std::max<Duration>(Millis{20'000}, 100 * base_round_trip_)) {
    until_drained_ = probes_.size() + 1;
    probe_due_ = true;
  }
}

}  // namespace blaster
