#pragma once

#include <list>
#include <map>
#include <set>
#include <tuple>

#include "broker/routing/routing_context.hpp"
#include "broker/session/lasting/group_holds.hpp"
#include "broker/session/lasting/session.hpp"

namespace blaster {

constexpr Millis kFullDiskPause{2000};

// A node's sessions of all protocols. Their home is the node's own store, so they work while it is
// cut off. One that has ended is no longer found, but lives until a later turn.
class Sessions {
 public:
  using Connect = std::function<std::unique_ptr<RequestSink>(ClientSink&, Login)>;
  // Protocol, name and user.
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Opened {
    Session* session = nullptr;
    bool resumed = false;
  };

  // Revives the stored sessions, with no client. Their feeds and clocks start on the next turn.
  Sessions(RoutingContext& node, Journal& journal, Connect connect);
  ~Sessions();

  // Takes the session of that name from its client, as if that one's connection had ended, or makes
  // one. With `fresh` the earlier one ends. Another user's is `forbidden` where logins are checked,
  // and elsewhere ends. Attach to it in the same turn.
  Result<Opened> open(std::string_view protocol, std::string_view name, Login login, bool fresh);
  // The same for a client that has its own connection to the core, so that the session needs none.
  // Other users may have sessions of this name. The limits on connections bound such sessions while
  // they are connected, so it is never refused: ask may_linger() before it is left.
  Session& join(std::string_view protocol, std::string_view name, const Login& login);
  bool may_linger(const std::string& user, std::size_t connection_quota) const {
    return !check_capacity(user, connection_quota, 0);
  }

  Session* find(std::string_view protocol, std::string_view name) const;  // Any user's.
  Session* find(std::string_view protocol, std::string_view name, std::string_view user) const;
  // In order of protocol and name, from those on, until told false. It must end none.
  void visit(std::string_view protocol, std::string_view name,
             absl::FunctionRef<bool(Session&)> visit) const {
    visit_from({protocol, name, {}}, visit);
  }
  void visit_from(const Key& first, absl::FunctionRef<bool(Session&)> visit) const;
  std::size_t size() const { return by_name_.size(); }
  std::size_t queued_bytes() const { return queued_bytes_; }

  // Calls `done` on a later turn, once what has been written is on disk: that a session has ended.
  void sync(std::function<void()> done);
  bool save_all();        // Takes the checkpoints that are to come. False if the disk is full.
  void policy_changed();  // Ends the sessions of users who have been removed.

 private:
  friend class GroupClaims;
  friend class Session;
  friend class SessionFeeds;
  friend class SessionRecords;

  static bool take_over(Session& earlier, const Login& login, bool fresh);
  Fault check_capacity(const std::string& user, std::size_t connection_quota,
                       std::size_t more) const;
  Session& add(std::uint64_t number, SessionHead head, ClaimsPtr claims);
  void retire(Session& session);
  void will_answered(Session& session);
  void checkpoint_within(Session& session, Millis delay);
  void take_checkpoints();
  void finish_turn();
  void dismantle();
  void discard(std::unique_ptr<Session> session);

  RoutingContext& node_;
  Journal& journal_;
  Connect connect_;
  SharedMessages shared_{journal_};
  GroupHolds holds_{node_.loop, journal_, connect_};
  std::size_t queued_bytes_ = 0;
  std::uint64_t last_number_ = 0;
  std::set<std::pair<Instant, Session*>> due_;       // Checkpoints.
  std::map<Key, std::unique_ptr<Session>> by_name_;  // Keys view their session's strings.
  std::map<std::string, std::size_t> by_user_;       // How many each has.
  std::vector<std::unique_ptr<Session>> retired_;
  std::map<std::uint64_t, std::unique_ptr<Session>> awaiting_wills_;  // Retired; by number.
  std::list<std::unique_ptr<Session>> dismantled_;  // Retired, with too many feeds for one turn.
  std::vector<std::function<void()>> synced_;
  Timer checkpoint_timer_{node_.loop, [this] { take_checkpoints(); }};
  Timer turn_timer_{node_.loop, [this] { finish_turn(); }};
  Timer dismantle_timer_{node_.loop, [this] { dismantle(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
