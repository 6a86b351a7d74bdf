#include "broker/domain/topics/outlet.hpp"

namespace blaster {

void Outlet::Sender::wait_in_line() {
  if (place_) return;
  place_ = outlet_.line_.insert(outlet_.line_.end(), this);
  outlet_.timer_.soon();
}

void Outlet::Sender::leave_line() {
  if (place_) outlet_.line_.erase(*place_);
  place_.reset();
}

void Outlet::serve() {
  constexpr int kPiecesPerTurn = 16;
  for (int piece = 0; piece < kPiecesPerTurn; ++piece) {
    if (line_.empty() || !has_room()) return timer_.cancel();
    auto* sender = line_.front();
    sender->leave_line();
    sender->send_some();
  }
  drained();
}

}  // namespace blaster
