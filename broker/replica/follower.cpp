#include "broker/replica/follower.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "broker/replica/domain_import.hpp"

namespace blaster::replica {

Follower::Follower(Member& member, std::string leader, Term term)
    : member_{member},
      log_{member.log},
      leader_{std::move(leader)},
      term_{term},
      ack_timer_{member.loop, [this] { acknowledge(); }} {
  rejoin();
}

void Follower::rejoin() {
  session_life_.renew();
  session_ = member_.loop.random() | 1U;
  established_ = false;
  frames_ = 0;
  matched_ = 0;
  whole_at_.reset();
  synced_.reset();
  acknowledge_when_synced();
}

void Follower::receive(const AppendRequest& lead, std::string_view entry) {
  if (lead.leader_status.reign != leader_status_.reign) member_.review.soon();
  leader_status_ = lead.leader_status;
  round_ = lead.round;
  if (!objection_.empty()) return;
  ack_timer_.last();
  if (lead.session != session_) {
    if (established_) rejoin();
    return;
  }
  established_ = true;
  if (lead.number != frames_ || !take(lead, entry)) return rejoin();

  log_.commit(std::min(lead.committed, matched_));
  log_.set_floor(log_.disk().full() ? matched_ : lead.floor);
  const bool finished = whole_at_ && log_.committed() >= *whole_at_;
  if (finished) {
    whole_at_.reset();
    log_.finish_install();
    member_.say(Severity::info, "the snapshot is installed");
    member_.review.soon();
  }
  if (lead.kind != AppendKind::none) ++frames_;
  if (lead.kind != AppendKind::none || finished || (synced_ && synced_->synced < matched_)) {
    acknowledge_when_synced();
  }
}

bool Follower::take(const AppendRequest& lead, std::string_view entry) {
  if (lead.kind != AppendKind::install && log_.mark_at(lead.previous.index) != lead.previous) {
    return false;
  }
  matched_ = lead.previous.index;
  if (lead.kind == AppendKind::none) return true;

  const auto head = head_of(entry);
  check_changes(entry);
  if (lead.kind == AppendKind::entry) return take_entry(lead.previous.index, head, entry);
  if (lead.kind == AppendKind::install) {
    if (!accepts_snapshot(head.claims)) return false;
    member_.say(Severity::info, fmt::format("installing a snapshot from {}", leader_));
    whole_at_.reset();
    log_.begin_install(lead.previous, head.claims);
    member_.review.soon();
    return true;
  }
  if (log_.whole()) return false;
  log_.install(entry);
  if (lead.kind == AppendKind::last_piece) whole_at_ = lead.committed;
  return true;
}

bool Follower::take_entry(Index previous, const EntryHead& head, std::string_view entry) {
  const EntryId mark{head.term, previous + 1};
  if (log_.mark_at(mark.index) != mark) {
    if (previous < log_.committed() || !accepts(head.claims)) return false;
    if (previous < log_.last().index) log_.truncate_after(previous);
    log_.append(head.term, std::string{entry});
  }
  matched_ = mark.index;
  return true;
}

bool Follower::accepts(const Claims& claims) {
  const auto clash = std::find_if(claims.begin(), claims.end(),
                                  [&](const Claim& claim) { return log_.clashes(claim); });
  if (clash == claims.end()) return true;
  objection_ = fmt::format(
      "{0} has records of its own for domain '{1}', which the group holds too; to keep the "
      "group's, stop {0} and move its store away",
      member_.self(), domain_of(clash->prefix).name);
  member_.review.soon();
  return false;
}

// Once its settings have taken a domain out of the group, the node may be that domain's master.
bool Follower::accepts_snapshot(const Claims& claims) {
  for (const auto& claim : claims) {
    const auto domain = domain_of(claim.prefix);
    if (!log_.claims().contains(claim.prefix) || member_.settings.owns(domain)) continue;
    objection_ = fmt::format(
        "{} needs a snapshot, but its settings leave domain '{}' out of the group; give all "
        "members the same settings",
        member_.self(), domain.name);
    member_.review.soon();
    return false;
  }
  return accepts(claims);
}

void Follower::acknowledge_when_synced() {
  const Progress progress{frames_, matched_, log_.whole()};
  log_.after_sync(session_life_.guard([this, progress] {
    synced_ = progress;
    ack_timer_.last();
  }));
}

void Follower::acknowledge() {
  if (!synced_ || !objection_.empty() || member_.damage) return;
  AppendReply ack{term_, session_, log_.token(), round_, *synced_, log_.disk().full()};
  if (!established_) {
    auto& join = ack.join.emplace();
    join.committed = log_.mark_at(log_.committed()).value_or(EntryId{});
    for (auto at = log_.committed() + 1; const auto mark = log_.mark_at(at); ++at) {
      join.tail.push_back(mark->term);
    }
  }
  member_.host.send(leader_, encode_frame(ack));
}

}  // namespace blaster::replica
