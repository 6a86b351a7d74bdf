#pragma once

#include <deque>

#include "broker/session/lasting/pending_queue.hpp"
#include "client/wire/request.hpp"

namespace blaster {

// How far a feed has read one log.
struct FeedCursor {
  std::string domain;
  std::string log;
  Seq seq = 0;
  bool doubted = false;   // Its domain has had a gap since, so the log may be gone.
  std::int64_t time = 0;  // As in LogCursor.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "log", self.log);
    visit(3, "seq", self.seq);
    visit(4, "doubted", self.doubted);
    visit(5, "time", self.time);
  }
};

// Which of a feed's messages wait in the queue until they are acknowledged. The others go straight
// to the client, a slice at a time, or nowhere while there is none. The numbers are stored.
enum class Tracking : std::uint8_t {
  none,
  persistent,  // Others are queued too while some wait, so that they keep their order.
  all,
};

// What a gateway chooses about a feed, beside what a `subscribe` says.
struct FeedOptions {
  std::string name;  // Unique in its session.
  Tracking tracking{};
  bool screened = false;       // SessionClient::screen sees each message and erasure first.
  bool confirm_first = false;  // Nothing comes until the subscribe's `done` has been called.
  // It takes over what a durable group gives it, which then goes to no other such member.
  bool keeps = false;
  // Its initial values do not come again after a crash, or after a `gap` with `reset`.
  bool values_once = false;
  // An `error` that will not pass by itself suspends it, and does not end it.
  bool suspends = false;
  std::string label;  // Goes with each of its deliveries.
  std::string data;   // Only the gateway reads it.

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "tracking", self.tracking);
    visit(3, "screened", self.screened);
    visit(4, "label", self.label);
    visit(5, "data", self.data);
    visit(6, "keeps", self.keeps);
    visit(20, "valuesOnce", self.values_once);
    visit(21, "suspends", self.suspends);
  }
};

// What a member of a durable group has been given. The group takes an `ack` for all that came
// before too, while a client may acknowledge in any order.
class GroupLoans {
 public:
  std::uint64_t add(Position position);  // Returns the loan's number.
  // Returns whether `due` has just come to hold something.
  bool settle(std::uint64_t loan);

  std::optional<Position> due;  // All up to here is settled, and the group has not been told.

 private:
  std::deque<std::pair<Position, bool>> loans_;  // With whether each is settled.
  std::uint64_t first_ = 0;
};

// A session's subscription. It lasts as long as the session, and goes on from its cursors after a
// restart. One in a `group` is a member only while the client is connected.
struct Feed {
  FeedOptions options;
  std::string request;              // The `subscribe`, encoded.
  std::int64_t created_millis = 0;  // Logs that have no cursor are read from here.
  std::vector<FeedCursor> cursors;
  // Initial values come in the order of their `seq`. These are the last that it has taken, for logs
  // whose cursor has not passed them.
  std::vector<Position> last_values;
  bool behind = false;  // See Subscription::Options::behind.
  // The core has refused or ended it. Each SessionFeeds::review() tries to begin it anew.
  bool suspended = false;

  // These are not stored.
  std::uint64_t number = 0;
  Label label;
  bool grouped = false;
  bool leased = false;  // Its group gives another member what this one does not acknowledge.
  std::shared_ptr<GroupLoans> loans;  // Of its present membership.
  std::uint32_t membership = 0;       // Which of the client's connections that is for.
  std::uint32_t dirty_arrivals = 0;   // They wait in memory, so it is behind by these too.
  bool behind_at_core = false;
  bool running = false;      // The core has its subscription.
  bool retrying = false;     // It was suspended, so another refusal is no news.
  bool interrupted = false;  // It is to start again from its place; see SessionFeeds::interrupt().
  bool lacks_room = false;   // It is waiting out a passing refusal, and the log has been told.
  bool confirming = false;
  bool skips_values = false;
  bool unsaved = false;
  bool stored = false;

  // Returns whether the log is new to it.
  bool advance(std::string_view domain, std::string_view log, Seq seq, std::int64_t time);
  void note_values(std::string_view log, Seq last);
  Seq last_value_in(std::string_view log) const;  // 0 if there is none.
  void note_gap(const Event& gap);

  static void fields(auto& self, auto&& visit) {
    visit(1, "options", self.options);
    visit(2, "request", self.request);
    visit(3, "createdMillis", self.created_millis);
    visit(4, "cursors", self.cursors);
    visit(5, "lastValues", self.last_values);
    visit(6, "behind", self.behind);
    visit(7, "suspended", self.suspended);
  }
};

}  // namespace blaster
