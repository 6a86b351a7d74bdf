#pragma once

#include <list>
#include <map>
#include <set>

#include "broker/base/loop.hpp"
#include "broker/session/lasting/group_claims.hpp"
#include "broker/session/lasting/session_client.hpp"

namespace blaster {

class Session;

// A session's feeds. Each is one subscription of its connection, whose events this takes in order:
// into the queue or straight to the client, and then into the feed's cursor.
class SessionFeeds {
 public:
  using Done = std::function<void(const Fault&)>;

  explicit SessionFeeds(Session& session) : session_{session} {}

  void subscribe(FeedOptions options, Request request, Done done);
  bool remove(std::string_view name);
  const Feed* find(std::string_view name) const;
  const Feed* first_from(std::string_view name) const;  // In order of name; null past the last.
  const std::map<std::uint64_t, Feed>& all() const { return by_number_; }  // Oldest first.
  // Gives a feed other options, under the same name.
  void amend(FeedOptions options);
  // Adds one that has been running elsewhere, and goes on from its cursors.
  void adopt(Feed feed);
  // Starts the feeds that should run and do not, suspended ones included, and stops those that
  // should not. With many feeds that takes several turns.
  void review();

  void deliver(const Delivery& delivery);
  void notify(const Event& event);
  std::optional<bool> was_behind(std::string_view sub) const;
  void note_behind(std::string_view sub, bool behind);
  void take_arrivals();
  bool waiting() const { return !arrivals_.empty(); }

 private:
  friend class GroupClaims;
  friend class Session;
  friend class SessionRecords;
  friend class Sessions;

  // An event that cannot be taken yet, or is behind one.
  struct Arrival {
    std::uint64_t feed = 0;
    std::string log;
    Slice messages;
    bool initial = false;
    bool replayed = false;
    bool dirty = false;            // It is one of its feed's `dirty_arrivals`.
    std::unique_ptr<Event> event;  // If it is not a delivery.
  };
  // Second subscriptions, which bring a feed's initial values again.
  struct Replays {
    static constexpr char kPrefix = 'r';  // Of their names at the core, before the feed's number.

    Replays(Loop& loop, std::function<void()> finish) : timer{loop, std::move(finish)} {}
    std::set<std::uint64_t> feeds;
    bool active = false;  // One has brought a value since the timer was set.
    Timer timer;
  };
  struct Interruptions {
    Interruptions(Loop& loop, std::function<void()> finish) : timer{loop, std::move(finish)} {}
    std::set<std::uint64_t> feeds;
    Timer timer;
  };

  using ClaimsByFeed = std::map<std::uint64_t, GroupClaims>;

  Feed& add(Feed feed);
  Feed* numbered_feed(std::uint64_t number);
  void renew(Feed& feed, FeedOptions options, const Request& request, Done done);
  void start(Feed& feed, Request request, Done done);
  void restart(Feed& feed);
  void note_unsaved(Feed& feed, bool urgent);
  void review_between(std::uint64_t after, std::uint64_t through);
  void review(Feed& feed);
  void connection_changed();
  void suspend(Feed& feed);
  // After the pause it starts again from its place, and keeps its hold on its group meanwhile.
  void interrupt(Feed& feed, Millis pause);
  void finish_interruptions();
  void drop_arrivals(Feed& feed);
  void end_dirty_reads(Feed& feed);
  void confirm(std::uint64_t number, bool is_new, Done done);
  void stop(std::string sub);
  void remove(Feed& feed);
  void replay(const Feed& feed, Request request);
  void finish_replays();
  // For a session that has ended. False if it needs another turn.
  bool dismantle();

  // In feed_events.cpp.
  void route(Feed& feed, const Delivery& delivery, bool replayed);
  void add_arrival(Arrival arrival);
  bool take(Arrival& arrival);
  void take_unscreened(Feed& feed, const Delivery& delivery, bool replayed);
  bool take_screened(Feed& feed, Arrival& arrival);
  void take_event(Feed& feed, Event& event);
  void take_error(Feed& feed, const Event& error);
  void wait_for_room(Feed& feed, const Error& refusal);
  void enqueue(Feed& feed, std::string_view log, Pending&& pending);
  void advance(Feed& feed, std::string_view log, const Slice& taken, bool urgent);
  bool may_be_overtaken(std::string_view log, const Slice& messages) const;
  void update_behind(Feed& feed);

  // In feed_groups.cpp.
  void withdraw(Feed& feed);  // Ends its subscription at the core.
  void enqueue_leased(Feed& feed, std::string_view log, Pending&& pending);
  std::shared_ptr<PendingLease> borrow(Feed& feed, Position position);
  void repay(Feed& feed);
  GroupClaims* claims_of(std::uint64_t number);
  GroupClaims& claims_for(std::uint64_t number);
  void release_hold(const Feed& feed);
  void abandon_claims();
  void list_holds(std::vector<std::string_view>& requests) const;

  Session& session_;
  std::map<std::uint64_t, Feed> by_number_;
  std::map<std::string_view, Feed*> by_name_;
  std::list<Arrival> arrivals_;
  // Most sessions need none of these four.
  std::unique_ptr<Replays> replays_;
  std::unique_ptr<Interruptions> interruptions_;
  std::unique_ptr<ClaimsByFeed> claims_;
  std::unique_ptr<Timer> review_timer_;
  std::uint64_t last_number_ = 0;
  std::uint32_t membership_ = 0;  // Rises whenever the client comes or goes.
  bool taking_ = false;
};

}  // namespace blaster
