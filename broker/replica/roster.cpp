#include "broker/replica/roster.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "broker/replica/rules.hpp"

namespace blaster::replica {

Roster::Roster(Member& member, const Lead& common, Index inherited)
    : member_{member},
      common_{common},
      inherited_{inherited},
      record_{member.log.record()},
      awaited_{record_.in_sync} {}

void Roster::refresh() {
  const auto& known = member_.log.record();
  if (known.term == record_.term && known.version > record_.version) {
    record_ = known;
    proposed_.reset();
    awaited_ = record_.in_sync;
  }
  std::erase_if(feeds_, [&](const auto& feed) { return !member_.peers.contains(feed.first); });
  for (const auto& [name, peer] : member_.peers) feeds_.try_emplace(name, member_, name, common_);
}

void Roster::reseat(bool forming) {
  if (!member_.registrar.ready() || member_.registrar.record() != record_) return;
  auto seats = choose(true);
  if (seats.size() < member_.majority()) seats = choose(false);
  if (seats.size() < member_.majority()) seats = record_.in_sync;
  // A swap whose fate is unknown is settled by another, even one that changes nothing.
  if (seats == record_.in_sync && forming == record_.forming && !proposed_) return;

  proposed_ = rules::awaited(seats, proposed_.value_or(Seats{}));
  awaited_ = rules::awaited(record_.in_sync, *proposed_);
  auto next = record_;
  ++next.version;
  next.in_sync = std::move(seats);
  next.forming = forming;
  member_.registrar.swap(next);
}

Seats Roster::choose(bool choosy) const {
  Seats seats{member_.seat()};
  for (const auto& [name, feed] : feeds_) {
    const auto* report = member_.present(name);
    if (report == nullptr || (choosy && report->leaving)) continue;
    Seat seat{name, report->token};
    if (!works(seat)) continue;
    const bool enters =
        feed.seat() == seat && feed.progress().whole && (!choosy || is_welcome(feed)) &&
        rules::may_enter(feed.progress().synced, member_.log.committed(), inherited_);
    if (enters || record_.seats(seat)) seats.push_back(std::move(seat));
  }
  std::sort(seats.begin(), seats.end());
  return seats;
}

const Feed* Roster::feed_in(const Seat& seat) const {
  const auto found = feeds_.find(seat.member);
  return found != feeds_.end() && found->second.seat() == seat ? &found->second : nullptr;
}

bool Roster::works(const Seat& seat) const {
  const auto found = feeds_.find(seat.member);
  return member_.occupied(seat) &&
         (found == feeds_.end() || !(found->second.stalled() || found->second.diverged()));
}

// Others enter only to make up a majority: they would slow the group, or fill it.
bool Roster::is_welcome(const Feed& feed) const {
  const auto* report = member_.present(feed.seat().member);
  return report != nullptr && !report->leaving && !feed.resting() && !feed.full();
}

// Under steady load a member is always an entry behind, unless commits wait for it.
bool Roster::is_joining(const Feed& feed) const {
  return !record_.seats(feed.seat()) && feed.near() && member_.occupied(feed.seat()) &&
         is_welcome(feed) && member_.registrar.outage().empty();
}

void Roster::receive(const std::string& name, const Ack& ack) {
  if (const auto found = feeds_.find(name); found != feeds_.end()) found->second.receive(ack);
}

void Roster::pump() {
  for (auto& [name, feed] : feeds_) feed.pump();
}

void Roster::beat() {
  for (auto& [name, feed] : feeds_) {
    if (member_.peers.at(name).linked) feed.beat();
  }
}

void Roster::tick(Duration step) {
  for (auto& [name, feed] : feeds_) feed.tick(step);
}

bool Roster::has_majority() const {
  const auto members =
      std::count_if(record_.in_sync.begin(), record_.in_sync.end(),
                    [&](const Seat& seat) { return member_.belongs(seat.member); });
  return static_cast<std::size_t>(members) >= member_.majority();
}

Index Roster::committable(Index own) const {
  if (!has_majority()) return 0;
  std::vector<Index> synced{own};
  for (const auto& seat : awaited_) {
    if (seat.member == member_.self()) continue;
    const auto* feed = feed_in(seat);
    synced.push_back(feed != nullptr && feed->progress().whole ? feed->progress().synced : 0);
  }
  auto index = rules::committed(synced);
  for (const auto& [name, feed] : feeds_) {
    if (is_joining(feed)) index = std::min(index, feed.progress().synced);
  }
  // An older term's entries are committed by an entry of this one, never by themselves.
  return index >= inherited_ ? index : 0;
}

bool Roster::confirmed(std::uint64_t round) const {
  std::vector<std::uint64_t> answered{round};
  for (const auto& seat : awaited_) {
    if (seat.member == member_.self()) continue;
    const auto* feed = feed_in(seat);
    answered.push_back(feed != nullptr ? feed->answered() : 0);
  }
  return rules::confirmed(round, answered);
}

bool Roster::able() const {
  return has_majority() &&
         std::all_of(awaited_.begin(), awaited_.end(), [&](const Seat& s) { return works(s); });
}

bool Roster::full() const {
  return std::any_of(awaited_.begin(), awaited_.end(), [&](const Seat& seat) {
    const auto* feed = feed_in(seat);
    return feed != nullptr && feed->full();
  });
}

Index Roster::slowest(bool present_only) const {
  auto index = member_.log.committed();
  for (const auto& [name, feed] : feeds_) {
    if (present_only && member_.present(name) == nullptr) continue;
    index = std::min(index, feed.progress().synced);
  }
  return index;
}

std::optional<std::string> Roster::successor(const std::string& wanted) const {
  for (const auto& [name, feed] : feeds_) {
    if ((wanted.empty() || name == wanted) && record_.seats(feed.seat()) && works(feed.seat()) &&
        member_.present(name)->willing && feed.progress().synced >= member_.log.committed()) {
      return name;
    }
  }
  return std::nullopt;
}

std::optional<std::string> Roster::problem() const {
  if (auto lost = member_.lost_majority()) return lost;
  Names causes;
  for (const auto& [name, feed] : feeds_) {
    if (auto cause = describe(name, feed); !cause.empty()) causes.push_back(std::move(cause));
  }
  if (!member_.registrar.outage().empty()) causes.push_back(member_.registrar.outage());
  if (causes.empty()) return std::nullopt;
  return fmt::format("{}", fmt::join(causes, "; "));
}

std::string Roster::describe(const std::string& name, const Feed& feed) const {
  const auto* report = member_.present(name);
  if (report == nullptr) return name + " is out of reach";
  if (!report->objection.empty()) return report->objection;
  if (feed.diverged()) {
    return fmt::format(
        "{} has committed entries that the leader lacks, so etcd's record went back in time; "
        "recover the group",
        name);
  }
  if (feed.stalled()) return "the disk of " + name + " does not answer";
  if (feed.full()) return "the store of " + name + " is full";
  if (feed.installing()) return name + " is installing a snapshot";
  return record_.seats({name, report->token}) ? "" : name + " is catching up";
}

}  // namespace blaster::replica
