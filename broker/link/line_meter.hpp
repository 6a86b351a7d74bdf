#pragma once

#include <array>
#include <deque>

#include "broker/base/loop.hpp"
#include "config/limits.hpp"

namespace blaster {

// The kinds of traffic that share a link, in the order in which they get what is to spare.
enum class Flow : std::uint8_t { urgent, call, other, delivery, normal, low };
constexpr std::size_t kFlows = 6;

// Measures one direction of a line, and says how much may be on its way: enough to keep the line
// busy, and so little that a new frame waits about half a second. It counts from end to end, since
// kernels, proxies and modems hold minutes of a thin line.
//
// The sender puts probes between its frames, and the peer answers each with a receipt that bears
// its clock. How much longer than the quickest a probe took is the queue before the line, whatever
// the other direction is doing; how far apart receipts are while there is a queue gives the rate.
//
// Invariant: a flow that is full has a probe outstanding or due, so a receipt will come.
class LineMeter {
 public:
  void sent(Flow flow, std::size_t bytes, Instant now);
  bool wants_probe() const;
  void probed(Instant now);
  bool awaits_receipt() const { return !probes_.empty(); }
  void take_receipt(Duration peer_clock, Instant now);
  // Shrinks a window that has not been used, since the line may be another by now.
  void age(Instant now);

  // Each flow may always fill its own share of the window, so none is starved.
  bool full(Flow flow) const;
  std::size_t window() const { return window_; }
  std::size_t rate() const { return rate_; }  // Bytes a second; 0 until the line has been busy.

 private:
  static constexpr std::size_t kFirstWindow = 4 * kKiB;
  using FlowBytes = std::array<std::size_t, kFlows>;

  // The frames before one probe.
  struct Segment {
    FlowBytes by_flow{};
    std::size_t bytes = 0;
    Instant begun;
    Instant ended;
    bool rebases = false;  // The line was empty before it.
  };

  void measure(const Segment& segment, Duration arrival);
  void steer(std::size_t bytes, Duration queue);
  void watch_base(Duration queue, Instant now);

  Segment open_{.rebases = true};
  std::deque<Segment> probes_;
  FlowBytes in_flight_by_flow_{};
  std::size_t in_flight_ = 0;
  std::size_t window_ = kFirstWindow;
  std::size_t peak_ = 0;  // Of `in_flight_`, since the window was last aged.
  Instant aged_{};

  Duration base_{};  // The quickest passage, with the difference of the two clocks in it.
  Duration base_round_trip_{};
  Instant base_seen_{};
  Duration round_trip_{};          // Without this direction's queue.
  std::size_t until_drained_ = 0;  // Receipts, while the line is emptied to measure `base_` anew.
  bool probe_due_ = true;

  Duration last_arrival_{};
  std::size_t busy_bytes_ = 0;
  Duration busy_time_{};
  std::size_t rate_ = 0;
};

}  // namespace blaster
