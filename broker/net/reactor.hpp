#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "broker/base/loop.hpp"
#include "broker/net/poller.hpp"

namespace blaster {

// Runs Asio and the core's Loop on one thread. A turn waits for I/O or the next timer, hands the
// loop the time, lets the I/O handlers feed the core, and then runs the loop, which ends by
// flushing what the turn produced.
class Reactor {
 public:
  explicit Reactor(Loop& loop);
  ~Reactor();

  Loop& loop() { return loop_; }
  boost::asio::io_context& io();
  Poller& poller();  // Its watchers are called awake.

  // An Asio handler calls this before it touches the core, whose time is still that of last turn.
  void wake() {
    if (!awake_) read_clocks();
  }
  // Runs a task on the core's thread, awake. May be called from any thread.
  void post(std::function<void()> task);
  // Another thread has been given work and will post soon, so it may pay to stay awake.
  void expect_post() { post_expected_ = true; }
  // Runs a task on the one thread that sends for the core's, in the order of the calls.
  void post_to_sender(std::function<void()> task);
  // This turn began without a wait, so more work is likely to be waiting for its end.
  bool saturated() const;
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handle);

  void run();  // Until stop().
  void stop() { stopped_ = true; }

 private:
  struct Parts;
  void read_clocks();
  void await_signal();

  Loop& loop_;
  std::unique_ptr<Parts> parts_;
  bool awake_ = false;
  bool post_expected_ = false;
  bool stopped_ = false;
};

}  // namespace blaster
