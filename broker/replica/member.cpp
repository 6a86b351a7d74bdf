#include "broker/replica/member.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace blaster::replica {
namespace {

constexpr std::size_t kSlowDiskBytesPerMilli = 8 << 10;

// Other traffic on a link shows life behind a long frame, but not for ever.
constexpr int kMuteTimeouts = 16;

}  // namespace

Member::Member(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host,
               GroupSettings settings, const std::function<void()>& review)
    : loop{loop},
      host{host},
      settings{std::move(settings)},
      log{loop, disk, this->settings},
      coordinator_client{loop, coordinator, this->settings, log, review},
      review{loop, review} {}

Duration Member::sync_limit(std::size_t bytes) const {
  return 4 * timeout() + Millis{bytes / kSlowDiskBytesPerMilli};
}

bool Member::belongs(const std::string& name) const {
  const auto& members = settings.members;
  return std::find(members.begin(), members.end(), name) != members.end();
}

const MemberStatus* Member::present(const std::string& name) const {
  const auto found = peers.find(name);
  if (found == peers.end()) return nullptr;
  const auto& peer = found->second;
  if (!peer.linked || !peer.report || peer.quiet >= timeout() + peer.patience ||
      peer.mute >= kMuteTimeouts * timeout() + peer.patience) {
    return nullptr;
  }
  return &*peer.report;
}

bool Member::occupied(const ReplicaId& replica) const {
  if (replica.member == self()) return replica.token == log.token();
  const auto* report = present(replica.member);
  return report != nullptr && report->token == replica.token && report->objection.empty();
}

std::optional<std::string> Member::lost_majority() const {
  Names away;
  for (const auto& [name, peer] : peers) {
    if (present(name) == nullptr) away.push_back(name);
  }
  if (settings.members.size() - away.size() >= majority()) return std::nullopt;
  return fmt::format(
      "the majority is lost: {} cannot reach {}, and {} of the {} members are needed", self(),
      listed(away), majority(), settings.members.size());
}

void Member::found_damage(std::string_view what) {
  damage = what;
  review.soon();
}

void Member::say(Severity severity, std::string_view text) const {
  loop.log(severity, fmt::format("group {}: {}", settings.name, text));
}

std::string listed(const Names& names) { return fmt::format("{}", fmt::join(names, ", ")); }

}  // namespace blaster::replica
