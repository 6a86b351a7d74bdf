#include "broker/link/pulse.hpp"

#include <algorithm>
#include <utility>

namespace blaster {

Pulse::Pulse(Loop& loop, Owner& owner, Millis timeout)
    : loop_{loop},
      owner_{owner},
      timeout_{timeout},
      peer_timeout_{timeout},
      last_heard_{loop.now()} {
  beat_timer_.after(peer_timeout_ / 3);
  watch_timer_.after(timeout_);
}

void Pulse::set_peer_timeout(Millis timeout) {
  peer_timeout_ = timeout;
  beat_timer_.by(last_sent_ + peer_timeout_ / 3);
}

void Pulse::stop() {
  resting_ = peer_resting_ = false;
  beat_timer_.cancel();
  watch_timer_.cancel();
}

// A frame that takes long to arrive is work, whatever it turns out to be.
void Pulse::heard_bytes(bool unfinished) {
  last_heard_ = loop_.now();
  if (!unfinished) return unfinished_since_.reset();
  if (!unfinished_since_) unfinished_since_ = last_heard_;
  if (last_heard_ - *unfinished_since_ > timeout_ / 10) heard_work();
}

// A `rest` that comes soon after work was sent has crossed it, and the peer is about to wake.
void Pulse::heard_beat(bool rests) {
  expect_beats();
  peer_resting_ = rests && loop_.now() - last_sent_work_ > timeout_ / 2;
}

void Pulse::heard_work() {
  last_heard_work_ = loop_.now();
  expect_beats();
  if (std::exchange(resting_, false)) beat_timer_.after(peer_timeout_ / 10);
}

void Pulse::sent_work() {
  last_sent_ = last_sent_work_ = loop_.now();
  expect_beats();
  if (std::exchange(resting_, false)) beat_timer_.after(peer_timeout_ / 3);
}

void Pulse::expect_beats() {
  if (!std::exchange(peer_resting_, false)) return;
  peer_woken_ = loop_.now();
  watch_timer_.by(peer_woken_ + timeout_);
}

void Pulse::beat() {
  const auto now = loop_.now();
  const auto due = [this] {
    return last_sent_ + (resting_ ? peer_timeout_ * kRestTimeouts : peer_timeout_ / 3);
  };
  if (now >= due()) {
    const bool idle = now >= awake_until_ &&
                      now - std::max(last_sent_work_, last_heard_work_) >= peer_timeout_ / 3 * 2;
    resting_ = owner_.send_beat(idle) && idle;
    last_sent_ = now;
  }
  beat_timer_.at(due());
}

// A node that was itself held up may not have read what has come, so it looks once more.
void Pulse::watch() {
  const auto allowed = peer_resting_ ? timeout_ * (kRestTimeouts + 1) : timeout_;
  const auto deadline = std::max(last_heard_, peer_woken_) + allowed + grace_;
  const auto now = loop_.now();
  const bool was_overdue = std::exchange(overdue_, now >= deadline);
  if (!overdue_) return watch_timer_.at(std::min(deadline, now + allowed));
  was_overdue ? owner_.fell_silent(allowed) : watch_timer_.after(Duration{timeout_} / 20);
}

}  // namespace blaster
