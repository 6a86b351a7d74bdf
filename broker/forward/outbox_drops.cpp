// The publishes that an OutboxStream does not send: those past their `ttl`, and those with `latest`
// that a newer one replaces. Neither is dropped while the present circuit has it.

#include "broker/forward/outbox_stream.hpp"

namespace blaster {
namespace {

Instant last_deadline_of(const Slice& writes, Instant entered) {
  auto last = entered;
  for (std::uint32_t index = 0; index < writes.count && last != Instant::max(); ++index) {
    last = std::max(last, deadline_of(writes[index], entered));
  }
  return last;
}

}  // namespace

// For a publish that has just been stored. The earlier one leaves the disk in the same commit.
void OutboxStream::replace_earlier(const Slice& write) {
  const auto topic = WaitingIndex::value_key(write.front());
  const auto [earlier, bytes] = latest_.find(topic);
  latest_.put(topic, {write.write_id.number, payload_bytes(write)});
  if (earlier <= sent_through_ || !may_replace(earlier, write.write_id.number)) return;
  if (earlier > last_held_) {
    journal_.erase(key(earlier));
    --disk_only_;
    disk_only_payload_ -= bytes;
    return count_replaced();
  }
  const auto index = window_.index_of(earlier);
  if (index == window_.size() || window_.first_of(index) != earlier || !window_[index].waiting()) {
    return;
  }
  drop(index);
  count_replaced();
}

// A replacement joins the back of the stream, where a busy topic would stay for ever. So sending
// goes in rounds, each of all that waited when it began, and nothing later replaces a part of one.
bool OutboxStream::may_replace(std::uint64_t earlier, std::uint64_t later) const {
  return earlier > round_end_ || later <= round_end_;
}

// A break ends the round, since the outage may be long. But a line that works and keeps breaking
// must finish one some time.
void OutboxStream::interrupt_round() {
  constexpr std::size_t kInPiecesBytes = 8 * kKiB;
  if (window_.empty() || window_.first_of(0) > round_end_) {
    round_was_lost_ = false;
    return;
  }
  const auto first = window_.front().writes.front();
  const bool works = send_window_.has_confirmed() || first.payload.size() > kInPiecesBytes;
  if (!works || !std::exchange(round_was_lost_, true)) round_end_ = 0;
}

// For the part that is next to be sent. It is cut behind the writes that fare as its first does.
bool OutboxStream::drop_if_stale(std::size_t index) {
  const auto now = node_.loop.now();
  const auto entered = window_[index].entered;
  if (entered == now) return false;
  auto writes = window_[index].writes;
  const auto number = writes.write_id.number;
  if (writes.envelope->latest && number <= stored_through_) {
    const auto newest = latest_.find(WaitingIndex::value_key(writes.front())).number;
    if (newest > number && may_replace(number, newest)) {
      drop(index);
      count_replaced();
      return true;
    }
  }
  const auto has_expired = [&](const Message& write) { return deadline_of(write, entered) <= now; };
  const bool expired = has_expired(writes.front());
  const auto alike =
      writes.take_while([&](const Message& next) { return has_expired(next) == expired; });
  window_.cut_at(number + alike.count);
  if (expired) expire(index);
  return expired;
}

void OutboxStream::watch_expiry(const Pending& pending) {
  const auto deadline = last_deadline_of(pending.writes, pending.entered);
  if (deadline != Instant::max()) expiry_timer_.by(std::max(deadline, next_sweep_));
}

// Frees memory and disk while nothing can be sent. The longer the window, the less often.
void OutboxStream::drop_expired() {
  const auto now = node_.loop.now();
  next_sweep_ = now + Millis{250 + in_memory_ / 10};
  for (auto index = window_.index_of(sent_through_ + 1); index < window_.size(); ++index) {
    const auto& pending = window_[index];
    if (!pending.waiting()) continue;
    last_deadline_of(pending.writes, pending.entered) <= now ? expire(index)
                                                             : watch_expiry(pending);
  }
}

void OutboxStream::expire(std::size_t index) {
  const auto& writes = window_[index].writes;
  expired_ += writes.count;
  node_.counters.expired += writes.count;
  drop(index);
}

void OutboxStream::count_replaced() {
  ++replaced_;
  ++node_.counters.replaced;
}

// A copy that an earlier circuit took may still be on its way, and must not land on top of a later
// value from another run or lane. Unless the next write will move the master's mark past it, it is
// withdrawn. A row that has other writes too stays until they are settled.
void OutboxStream::drop(std::size_t index) {
  index_window();  // Its topic stays in the lane until it is released.
  auto& pending = window_[index];
  const auto [stream, last] = pending.writes.last_write();
  const bool was_sent = pending.writes.write_id.number <= sent_before_;
  dirty_.drop(pending.writes, was_sent, last <= run_start());
  if (pending.row_start == pending.writes.write_id.number) journal_.erase(key(last));
  if (std::exchange(pending.awaited, false)) {
    after_commit([this, pending] { answer_queued(pending); });
  }
  pending.client.reset();
  in_memory_ -= pending.writes.count;
  tidy_timer_.last();

  const auto* next = index + 1 < window_.size() ? &window_[index + 1] : nullptr;
  const bool followed = next != nullptr && !next->confirmed &&
                        next->writes.write_id.stream == stream &&
                        next->writes.write_id.number <= sent_before_;
  if (!was_sent || followed || group_.by_content) {
    pending.fate = Fate::dropped;
    pending.confirmed = true;
    dropped_bytes_ += pending.writes.bytes();
    return;
  }
  count_out(pending.writes);
  pending.writes = withdrawal_of(pending.writes);
  pending.fate = Fate::withdrawn;
  count_in(pending.writes);
}

// Those at the front leave with what is settled. Others would pile up behind a write that waits.
void OutboxStream::remove_dropped() {
  if (dropped_bytes_ <= bytes_ / 2) return;
  std::erase_if(window_, [](const Pending& pending) { return pending.fate == Fate::dropped; });
  bytes_ -= dropped_bytes_;
  group_.node_bytes -= std::exchange(dropped_bytes_, 0);
}

}  // namespace blaster
