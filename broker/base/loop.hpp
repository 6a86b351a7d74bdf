#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace blaster {

using Duration = std::chrono::microseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using Millis = std::chrono::milliseconds;

enum class Severity { debug, info, warning, error };

// What the core needs from the process that it runs in, beside disk and network.
class Host {
 public:
  virtual ~Host() = default;
  virtual std::uint64_t random() = 0;  // Unguessable in production, seeded in the simulator.
  virtual void log(Severity severity, std::string_view text) = 0;
};

class Timer;

// The core's time and its deferred work. The owner hands it the time when it wakes, feeds the core
// whatever I/O has arrived, and then calls run(): that is one turn. One thread only.
class Loop {
 public:
  explicit Loop(Host& host) : host_{host} {}

  void set_time(Instant now, std::int64_t wall_millis) {
    now_ = now;
    wall_millis_ = wall_millis;
  }
  Instant now() const { return now_; }
  // For stamping messages. Never for durations: it can step.
  std::int64_t wall_millis() const { return wall_millis_; }

  std::uint64_t random() { return host_.random(); }
  void log(Severity severity, std::string_view text) { host_.log(severity, text); }

  // Work that can wait is counted in steps of about 100 ns, since there is no clock to read. All
  // who have such work share one budget for each turn.
  void spend(std::size_t steps) { spent_ += steps; }
  std::size_t spent() const { return spent_; }
  bool has_time() const { return spent_ < kTurnSteps; }

  // Runs the timers that are due, then the `soon` ones, those `in_turn`, and the `last` ones.
  void run();
  // When run() next has work; now() if it has some already.
  std::optional<Instant> next() const;

 private:
  friend class Timer;
  using Line = std::vector<Timer*>;  // A cancelled timer leaves a null.
  static constexpr std::size_t kTurnSteps = 32'768;
  static void run_line(Line& line, auto&& goes_on);

  Host& host_;
  Instant now_{};
  std::int64_t wall_millis_ = 0;
  std::multimap<Instant, Timer*> timed_;
  Line soon_;
  Line in_turn_;
  Line last_;
  std::size_t spent_ = 0;
};

// Calls its action once each time it is armed, from Loop::run. Destroying it cancels it; the action
// may do that as its last step.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> action) : loop_{loop}, action_{std::move(action)} {}
  ~Timer() { cancel(); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  // These replace an earlier setting.
  void at(Instant when) {
    cancel();
    entry_ = loop_.timed_.emplace(when, this);
  }

  void after(Duration delay) { at(loop_.now() + delay); }
  // At the end of this turn or, if asked while the `soon` timers run, of the next. Long work goes
  // in slices this way, with I/O between them.
  void soon() { join(loop_.soon_); }
  // Behind all others who have asked for this, once a turn's budget reaches that far. For work of
  // which any number may be waiting; the action calls Loop::spend.
  void in_turn() { join(loop_.in_turn_); }
  // After everything else in this turn: for flushing what the turn produced.
  void last() { join(loop_.last_); }

  // No later than `when`: keeps an earlier setting.
  void by(Instant when) {
    if (line_ == nullptr && (!entry_ || when < (*entry_)->first)) at(when);
  }
  void cancel();
  bool armed() const { return line_ != nullptr || entry_.has_value(); }

 private:
  friend class Loop;
  void join(Loop::Line& line) {
    if (line_ == &line) return;
    cancel();
    line_ = &line;
    place_ = line.size();
    line.push_back(this);
  }

  Loop& loop_;
  std::function<void()> action_;
  std::optional<std::multimap<Instant, Timer*>::iterator> entry_;
  Loop::Line* line_ = nullptr;
  std::size_t place_ = 0;
};

// Lets an object hand out callbacks that do nothing once it is gone.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;

  auto guard(auto action) const {
    return [alive = watch(), action = std::move(action)](auto&&... arguments) mutable {
      if (!alive.expired()) action(std::forward<decltype(arguments)>(arguments)...);
    };
  }
  std::weak_ptr<const void> watch() const { return token_; }
  // Disarms every callback handed out so far.
  void renew() { token_ = std::make_shared<char>(); }

 private:
  std::shared_ptr<const void> token_ = std::make_shared<char>();
};

}  // namespace blaster
