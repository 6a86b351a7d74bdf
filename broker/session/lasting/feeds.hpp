#pragma once

#include <list>
#include <map>
#include <set>

#include "broker/base/loop.hpp"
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
  const std::map<std::uint64_t, Feed>& all() const { return by_number_; }  // Oldest first.
  // Gives a feed other options, under the same name.
  void amend(FeedOptions options);
  // Adds one that has been running elsewhere, and goes on from its cursors.
  void adopt(Feed feed);

  void deliver(const Delivery& delivery);
  void notify(const Event& event);
  void take_arrivals();
  bool waiting() const { return !arrivals_.empty(); }

 private:
  friend class Session;
  friend class SessionRecords;
  friend class Sessions;

  // An event that cannot be taken yet, or is behind one.
  struct Arrival {
    std::uint64_t feed = 0;
    std::string log;
    Slice messages;
    bool initial = false;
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

  Feed& add(Feed feed);
  Feed* numbered_feed(std::uint64_t number);
  void renew(Feed& feed, FeedOptions options, const Request& request, Done done);
  void start(const Feed& feed, Request request, Done done);
  void restart(Feed& feed);
  void note_unsaved(Feed& feed, bool urgent);
  void restart_all();
  void confirm(std::uint64_t number, bool is_new, Done done);
  void stop(std::string sub);
  void remove(Feed& feed);
  void set_membership(bool member);
  void replay(const Feed& feed, Request request);
  void finish_replays();

  void add_arrival(Arrival arrival);
  bool take(Arrival& arrival);
  void take_unscreened(Feed& feed, const Delivery& delivery);
  bool take_screened(Feed& feed, Arrival& arrival);
  void take_event(Feed& feed, Event& event);
  void enqueue(Feed& feed, std::string_view log, Pending&& pending);
  std::shared_ptr<PendingLease> borrow(Feed& feed, Position position);
  void repay(std::uint64_t number, GroupLoans& loans);
  void advance(Feed& feed, std::string_view log, const Slice& taken, bool urgent);

  Session& session_;
  std::map<std::uint64_t, Feed> by_number_;
  std::map<std::string_view, Feed*> by_name_;
  std::list<Arrival> arrivals_;
  std::unique_ptr<Replays> replays_;
  std::uint64_t last_number_ = 0;
  bool taking_ = false;
};

}  // namespace blaster
