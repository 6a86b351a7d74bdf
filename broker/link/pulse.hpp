#pragma once

#include "broker/base/loop.hpp"

namespace blaster {

// Whether a link is alive. Any bytes count as life, so a beat need not overtake a backlog.
//
// An end that has nothing to say sends a `beat` three times in its peer's timeout. Once there has
// been no work either way for two of those, it sends `rest` instead, and then only every three
// timeouts. Work wakes both ends, so whoever sends some hears back within the plain timeout.
class Pulse {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // False if bytes are waiting already, and so nothing was sent.
    virtual bool send_beat(bool rests) = 0;
    virtual void fell_silent(Millis silence) = 0;
  };

  Pulse(Loop& loop, Owner& owner, Millis timeout);

  Millis timeout() const { return timeout_; }
  void set_peer_timeout(Millis timeout);
  // The peer has said that it may be silent for this much longer than the timeout.
  void set_grace(Duration grace) { grace_ = grace; }
  // This end does not rest for the next timeout. Its peer may.
  void stay_awake() { awake_until_ = loop_.now() + peer_timeout_; }
  void stop();

  // `unfinished`: they end inside a frame.
  void heard_bytes(bool unfinished);
  void heard_beat(bool rests);
  void heard_work();
  void sent_work();

  Instant last_heard() const { return last_heard_; }
  Instant last_heard_work() const { return last_heard_work_; }

 private:
  static constexpr int kRestTimeouts = 3;

  void expect_beats();
  void beat();
  void watch();

  Loop& loop_;
  Owner& owner_;
  const Millis timeout_;
  Duration peer_timeout_;
  Duration grace_{};
  Instant last_heard_;
  Instant last_heard_work_ = last_heard_;
  Instant last_sent_ = last_heard_;
  Instant last_sent_work_ = last_heard_;
  Instant peer_woken_ = last_heard_;
  Instant awake_until_ = last_heard_;
  std::optional<Instant> unfinished_since_;
  bool resting_ = false;
  bool peer_resting_ = false;
  bool overdue_ = false;
  Timer beat_timer_{loop_, [this] { beat(); }};
  Timer watch_timer_{loop_, [this] { watch(); }};
};

}  // namespace blaster
