#pragma once

#include <optional>
#include <string>

#include "broker/replica/member.hpp"

namespace blaster::replica {

// Takes one leader's entries and snapshots in one term.
//
// It acknowledges only what it has checked against the leader's log and synced, and opens a session
// only once the term is synced. Heartbeats are answered without waiting for the disk. A frame that
// is missing or does not fit starts a new session, so links may lose frames.
class Follower {
 public:
  Follower(Member& member, std::string leader, Term term)
      : member_{member}, log_{member.log}, leader_{std::move(leader)}, term_{term} {
    rejoin();
  }

  // Throws binary::Malformed, having changed no records.
  void receive(const AppendRequest& request, std::string_view entry);

  Term term() const { return term_; }
  const LeaderStatus& leader_status() const { return leader_status_; }
  const std::string& objection() const { return objection_; }

 private:
  void rejoin();
  bool take(const AppendRequest& request, std::string_view entry);
  bool take_entry(Index previous, const EntryHead& head, std::string_view entry);
  bool accepts(const Claims& claims);
  bool accepts_snapshot(const Claims& claims);
  void acknowledge_when_synced();
  void acknowledge();

  Member& member_;
  ReplicaLog& log_;
  std::string leader_;
  Term term_;
  LeaderStatus leader_status_;
  std::string objection_;
  std::uint64_t round_ = 0;

  std::uint64_t session_ = 0;
  bool established_ = false;  // The leader has used the session.
  std::uint64_t frames_ = 0;
  Index matched_ = 0;
  std::optional<Index> whole_at_;
  std::optional<Progress> synced_;
  Lifetime session_life_;
  Timer ack_timer_{member_.loop, [this] { acknowledge(); }};
};

}  // namespace blaster::replica
