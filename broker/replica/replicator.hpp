#pragma once

#include <deque>
#include <optional>
#include <string>

#include "broker/replica/member.hpp"
#include "broker/replica/scanner.hpp"

namespace blaster::replica {

// The leader's line to one follower: entries and, where the log no longer reaches, a snapshot.
//
// A snapshot is a scan of the live records, sent between the entries that follow its start. The
// follower applies both, and no piece is older than an entry that it was told to apply before, so
// the records come out right without a frozen copy or a longer log.
class Replicator {
 public:
  // `common` is the part of each frame that all followers get.
  Replicator(Member& member, std::string name, const AppendRequest& common);

  void receive(const AppendReply& ack);
  // Sends what the follower lacks, as far as the window allows.
  void pump();
  void beat();
  void tick(Duration step);

  ReplicaId replica() const { return {name_, ack_.token}; }
  const Progress& progress() const { return ack_.progress; }
  std::uint64_t answered() const { return ack_.round; }
  bool full() const { return ack_.full; }
  bool installing() const { return session_ != 0 && !progress().whole; }
  bool diverged() const { return diverged_; }

  // It has everything, or will in a moment if commits wait for it.
  bool near() const;
  // Its disk has been at the same write for too long.
  bool stalled() const { return waited_ > member_.sync_limit(unsynced_bytes_); }
  // It stalled a short while ago.
  bool resting() const { return rest_ > Duration{}; }

 private:
  void open(const AppendReply& ack, const Join& join);
  std::optional<EntryId> last_shared(const Join& join) const;
  bool has_room(std::size_t pieces) const;
  bool send_next();
  void begin_snapshot();
  void send(AppendKind kind, std::string_view entry);

  Member& member_;
  ReplicaLog& log_;
  std::string name_;
  const AppendRequest& common_;
  AppendReply ack_;
  std::uint64_t session_ = 0;
  std::optional<EntryId> sent_;  // Empty: it needs a snapshot.
  std::optional<Scanner> snapshot_;
  std::uint64_t frames_ = 0;
  std::deque<std::size_t> unsynced_;  // The sizes of the last frames.
  std::size_t unsynced_bytes_ = 0;
  bool diverged_ = false;  // It has committed entries that this leader lacks.
  Duration waited_{};
  Duration rest_{};
};

}  // namespace blaster::replica
