#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/replica/replicator.hpp"

namespace blaster::replica {

// The leader's followers: which of them a commit waits for, and who is swapped in and out.
class InSyncSet {
 public:
  // `inherited` is the leader's first entry, which ends the log that it inherited.
  InSyncSet(Member& member, const AppendRequest& common, Index inherited);

  // Follows the record and the settings. Comes first in each step of the leader.
  void refresh();
  // Swaps in the members that have caught up, and swaps out those that hold up commits.
  void reseat(bool forming);

  void receive(const std::string& name, const AppendReply& ack);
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
  const Replicator* replicator_in(const ReplicaId& replica) const;
  bool works(const ReplicaId& replica) const;
  bool is_welcome(const Replicator& replicator) const;
  bool is_joining(const Replicator& replicator) const;
  bool has_majority() const;
  ReplicaIds choose(bool choosy) const;
  std::string describe(const std::string& name, const Replicator& replicator) const;

  Member& member_;
  const AppendRequest& common_;
  Index inherited_;
  GroupRecord record_;
  std::optional<ReplicaIds> proposed_;  // By all swaps since `record_`, none of which is settled.
  ReplicaIds awaited_;
  std::map<std::string, Replicator> feeds_;
};

}  // namespace blaster::replica
