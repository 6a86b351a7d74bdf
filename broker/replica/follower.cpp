#include "broker/replica/follower.hpp"

namespace blaster::replica {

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

void Follower::receive(const AppendRequest& request, std::string_view entry) {
  if (request.leader_status.serving_id != leader_status_.serving_id) member_.review.soon();
  leader_status_ = request.leader_status;
  round_ = request.round;
  if (!objection_.empty()) return;
  ack_timer_.last();
  if (request.session != session_) {
    if (established_) rejoin();
    return;
  }
  established_ = true;
  if (request.number != frames_ || !take(request, entry)) return rejoin();

  log_.commit(std::min(request.committed, matched_));
  log_.set_floor(log_.disk().full() ? matched_ : request.floor);
  const bool finished = whole_at_ && log_.committed() >= *whole_at_;
  if (finished) {
    whole_at_.reset();
    log_.finish_install();
    member_.log_line(Severity::info, "the snapshot is installed");
    member_.review.soon();
  }
  // The leader's first entry follows all that earlier terms have committed.
  if (log_.whole() && matched_ >= request.committed &&
      log_.id_at(matched_) == EntryId{term_, matched_}) {
    member_.checked_in = term_;
  }
  if (request.kind != AppendKind::none) ++frames_;
  if (request.kind != AppendKind::none || finished || (synced_ && synced_->synced < matched_)) {
    acknowledge_when_synced();
  }
}

bool Follower::take(const AppendRequest& request, std::string_view entry) {
  if (request.kind != AppendKind::install &&
      log_.id_at(request.previous.index) != request.previous) {
    return false;
  }
  matched_ = request.previous.index;
  if (request.kind == AppendKind::none) return true;

  const auto head = head_of(entry);
  check_changes(entry);
  if (request.kind == AppendKind::entry) return take_entry(request.previous.index, head, entry);
  if (request.kind == AppendKind::install) {
    if (!accepts_snapshot(head.claims)) return false;
    member_.log_line(Severity::info, fmt::format("installing a snapshot from {}", leader_));
    whole_at_.reset();
    log_.begin_install(request.previous, head.claims);
    member_.review.soon();
    return true;
  }
  if (log_.whole()) return false;
  log_.install(entry);
  if (request.kind == AppendKind::last_piece) whole_at_ = request.committed;
  return true;
}

bool Follower::take_entry(Index previous, const EntryHead& head, std::string_view entry) {
  const EntryId id{head.term, previous + 1};
  if (log_.id_at(id.index) != id) {
    if (previous < log_.committed() || !accepts(head.claims)) return false;
    if (previous < log_.last().index) log_.truncate_after(previous);
    log_.append(head.term, std::string{entry});
  }
  matched_ = id.index;
  return true;
}

bool Follower::accepts(const Claims& claims) {
  const auto clash =
      std::ranges::find_if(claims, [&](const Claim& claim) { return log_.clashes(claim); });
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
  AppendReply reply{term_, session_, log_.token(), round_, *synced_, log_.disk().full()};
  if (!established_) {
    auto& join = reply.join.emplace();
    join.committed = log_.id_at(log_.committed()).value_or(EntryId{});
    for (auto at = log_.committed() + 1; const auto id = log_.id_at(at); ++at) {
      join.tail.push_back(id->term);
    }
  }
  member_.host.send(leader_, encode_frame(reply));
}

}  // namespace blaster::replica
