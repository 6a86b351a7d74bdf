#include "broker/log/send_scheduler.hpp"

namespace blaster {

void SendScheduler::Sender::wait_in_line() {
  if (place_) return;
  place_ = scheduler_.line_.insert(scheduler_.line_.end(), this);
  scheduler_.timer_.in_turn();
}

void SendScheduler::Sender::leave_line() {
  if (place_) scheduler_.line_.erase(*place_);
  place_.reset();
}

void SendScheduler::serve() {
  constexpr std::size_t kLeastPieceSteps = 64;
  while (loop_.has_time()) {
    loop_.spend(kLeastPieceSteps);
    if (line_.empty() || !can_send()) return timer_.cancel();
    auto* sender = line_.front();
    sender->leave_line();
    sender->send_some();
  }
  drained();
}

}  // namespace blaster
