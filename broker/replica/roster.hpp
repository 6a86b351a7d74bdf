#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/replica/feed.hpp"

namespace blaster::replica {

// The leader's followers: which of them a commit waits for, and who is swapped in and out.
class Roster {
 public:
  // `inherited` is the leader's first entry, which ends the log that it inherited.
  Roster(Member& member, const Lead& common, Index inherited);

  // Follows the record and the settings. Comes first in each step of the leader.
  void refresh();
  // Swaps in the members that have caught up, and swaps out those that hold up commits.
  void reseat(bool forming);

  void receive(const std::string& name, const Ack& ack);
  void pump();
  void beat();
  void tick(Duration step);

  Index committable(Index own) const;
  bool confirmed(std::uint64_t round) const;
  // The in-sync members are a majority, and all that are awaited answer.
  bool able() const;
  bool full() const;
  bool forming() const { return record_.forming; }
  // How far the slowest member has synced; with `present_only`, of those that can be reached.
  Index slowest(bool present_only) const;
  // An in-sync member that has the whole log and would lead: `wanted`, or any if that is empty.
  std::optional<std::string> successor(const std::string& wanted = {}) const;
  // Why the group cannot commit, or else why a member is not in sync.
  std::optional<std::string> problem() const;

 private:
  const Feed* feed_in(const Seat& seat) const;
  bool works(const Seat& seat) const;
  bool is_welcome(const Feed& feed) const;
  bool is_joining(const Feed& feed) const;
  bool has_majority() const;
  Seats choose(bool choosy) const;
  std::string describe(const std::string& name, const Feed& feed) const;

  Member& member_;
  const Lead& common_;
  Index inherited_;
  Record record_;
  std::optional<Seats> proposed_;  // By all swaps since `record_`, none of which is settled.
  Seats awaited_;
  std::map<std::string, Feed> feeds_;
};

}  // namespace blaster::replica
