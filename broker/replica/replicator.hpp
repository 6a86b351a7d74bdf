#pragma once

#include <deque>
#include <optional>
#include <string>

#include "broker/replica/member.hpp"
#include "broker/replica/scanner.hpp"

namespace blaster::replica {

// The leader's stream to one follower: entries and, where the log no longer reaches, a snapshot.
//
// A snapshot is a scan of the live records, sent between the entries that follow its start. The
// follower applies both, and no piece is older than an entry that it was told to apply before, so
// the records come out right without a frozen copy or a longer log.
class Replicator {
 public:
  // `common` is the part of each frame that all followers get.
  Replicator(Member& member, std::string name, const AppendRequest& common)
      : member_{member}, log_{member.log}, name_{std::move(name)}, common_{common} {}

  void receive(const AppendReply& reply);
  // Sends what the follower lacks, as far as the window allows.
  void pump();
  void heartbeat();
  void tick(Duration step);

  ReplicaId id() const { return {name_, reply_.token}; }
  const Progress& progress() const { return reply_.progress; }
  std::uint64_t answered() const { return reply_.round; }
  bool full() const { return reply_.full; }
  bool installing() const { return session_ != 0 && !progress().whole; }
  bool diverged() const { return diverged_; }

  // It has everything, or will in a moment if commits wait for it.
  bool near() const {
    return session_ != 0 && progress().whole && !snapshot_ && sent_ == log_.last() &&
           waited_ < member_.timeout();
  }
  // Its disk has been at the same write for too long.
  bool stalled() const { return waited_ > member_.sync_limit(unsynced_bytes_); }
  // It stalled a short while ago.
  bool on_probation() const { return probation_ > Duration{}; }

 private:
  void open(const AppendReply& reply, const Join& join);
  std::optional<EntryId> last_shared(const Join& join) const;
  bool window_open(std::size_t pieces) const;
  bool send_next();
  void begin_snapshot();
  void send(AppendKind kind, std::string_view entry);

  Member& member_;
  ReplicaLog& log_;
  std::string name_;
  const AppendRequest& common_;
  AppendReply reply_;
  std::uint64_t session_ = 0;
  std::optional<EntryId> sent_;  // Empty: it needs a snapshot.
  std::optional<DomainScanner> snapshot_;
  std::uint64_t frames_ = 0;
  std::deque<std::size_t> unsynced_;  // The sizes of the last frames.
  std::size_t unsynced_bytes_ = 0;
  bool diverged_ = false;  // It has committed entries that this leader lacks.
  Duration waited_{};
  Duration probation_{};
};

}  // namespace blaster::replica
