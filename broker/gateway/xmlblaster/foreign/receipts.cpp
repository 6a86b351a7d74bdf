#include "broker/gateway/xmlblaster/foreign/receipts.hpp"

namespace blaster::xmlblaster {

void ForeignReceipts::when_stored(std::function<void()> answer) {
  waiting_.push_back(std::move(answer));
  for (auto* step : {&behind_flush_, &behind_pipe_, &behind_readers_}) step->cancel();
  behind_flush_.last();
}

// A full disk holds no answer back, as that would stop the updates of every client here.
void ForeignReceipts::store() {
  auto& sessions = context_.broker.sessions();
  sessions.save_all();
  sessions.sync(lifetime_.guard([answers = std::exchange(waiting_, {})] {
    for (const auto& answer : answers) answer();
  }));
}

}  // namespace blaster::xmlblaster
