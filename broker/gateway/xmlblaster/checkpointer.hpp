#pragma once

#include <functional>
#include <set>
#include <string>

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
               std::function<void()> checkpoint);

  void open() { open_ = persistent_ = true; }
  // For a session that is not persistent, but in which persistent messages wait for a client.
  void open_for_updates() { open_ = true; }
  bool persistent() const { return persistent_; }
  void adopt(const RecordName& name) { names_.insert(name); }  // One that was revived.
  void discard();                                              // Removes them all, and closes.

  void put(RecordName::Kind kind, std::uint64_t number, std::string head, std::string payload = {});
  void remove(RecordName::Kind kind, std::uint64_t number);

  void checkpoint_soon();
  void checkpoint_eventually();
  // Takes a checkpoint now. If closed, it calls `done` at once.
  void flush(SessionStore::Done done);
  void sync(SessionStore::Done done) { store_.sync(std::move(done)); }

 private:
  Loop& loop_;
  SessionStore& store_;
  std::uint64_t session_;
  std::function<void()> checkpoint_;
  bool open_ = false;
  bool persistent_ = false;
  std::set<RecordName> names_;
  Timer timer_;
};

}  // namespace blaster::xmlblaster
