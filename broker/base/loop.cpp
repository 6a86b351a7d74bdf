#include "broker/base/loop.hpp"

namespace blaster {

// `goes_on` is given the number of places that have been served.
void Loop::run_line(Line& line, auto&& goes_on) {
  for (std::size_t done = 0; done < line.size() && goes_on(done); ++done) {
    if (auto* timer = line[done]) {
      timer->cancel();
      timer->action_();
    }
  }
  std::erase(line, nullptr);
  for (std::size_t place = 0; place < line.size(); ++place) line[place]->place_ = place;
}

void Loop::run() {
  while (!timed_.empty() && timed_.begin()->first <= now_) timed_.begin()->second->soon();
  run_line(soon_, [waiting = soon_.size()](std::size_t done) { return done < waiting; });
  spent_ = 0;  // However busy the turn has been, those who wait get their share.
  run_line(in_turn_, [this, waiting = in_turn_.size()](std::size_t done) {
    return done < waiting && has_time();
  });
  run_line(last_, [](std::size_t /*done*/) { return true; });
  spent_ = 0;
}

std::optional<Instant> Loop::next() const {
  if (!soon_.empty() || !in_turn_.empty() || !last_.empty()) return now_;
  if (timed_.empty()) return std::nullopt;
  return timed_.begin()->first;
}

void Timer::cancel() {
  if (entry_) loop_.timed_.erase(*entry_);
  if (line_ != nullptr) (*line_)[place_] = nullptr;
  entry_.reset();
  line_ = nullptr;
}

}  // namespace blaster
