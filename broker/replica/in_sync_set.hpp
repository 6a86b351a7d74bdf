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
  InSyncSet(Member& member, const AppendRequest& common, Index inherited)
      : member_{member},
        common_{common},
        inherited_{inherited},
        record_{member.log.record()},
        awaited_{record_.in_sync} {}

  // Follows the record and the settings. Comes first in each step of the leader.
  void refresh();
  // Swaps in the members that have caught up, and swaps out those that hold up commits.
  void update_record(bool forming);

  void receive(const std::string& name, const AppendReply& reply) {
    if (auto* replicator = find_or_null(replicators_, name)) replicator->receive(reply);
  }
  void pump() {
    for (auto& [name, replicator] : replicators_) replicator.pump();
  }
  void heartbeat();
  void tick(Duration step) {
    for (auto& [name, replicator] : replicators_) replicator.tick(step);
  }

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
  const Replicator* replicator_of(const ReplicaId& id) const;
  bool works(const ReplicaId& id) const;
  bool is_welcome(const Replicator& replicator) const;
  bool is_joining(const Replicator& replicator) const;
  bool has_majority() const;
  ReplicaIds choose(bool strict) const;
  std::string describe(const std::string& name, const Replicator& replicator) const;

  Member& member_;
  const AppendRequest& common_;
  Index inherited_;
  GroupRecord record_;
  std::optional<ReplicaIds> proposed_;  // By all swaps since `record_`, none of which is settled.
  ReplicaIds awaited_;
  std::map<std::string, Replicator> replicators_;
};

}  // namespace blaster::replica
