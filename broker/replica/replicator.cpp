#include "broker/replica/replicator.hpp"

#include <fmt/format.h>

namespace blaster::replica {
namespace {

// What may be on its way to a follower's disk: frames, and bytes counted in pieces.
constexpr std::size_t kWindowFrames = 256;
constexpr std::size_t kEntryWindowPieces = 32;
constexpr std::size_t kSnapshotWindowPieces = 4;

constexpr int kRestTimeouts = 16;

}  // namespace

Replicator::Replicator(Member& member, std::string name, const AppendRequest& common)
    : member_{member}, log_{member.log}, name_{std::move(name)}, common_{common} {}

void Replicator::receive(const AppendReply& ack) {
  if (ack.session != session_) {
    if (ack.join) open(ack, *ack.join);
    return;
  }
  if (ack.join || ack.progress.frames > frames_ || ack.progress.synced > log_.last().index) return;
  ack_ = ack;
  while (unsynced_.size() > frames_ - progress().frames) {
    unsynced_bytes_ -= unsynced_.front();
    unsynced_.pop_front();
    waited_ = {};
  }
}

void Replicator::open(const AppendReply& ack, const Join& join) {
  const auto shared = last_shared(join);
  // Only an operator's recovery can have dropped committed entries. Otherwise the coordinator
  // went back in time and elected the wrong member, and the follower has the only true copy.
  diverged_ = !shared && join.committed.index >= log_.base().index &&
              join.committed.term >= log_.record().recovered;
  session_ = diverged_ ? 0 : ack.session;
  ack_ = {};
  ack_.token = ack.token;
  sent_ = ack.progress.whole ? shared : std::nullopt;
  ack_.progress.whole = sent_.has_value();
  snapshot_.reset();
  frames_ = 0;
  unsynced_.clear();
  unsynced_bytes_ = 0;
  waited_ = {};
  pump();
  if (frames_ == 0 && !diverged_) beat();
}

std::optional<EntryId> Replicator::last_shared(const Join& join) const {
  for (auto count = join.tail.size(); count > 0; --count) {
    const EntryId mark{join.tail[count - 1], join.committed.index + count};
    if (log_.mark_at(mark.index) == mark) return mark;
  }
  if (log_.mark_at(join.committed.index) == join.committed) return join.committed;
  return std::nullopt;
}

void Replicator::pump() try {
  while (session_ != 0 && !member_.damage && member_.present(name_) != nullptr && send_next()) {
  }
} catch (const Damaged& error) {
  member_.found_damage(error.what());
}

bool Replicator::has_room(std::size_t pieces) const {
  return unsynced_.empty() || (unsynced_.size() < kWindowFrames &&
                               unsynced_bytes_ < pieces * member_.settings.piece_bytes &&
                               !member_.host.congested(name_));
}

bool Replicator::send_next() {
  if (!has_room(kEntryWindowPieces)) return false;
  if (!sent_ || sent_->index < log_.base().index) {
    begin_snapshot();
  } else if (const auto next = log_.mark_at(sent_->index + 1)) {
    send(AppendKind::entry, log_.entry(next->index));
    sent_ = next;
  } else if (snapshot_ && has_room(kSnapshotWindowPieces)) {
    log_.apply();
    const auto piece = snapshot_->next(log_.records(), member_.settings.piece_bytes);
    if (snapshot_->done()) snapshot_.reset();
    send(snapshot_ ? AppendKind::piece : AppendKind::last_piece, encode_entry({}, piece));
  } else {
    return false;
  }
  return true;
}

void Replicator::begin_snapshot() {
  member_.say(Severity::info, fmt::format("sending a snapshot to {}", name_));
  log_.apply();
  const auto store = member_.present(name_)->store;
  auto& snapshot = snapshot_.emplace();
  EntryHead head;
  for (const auto& [prefix, claim] : log_.claims()) {
    head.claims.push_back(claim);
    if (!claim.importing || claim.source != store) snapshot.add(prefix);
  }
  sent_ = log_.mark_at(log_.applied());
  send(AppendKind::install, encode_entry(head, {}));
}

void Replicator::beat() {
  // A session that waits for room to begin its snapshot has no entry to name yet.
  if (session_ == 0 || sent_) send(AppendKind::none, {});
}

void Replicator::send(AppendKind kind, std::string_view entry) {
  auto lead = common_;
  lead.session = session_;
  lead.number = frames_;
  lead.previous = sent_.value_or(EntryId{});
  lead.committed = log_.committed();
  lead.kind = kind;
  if (kind != AppendKind::none) {
    ++frames_;
    unsynced_.push_back(entry.size());
    unsynced_bytes_ += entry.size();
  }
  member_.host.send(name_, encode_frame(lead, entry));
}

void Replicator::tick(Duration step) {
  const bool owing = session_ == 0 || !unsynced_.empty();
  waited_ = owing && member_.present(name_) != nullptr ? waited_ + step : Duration{};
  rest_ = stalled() ? kRestTimeouts * member_.timeout() : std::max(rest_ - step, Duration{});
}

bool Replicator::near() const {
  return session_ != 0 && progress().whole && !snapshot_ && sent_ == log_.last() &&
         waited_ < member_.timeout();
}

}  // namespace blaster::replica
