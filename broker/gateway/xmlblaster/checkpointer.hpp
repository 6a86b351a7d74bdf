#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>

#include "broker/gateway/xmlblaster/session_store.hpp"

namespace blaster::xmlblaster {

// One session's records. It does nothing until it is opened.
//
// A checkpoint stores the persistent updates that wait, and after them each subscription's position
// in the logs. So at any crash an update is acknowledged, or in a record, or still ahead of the
// stored position. An update that is acknowledged before the next checkpoint is never stored.
class Checkpointer {
 public:
  Checkpointer(Loop& loop, SessionStore& store, std::uint64_t session,
               std::function<void()> checkpoint)
      : loop_{loop}, store_{store}, session_{session}, checkpoint_{std::move(checkpoint)} {}

  void open() { open_ = persistent_ = true; }
  // For a session that is not persistent, but in which persistent messages wait for a client.
  void open_for_updates() { open_ = true; }
  bool persistent() const { return persistent_; }
  void adopt(const RecordName& name) { names_.insert(name); }  // One that was revived.

  // Removes them all, and closes.
  // The session's own record goes first, so a crash leaves none of it rather than a part.
  void discard() {
    open_ = false;
    timer_.cancel();
    for (const auto& name : std::exchange(names_, {})) store_.remove(name);
  }

  void put(RecordName::Kind kind, std::uint64_t number, std::string head,
           std::string payload = {}) {
    const RecordName name{session_, kind, number};
    names_.insert(name);
    store_.put({name, std::move(head), std::move(payload)});
  }

  void remove(RecordName::Kind kind, std::uint64_t number) {
    const RecordName name{session_, kind, number};
    if (names_.erase(name) > 0) store_.remove(name);
  }

  void checkpoint_soon() { checkpoint_within(Millis{100}); }
  void checkpoint_eventually() { checkpoint_within(Millis{5000}); }

  // Takes a checkpoint now. If closed, it calls `done` at once.
  void flush(SessionStore::Done done) {
    if (!open_) return done({});
    timer_.cancel();
    checkpoint_();
    sync(std::move(done));
  }

  void sync(SessionStore::Done done) { store_.sync(std::move(done)); }

 private:
  void checkpoint_within(Millis delay) {
    if (open_) timer_.by(loop_.now() + delay);
  }

  Loop& loop_;
  SessionStore& store_;
  std::uint64_t session_;
  std::function<void()> checkpoint_;
  bool open_ = false;
  bool persistent_ = false;
  std::set<RecordName> names_;
  Timer timer_{loop_, checkpoint_};
};

}  // namespace blaster::xmlblaster
