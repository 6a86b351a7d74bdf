#include "broker/gateway/socket/keeper.hpp"

#include <utility>

namespace blaster::xmlblaster {

Keeper::Keeper(Loop& loop, Records& records, std::uint64_t session,
               std::function<void()> checkpoint)
    : loop_{loop},
      records_{records},
      session_{session},
      checkpoint_{std::move(checkpoint)},
      timer_{loop, checkpoint_} {}

// The session's own record goes first, so a crash leaves none of it rather than a part.
void Keeper::discard() {
  open_ = false;
  timer_.cancel();
  for (const auto& name : std::exchange(names_, {})) records_.remove(name);
}

void Keeper::put(RecordName::Kind kind, std::uint64_t number, std::string head,
                 std::string payload) {
  const RecordName name{session_, kind, number};
  names_.insert(name);
  records_.put({name, std::move(head), std::move(payload)});
}

void Keeper::remove(RecordName::Kind kind, std::uint64_t number) {
  const RecordName name{session_, kind, number};
  if (names_.erase(name) > 0) records_.remove(name);
}

void Keeper::checkpoint_soon() {
  if (open_) timer_.by(loop_.now() + Millis{100});
}

void Keeper::checkpoint_eventually() {
  if (open_) timer_.by(loop_.now() + std::chrono::seconds{5});
}

void Keeper::flush(Records::Done done) {
  if (!open_) return done({});
  timer_.cancel();
  checkpoint_();
  sync(std::move(done));
}

}  // namespace blaster::xmlblaster
