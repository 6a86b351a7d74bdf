#include "broker/gateway/xmlblaster/checkpointer.hpp"

#include <utility>

namespace blaster::xmlblaster {

Checkpointer::Checkpointer(Loop& loop, SessionStore& store, std::uint64_t session,
                           std::function<void()> checkpoint)
    : loop_{loop},
      store_{store},
      session_{session},
      checkpoint_{std::move(checkpoint)},
      timer_{loop, checkpoint_} {}

// The session's own record goes first, so a crash leaves none of it rather than a part.
void Checkpointer::discard() {
  open_ = false;
  timer_.cancel();
  for (const auto& name : std::exchange(names_, {})) store_.remove(name);
}

void Checkpointer::put(RecordName::Kind kind, std::uint64_t number, std::string head,
                       std::string payload) {
  const RecordName name{session_, kind, number};
  names_.insert(name);
  store_.put({name, std::move(head), std::move(payload)});
}

void Checkpointer::remove(RecordName::Kind kind, std::uint64_t number) {
  const RecordName name{session_, kind, number};
  if (names_.erase(name) > 0) store_.remove(name);
}

void Checkpointer::checkpoint_soon() {
  if (open_) timer_.by(loop_.now() + Millis{100});
}

void Checkpointer::checkpoint_eventually() {
  if (open_) timer_.by(loop_.now() + std::chrono::seconds{5});
}

void Checkpointer::flush(SessionStore::Done done) {
  if (!open_) return done({});
  timer_.cancel();
  checkpoint_();
  sync(std::move(done));
}

}  // namespace blaster::xmlblaster
