#pragma once

// How sessions are stored. This is the store's format.
//
//   's' 'm' number                    a large message, which any number of sessions wait with
//   's' 'h' ...                       see group_holds.hpp
//   's' 's' session kind(1) number    a session's head, claims, feeds, deliveries and writes
//   's' 'w' dedupe key                a will that has been published, until that is answered

#include <map>
#include <set>
#include <vector>

#include "broker/base/journal.hpp"
#include "broker/session/lasting/feed.hpp"

namespace blaster {

class Session;
class Sessions;

struct SessionHead {
  std::string protocol;
  std::string name;
  std::string user;
  std::int64_t linger = 0;
  std::int64_t left_millis = 0;  // When its connection ended; 0 while it has one.
  PendingQueue::Shape shape;
  std::string will;  // A Will, encoded.
  std::int64_t will_delay = 0;
  std::string data;
  std::string claims;  // Those of its last login, encoded; empty if that had no token.

  static void fields(auto& self, auto&& visit) {
    visit(1, "protocol", self.protocol);
    visit(2, "name", self.name);
    visit(3, "user", self.user);
    visit(4, "linger", self.linger);
    visit(5, "leftMillis", self.left_millis);
    visit(6, "shape", self.shape);
    visit(7, "will", self.will);
    visit(8, "willDelay", self.will_delay);
    visit(9, "data", self.data);
    visit(10, "claims", self.claims);
  }
};

// A session as a producer, and the numbers that it has given its client's tags.
struct NumberedWrites {
  std::string producer;
  std::uint64_t last = 0;
  std::map<std::uint64_t, std::uint64_t> by_tag;
  bool unsaved = false;

  std::string key(std::uint64_t number) const {
    return '~' + producer + '~' + std::to_string(number);
  }
};

// The large messages that wait in stored sessions, each in one record.
class SharedMessages {
 public:
  explicit SharedMessages(Journal& journal) : journal_{journal} {}

  std::uint64_t hold(const Slice& message);  // Returns its number.
  void release(std::uint64_t number);

  // At the start: load(), then hold_loaded() for each use, then drop_unused().
  void load(const std::function<void(std::string_view key)>& lost);
  const Slice* hold_loaded(std::uint64_t number);
  void drop_unused();

 private:
  struct Held {
    std::string identity;
    Slice message;  // Only while the sessions are revived.
    std::size_t uses = 0;
  };

  Journal& journal_;
  std::map<std::uint64_t, Held> by_number_;
  std::map<std::string, std::uint64_t> by_identity_;
  std::uint64_t last_number_ = 0;
};

// One stored session's records, and which of them are out of date.
class SessionRecords {
 public:
  explicit SessionRecords(Session& session) : session_{session} {}

  // Makes the table's sessions from the journal. What is damaged is reported and dropped.
  static void revive(Sessions& table);

  // The will outlives its session's records until its write is safe. If a crash comes first, a
  // session without a client is revived for it, which ends at once.
  static std::string will_key(std::string_view dedupe);
  void keep_will(std::string_view dedupe) const;

  // All of it goes into one batch. On a full disk, what would take more room is left for later.
  Fault checkpoint();
  void note_mark(const Pending& pending);
  void remove(const Pending& pending);
  void remove(const Feed& feed);
  void remove_all();

  bool head_unsaved = true;
  std::vector<std::uint64_t> unsaved_feeds;
  std::optional<Instant> due;  // The next checkpoint.

 private:
  static Session* revive_session(Sessions& table, std::uint64_t number, std::string_view value);
  static void revive_wills(Sessions& table, const std::function<void(std::string_view)>& lost);
  void revive_part(std::string_view key, std::string_view value);
  void revive_pending(std::uint64_t number, std::string_view value);
  bool needs_space() const;
  void put(Pending& pending);
  void put_claims();
  void put_feeds();
  void put_writes();
  std::string key(char kind, std::uint64_t number = 0) const;

  Session& session_;
  std::uint64_t checkpointed_ = 0;  // Deliveries up to this one are stored, if they need to be.
  std::set<std::uint64_t> marked_;  // Those among them whose mark has changed.
  bool exists_ = false;
};

}  // namespace blaster
