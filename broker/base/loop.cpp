#include "broker/base/loop.hpp"

namespace blaster {

void Loop::run() {
  while (!timed_.empty() && timed_.begin()->first <= now_) timed_.begin()->second->soon();
  run_line(soon_, false);
  run_line(last_, true);
}

void Loop::run_line(Line& line, bool take_newcomers) {
  const auto waiting = line.size();
  std::size_t done = 0;
  for (; done < (take_newcomers ? line.size() : waiting); ++done) {
    if (auto* timer = line[done]) {
      timer->cancel();
      timer->action_();
    }
  }
  std::erase(line, nullptr);
  for (std::size_t place = 0; place < line.size(); ++place) line[place]->place_ = place;
}

std::optional<Instant> Loop::next() const {
  if (!soon_.empty() || !last_.empty()) return now_;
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
