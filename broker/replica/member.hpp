#pragma once

#include <fmt/format.h>

#include <map>
#include <optional>
#include <string>

#include "broker/base/names.hpp"
#include "broker/replica/coordinator_client.hpp"
#include "broker/replica/frames.hpp"

namespace blaster::replica {

// What a member knows of another. Its silence is measured in ticks of this member's own loop, so
// that a member that was itself held up blames nobody.
struct Peer {
  std::optional<MemberStatus> status;  // The last one, which may be from before the link went down.
  bool linked = false;                 // It has sent its status since the link last changed.
  Instant heard{};
  Duration quiet{};  // Since any bytes came.
  Duration mute{};   // Since a frame of this group came.
  Duration grace{};  // Added to both limits on silence; see LeaderStatus.
};

// The state that a member's roles share.
struct Member {
  Member(Loop& loop, Disk& disk, Coordinator& service, GroupHost& host, GroupSettings settings,
         const std::function<void()>& review)
      : loop{loop},
        host{host},
        settings{std::move(settings)},
        log{loop, disk, this->settings},
        coordinator{loop, service, this->settings, log, review},
        review{loop, review} {}

  static constexpr std::size_t kSlowDiskBytesPerMilli = 8 << 10;
  // Other traffic on a link shows life behind a long frame, but not for ever.
  static constexpr int kMuteTimeouts = 16;

  Duration timeout() const { return settings.election_timeout; }
  Duration tick() const { return timeout() / 8; }
  // How long a working disk may take over so many bytes.
  Duration sync_limit(std::size_t bytes) const {
    return 4 * timeout() + Millis{bytes / kSlowDiskBytesPerMilli};
  }

  const std::string& self() const { return settings.self; }
  ReplicaId id() const { return {self(), log.token()}; }
  bool belongs(const std::string& name) const { return holds(settings.members, name); }
  std::size_t majority() const { return settings.members.size() / 2 + 1; }

  // Since this member started, a leader has found its log complete. One of a term that had already
  // ended by then does not count: it may know as little as an old copy of the store does.
  bool checked() const { return first_term != 0 && checked_in >= first_term; }

  // The status of another member that is being heard, or null.
  const MemberStatus* present(const std::string& name) const {
    const auto* peer = find_or_null(peers, name);
    if (peer == nullptr || !peer->linked || !peer->status ||
        peer->quiet >= timeout() + peer->grace ||
        peer->mute >= kMuteTimeouts * timeout() + peer->grace) {
      return nullptr;
    }
    return &*peer->status;
  }

  // That member is being heard, still has that store, and takes entries.
  bool is_available(const ReplicaId& id) const {
    if (id.member == self()) return id.token == log.token();
    const auto* status = present(id.member);
    return status != nullptr && status->token == id.token && status->objection.empty();
  }

  // Names the members out of reach, if the others are no majority.
  std::optional<std::string> lost_majority() const {
    Names away;
    for (const auto& [name, peer] : peers) {
      if (present(name) == nullptr) away.push_back(name);
    }
    if (settings.members.size() - away.size() >= majority()) return std::nullopt;
    return fmt::format(
        "the majority is lost: {} cannot reach {}, and {} of the {} members are needed", self(),
        join_names(away), majority(), settings.members.size());
  }

  // The member's part ends at the next review, and it rejoins from a snapshot.
  void found_damage(std::string_view what) {
    damage = what;
    review.soon();
  }

  void log_line(Severity severity, std::string_view text) const {
    loop.log(severity, fmt::format("group {}: {}", settings.name, text));
  }

  Loop& loop;
  GroupHost& host;
  GroupSettings settings;
  ReplicaLog log;
  CoordinatorClient coordinator;
  std::map<std::string, Peer> peers;
  DomainDiff domain_diff;
  Term first_term = 0;  // In the first record that the coordinator gave since the start.
  Term checked_in = 0;
  Term stood_for = 0;                 // Since the start.
  std::optional<std::string> damage;  // Found since the last review.
  Timer review;                       // Settles roles, outside the calls of the host.
};

}  // namespace blaster::replica
