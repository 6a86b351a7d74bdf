#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/replica/member.hpp"
#include "broker/replica/rules.hpp"

namespace blaster::replica {

// What a member does while the group has no leader: founds it, stands, or recovers it at an
// operator's order. The coordinator's swap picks the winner; the rest here keeps members from
// deposing a leader that others still hear, from leading on an old copy of their store, and from
// standing all at once.
class Election {
 public:
  explicit Election(Member& member) : member_{member} {}

  void tick(Duration step) { supported_for_ += step; }
  void reset() { supported_for_ = {}; }

  // Swaps in a new record if the time has come. `own` is this member's status.
  void consider(const MemberStatus& own);
  // Why there is no leader.
  std::string problem(const MemberStatus& own) const;

 private:
  using Statuses = std::map<std::string, const MemberStatus*>;

  Statuses statuses(const MemberStatus& own) const;
  std::optional<std::string> obstacle_to_founding(const Statuses& statuses) const;
  void propose(const GroupRecord& record);
  void found(const Statuses& statuses);

  const Names& consulted() const {
    const auto& named = member_.coordinator.consulted();
    return named.empty() ? member_.settings.members : named;
  }

  Result<std::string> best_survivor(const Statuses& statuses) const;
  void recover(const Statuses& statuses);
  bool is_supported(const Statuses& statuses) const;
  Witnesses witnesses(const Statuses& statuses) const;
  bool trusts_own_log(const Statuses& statuses) const;
  Duration turn(const Statuses& statuses) const;
  void stand(const Statuses& statuses);
  std::string no_candidate(const Statuses& statuses) const;
  std::string remedy() const;

  Member& member_;
  Duration supported_for_{};  // How long a majority has heard no leader.
};

}  // namespace blaster::replica
