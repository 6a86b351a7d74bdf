#include "broker/replica/replicator.hpp"

namespace blaster::replica {
namespace {

// What may be on its way to a follower's disk: frames, and bytes counted in pieces.
constexpr std::size_t kWindowFrames = 256;
constexpr std::size_t kEntryWindowPieces = 32;
constexpr std::size_t kSnapshotWindowPieces = 4;

constexpr int kProbationTimeouts = 16;

}  // namespace

void Replicator::receive(const AppendReply& reply) {
  if (reply.session != session_) {
    if (reply.join) open(reply, *reply.join);
    return;
  }
  if (reply.join || reply.progress.frames > frames_ || reply.progress.synced > log_.last().index) {
    return;
  }
  reply_ = reply;
  while (unsynced_.size() > frames_ - progress().frames) {
    unsynced_bytes_ -= unsynced_.front();
    unsynced_.pop_front();
    waited_ = {};
  }
}

void Replicator::open(const AppendReply& reply, const Join& join) {
  const auto shared = last_shared(join);
  // Only an operator's recovery can have dropped committed entries. Otherwise the coordinator
  // went back in time and elected the wrong member, and the follower has the only true copy.
  diverged_ = !shared && join.committed.index >= log_.base().index &&
              join.committed.term >= log_.record().recovered;
  session_ = diverged_ ? 0 : reply.session;
  reply_ = {};
  reply_.token = reply.token;
  sent_ = reply.progress.whole ? shared : std::nullopt;
  reply_.progress.whole = sent_.has_value();
  snapshot_.reset();
  frames_ = 0;
  unsynced_.clear();
  unsynced_bytes_ = 0;
  waited_ = {};
  pump();
  if (frames_ == 0 && !diverged_) heartbeat();
}

std::optional<EntryId> Replicator::last_shared(const Join& join) const {
  for (auto count = join.tail.size(); count > 0; --count) {
    const EntryId id{join.tail[count - 1], join.committed.index + count};
    if (log_.id_at(id.index) == id) return id;
  }
  if (log_.id_at(join.committed.index) == join.committed) return join.committed;
  return std::nullopt;
}

void Replicator::pump() try {
  while (session_ != 0 && !member_.damage && member_.present(name_) != nullptr && send_next()) {
  }
} catch (const Damaged& error) {
  member_.found_damage(error.what());
}

bool Replicator::window_open(std::size_t pieces) const {
  return unsynced_.empty() || (unsynced_.size() < kWindowFrames &&
                               unsynced_bytes_ < pieces * member_.settings.piece_bytes &&
                               !member_.host.congested(name_));
}

bool Replicator::send_next() {
  if (!window_open(kEntryWindowPieces)) return false;
  if (!sent_ || sent_->index < log_.base().index) {
    begin_snapshot();
  } else if (const auto next = log_.id_at(sent_->index + 1)) {
    send(AppendKind::entry, log_.entry(next->index));
    sent_ = next;
  } else if (snapshot_ && window_open(kSnapshotWindowPieces)) {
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
  member_.log_line(Severity::info, fmt::format("sending a snapshot to {}", name_));
  log_.apply();
  const auto store = member_.present(name_)->store;
  auto& snapshot = snapshot_.emplace();
  EntryHead head;
  for (const auto& [prefix, claim] : log_.claims()) {
    head.claims.push_back(claim);
    if (!claim.importing || claim.source != store) snapshot.add(prefix);
  }
  sent_ = log_.id_at(log_.applied());
  send(AppendKind::install, encode_entry(head, {}));
}

void Replicator::heartbeat() {
  // A session that waits for its window to begin its snapshot has no entry to name yet.
  if (session_ == 0 || sent_) send(AppendKind::none, {});
}

void Replicator::send(AppendKind kind, std::string_view entry) {
  auto request = common_;
  request.session = session_;
  request.number = frames_;
  request.previous = sent_.value_or(EntryId{});
  request.committed = log_.committed();
  request.kind = kind;
  if (kind != AppendKind::none) {
    ++frames_;
    unsynced_.push_back(entry.size());
    unsynced_bytes_ += entry.size();
  }
  member_.host.send(name_, encode_frame(request, entry));
}

void Replicator::tick(Duration step) {
  const bool owing = session_ == 0 || !unsynced_.empty();
  waited_ = owing && member_.present(name_) != nullptr ? waited_ + step : Duration{};
  probation_ =
      stalled() ? kProbationTimeouts * member_.timeout() : std::max(probation_ - step, Duration{});
}

}  // namespace blaster::replica
