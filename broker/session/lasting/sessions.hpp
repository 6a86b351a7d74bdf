#pragma once

#include <map>
#include <set>

#include "broker/link/node_context.hpp"
#include "broker/session/lasting/group_holds.hpp"
#include "broker/session/lasting/session.hpp"

namespace blaster {

// A node's sessions, by protocol and name. Their home is the node's own store, so they work while
// it is cut off. One that has ended is no longer found, but lives until a later turn.
class Sessions {
 public:
  using Connect = std::function<std::unique_ptr<RequestSink>(ClientSink&, Login)>;
  struct Opened {
    Session* session = nullptr;
    bool resumed = false;
  };

  // Revives the stored sessions, with no client. Their feeds and clocks start on the next turn.
  Sessions(NodeContext& node, Journal& journal, Connect connect);
  ~Sessions();

  // Takes the session of that name from its client, as if that one's connection had ended, or makes
  // one. With `fresh` the earlier one ends. Another user's is `forbidden` where logins are checked,
  // and elsewhere ends. Attach to it in the same turn.
  Result<Opened> open(std::string_view protocol, std::string_view name, Login login, bool fresh);
  Session* find(std::string_view protocol, std::string_view name) const;
  // In order of protocol and name, from those on, until told false. It must end none.
  void visit(std::string_view protocol, std::string_view name,
             absl::FunctionRef<bool(Session&)> visit) const;
  std::size_t size() const { return by_name_.size(); }
  std::size_t queued_bytes() const { return queued_bytes_; }

  // Calls `done` on a later turn, once what has been written is on disk: that a session has ended.
  void sync(std::function<void()> done);
  bool save_all();  // Takes the checkpoints that are to come. False if the disk is full.

 private:
  friend class Session;
  friend class SessionFeeds;
  friend class SessionRecords;
  using Key = std::pair<std::string_view, std::string_view>;  // Of the session's own strings.

  Fault check_capacity(const Login& login) const;
  Session& add(std::uint64_t number, SessionHead head, Login login);
  void retire(Session& session);
  void checkpoint_within(Session& session, Millis delay);
  void take_checkpoints();
  void finish_turn();

  NodeContext& node_;
  Journal& journal_;
  Connect connect_;
  SharedMessages shared_{journal_};
  GroupHolds holds_{node_.loop, journal_, connect_};
  std::size_t queued_bytes_ = 0;
  std::uint64_t last_number_ = 0;
  std::set<std::pair<Instant, Session*>> due_;  // Checkpoints.
  std::map<Key, std::unique_ptr<Session>> by_name_;
  std::map<std::string, std::size_t> by_user_;  // How many each has.
  std::vector<std::unique_ptr<Session>> retired_;
  std::vector<std::function<void()>> synced_;
  Timer checkpoint_timer_{node_.loop, [this] { take_checkpoints(); }};
  Timer turn_timer_{node_.loop, [this] { finish_turn(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
