#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/replica/coordinator_client.hpp"
#include "broker/replica/frames.hpp"
#include "broker/replica/group.hpp"
#include "broker/replica/replica_log.hpp"

namespace blaster::replica {

// What a member knows of another. Its silence is measured in ticks of this member's own loop, so
// that a member that was itself held up blames nobody.
struct Peer {
  std::optional<MemberStatus> report;  // The last one, which may be from before the link went down.
  bool linked = false;                 // It has reported since the link last changed.
  Instant heard{};
  Duration quiet{};  // Since any bytes came.
  Duration mute{};   // Since a frame of this group came.
  Duration patience{};
};

// The state that a member's roles share.
struct Member {
  Member(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host, GroupSettings settings,
         const std::function<void()>& review);

  Duration timeout() const { return settings.election_timeout; }
  Duration tick() const { return timeout() / 8; }
  // How long a working disk may take over so many bytes.
  Duration sync_limit(std::size_t bytes) const;

  const std::string& self() const { return settings.self; }
  ReplicaId replica() const { return {self(), log.token()}; }
  bool belongs(const std::string& name) const;
  std::size_t majority() const { return settings.members.size() / 2 + 1; }

  // The report of another member that is being heard, or null.
  const MemberStatus* present(const std::string& name) const;
  // The member in that replica is being heard, still has that store, and takes entries.
  bool occupied(const ReplicaId& replica) const;
  // Names the members out of reach, if the others are no majority.
  std::optional<std::string> lost_majority() const;

  // The member's part ends at the next review, and it rejoins from a snapshot.
  void found_damage(std::string_view what);
  void say(Severity severity, std::string_view text) const;

  Loop& loop;
  GroupHost& host;
  GroupSettings settings;
  ReplicaLog log;
  CoordinatorClient coordinator_client;
  std::map<std::string, Peer> peers;
  DomainDiff domain_diff;
  std::optional<std::string> damage;  // Found since the last review.
  Timer review;                       // Settles roles, outside the calls of the host.
};

std::string listed(const Names& names);

}  // namespace blaster::replica
