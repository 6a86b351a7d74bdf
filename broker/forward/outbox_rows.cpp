// An OutboxStream's writes on disk.
//
// A row's `sent` is the wall time at which its writes entered. Its `waited_millis` is the same
// moment counted from the start of that run, for as long as the run's monotonic clock lasts. The
// upper half of its `seq`, which no write has yet, is its stamp.

#include "broker/forward/outbox_stream.hpp"
#include "broker/link/message_codec.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster {
namespace {

constexpr Millis kWriteTimeout{3'000};     // After this a waiting client is told `queued`.
constexpr Millis kElectionTimeout{2'500};  // A group is given time to find a new leader.
constexpr int kStampShift = 32;

std::int64_t whole_millis(Duration time) { return std::chrono::floor<Millis>(time).count(); }

}  // namespace

void OutboxStream::scan_rows(ForwardContext& node, const KeyRange& range, const Visitor& visit) {
  auto& journal = node.local->journal();
  Names lost;
  journal.scan_intact(range, visit, [&](std::string_view key) { lost.emplace_back(key); });
  if (lost.empty()) return;
  node.loop.log(Severity::error,
                std::to_string(lost.size()) +
                    " records of the outbox are damaged, and the queued writes in them are lost; "
                    "the others are sent. Check the disk");
  for (auto& key : lost) journal.erase(std::move(key));
}

void OutboxStream::recover_row(const Slice& writes) {
  if (disk_only_ == 0) last_held_ = writes.write_id.number - 1;
  disk_only_ += writes.count;
  disk_only_payload_ += payload_bytes(writes);
  index_topics(writes);
  dirty_.recover(writes);
  if (!writes.envelope->latest) return;
  latest_.put(WaitingIndex::value_key(writes.front()),
              {writes.write_id.number, payload_bytes(writes)});
}

void OutboxStream::finish_recovery() {
  stored_through_ = last_number_;
  released_through_ = 0;
  group_.has_settled = true;
  load();
  reroute();
  tidy_timer_.last();
}

void OutboxStream::load() {
  const auto until = bytes_ + kMiB;
  bool more = false;
  const KeyRange rest{key(last_held_ + 1), starting_with(key_prefix(id_)).to};
  scan_rows(node_, rest, [&](std::string_view /*key*/, std::string_view value) {
    load_row(from_stored(value));
    more = disk_only_ > 0 && bytes_ >= until;
    return disk_only_ > 0 && !more;
  });
  if (more || disk_only_ == 0) return;
  // The others were damaged. They count as settled, so that no client's call waits for them.
  disk_only_ = disk_only_payload_ = 0;
  last_held_ = last_number_;
  tidy_timer_.last();
}

void OutboxStream::load_row(Slice row) {
  const auto stamp = static_cast<Stamp>(std::exchange(row.seq, 0) >> kStampShift);
  stamps_.recall(row.write_id.number, row.last_write().number, stamp);
  Pending pending{.writes = row, .entered = entered_of(row), .row_start = row.write_id.number};
  auto& writes = pending.writes;
  writes.drop_through({id_, last_held_});
  writes.write_id.stream = present_name(writes.write_id.stream);
  disk_only_ -= writes.count;
  disk_only_payload_ -= payload_bytes(writes);
  watch_expiry(pending);
  hold(std::move(pending));
}

// Without a name that is damaged, the master finds the stream's numbers reused once more.
std::uint64_t OutboxStream::present_name(std::uint64_t stream) const {
  const auto follow = [&](std::string_view /*key*/, std::string_view next) {
    stream = number_of(next);
    return false;
  };
  for (std::uint64_t former = 0; std::exchange(former, stream) != stream;) {
    const auto name = numbered(key_prefix(0), stream);
    journal_.scan_intact({name, name + '\0'}, follow, [](std::string_view /*key*/) {});
  }
  return stream;
}

// Only the wall clock can tell how long the node was down. A row of format 1 has no time.
Instant OutboxStream::entered_of(const Slice& row) const {
  if (row.write_id.number > run_start()) return node_.started + row.waited();
  const auto age = row.sent == 0 ? 0 : started_wall_ - row.sent;
  return node_.started - Millis{std::clamp<std::int64_t>(age, 0, kMaxWaitedMillis)};
}

std::size_t OutboxStream::payload_bytes(const Slice& writes) {
  std::size_t bytes = 0;
  for (std::uint32_t index = 0; index < writes.count; ++index)
    bytes += writes[index].payload.size();
  return bytes;
}

void OutboxStream::watch_timeout() {
  const auto first = window_.index_of(stored_through_ + 1);
  if (first == window_.size()) return;
  auto due = window_[first].entered + kWriteTimeout;
  if (cut_off_) {
    due = std::min(
        due, *cut_off_ + (use_->upstream().hop().group.empty() ? Millis{0} : kElectionTimeout));
  }
  if (due > node_.loop.now()) return timeout_timer_.at(due);
  store_all();
}

void OutboxStream::store_all() {
  const auto first = window_.index_of(stored_through_ + 1);
  const auto after = std::exchange(stored_through_, last_number_);
  if (first == window_.size()) return;
  index_window();
  part_latest_from(first);
  for (auto index = first; index < window_.size(); ++index) {
    if (window_[index].waiting()) store(window_[index]);
  }
  after_commit([this, after, through = last_held_] {
    for (auto index = window_.index_of(after + 1); index < window_.size(); ++index) {
      auto& pending = window_[index];
      if (window_.first_of(index) > through) break;
      if (pending.confirmed || !std::exchange(pending.awaited, false)) continue;
      answer_queued(pending);
      pending.client.reset();
    }
  });
}

// Each publish that may be replaced becomes a part, and so a row, of its own.
void OutboxStream::part_latest_from(std::size_t first) {
  const auto from = window_.begin() + static_cast<std::ptrdiff_t>(first);
  std::vector<Pending> parts{std::make_move_iterator(from), std::make_move_iterator(window_.end())};
  window_.erase(from, window_.end());
  for (auto& pending : parts) {
    while (pending.writes.envelope->latest && pending.writes.count > 1) {
      window_.emplace_back(pending).writes = pending.writes.sub(0, 1).compacted();
      pending.writes.drop(1);
    }
    if (pending.writes.envelope->latest) pending.writes = pending.writes.compacted();
    window_.push_back(std::move(pending));
  }
}

// For new writes that there is no room for in memory.
void OutboxStream::store_alone(Pending pending) {
  store_all();
  index_topics(pending.writes);
  disk_only_ += pending.writes.count;
  disk_only_payload_ += payload_bytes(pending.writes);
  for (auto rest = pending.writes; !rest.empty();) {
    Pending row{.writes = rest.take(rest.envelope->latest ? 1 : rest.count),
                .entered = pending.entered};
    store(row);
  }
  if (!pending.awaited) return;
  after_commit([this, pending = std::move(pending)] { answer_queued(pending); });
}

void OutboxStream::store(Pending& pending) {
  auto& writes = pending.writes;
  if (writes.sent == 0) {
    writes.sent = node_.loop.wall_millis() - whole_millis(node_.loop.now() - pending.entered);
  }
  auto row = writes;
  row.seq = Seq{stamps_.of(row.write_id.number)} << kStampShift;
  row.waited_millis = whole_millis(pending.entered - node_.started);
  journal_.put(key(row.last_write().number), stored_form(row));
  pending.row_start = row.write_id.number;
  watch_expiry(pending);
  if (row.envelope->latest) replace_earlier(row);
}

// Its row becomes a row for each write first, since refusals seldom come alone.
void OutboxStream::unstore(std::uint64_t number) {
  Slice row;
  scan_rows(node_, {key(number), starting_with(key_prefix(id_)).to}, [&](auto /*key*/, auto value) {
    row = from_stored(value);
    return false;
  });
  if (row.count > 1 && row.write_id.number <= number) {
    for (row.drop_through({id_, retired_through_}); !row.empty();) {
      const auto write = row.take(1);
      journal_.put(key(write.write_id.number), stored_form(write));
    }
  }
  journal_.erase(key(number));
}

void OutboxStream::clear_settled_rows() {
  if (cleared_through_ >= std::min(retired_through_, stored_through_)) return;
  journal_.clear({key(cleared_through_), key(retired_through_ + 1)});
  cleared_through_ = retired_through_;
  if (retired_through_ < stored_through_ && unsettled()) journal_.put(key(retired_through_), "");
}

}  // namespace blaster
