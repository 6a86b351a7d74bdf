#include "broker/forward/outbox_stream.hpp"

#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

constexpr std::size_t kBackpressureBytes = 4 * kMiB;
constexpr std::size_t kWindowBytes = 12 * kMiB;
constexpr std::size_t kNodeWindowBytes = 256 * kMiB;

}  // namespace

OutboxStream::OutboxStream(ForwardContext& node, StreamGroup& group, std::uint64_t id, Lane lane)
    : DirtySource{*node.interests},
      node_{node},
      journal_{node.local->journal()},
      group_{group},
      id_{id},
      lane_{lane},
      stream_{stream_for_run(stable_hash(key_prefix(id), node.incarnation + group.era))},
      last_number_{run_start()},
      released_through_{run_start()},
      sent_before_{run_start()} {}

std::uint64_t OutboxStream::stream_for_run(std::uint64_t run) const {
  // The lowest bits of `id_` differ between lanes.
  const auto sender = stable_hash(node_.self(), group_.by_content ? id_ >> 8 : 0);
  return HighWaterMarks::stream_of(sender, lane_, run);
}

std::uint64_t OutboxStream::run_start() const {
  return HighWaterMarks::first_number_of(journal_.disk().starts());
}

Fault OutboxStream::check_capacity() const {
  const bool needs_disk = cut_off_ || disk_only_ > 0 || bytes_ > kWindowBytes;
  return needs_disk ? journal_.check_free_space() : std::nullopt;
}

std::uint64_t OutboxStream::add(Slice writes, std::weak_ptr<ReplySink> client) {
  writes.write_id = {stream_, last_number_ + 1};
  last_number_ += writes.count;
  dirty_.add(writes, writes.envelope->has_mid &&
                         (!use_ || use_->upstream().dirty_read(group_.domain.name)));
  Pending pending{writes.compacted(), std::move(client), !writes.front().id.empty(),
                  node_.loop.now()};

  const bool overflows =
      bytes_ > kWindowBytes || (group_.node_bytes > kNodeWindowBytes && bytes_ > 0);
  if (disk_only_ > 0 || overflows) {
    store_alone(std::move(pending));
    return last_number_;
  }
  hold(std::move(pending));
  if (!use_) reroute();
  if (!circuit_ && !retry_timer_.armed()) connect();
  send();
  if (!timeout_timer_.armed()) watch_timeout();
  return last_number_;
}

void OutboxStream::hold(Pending pending) {
  count_in(pending.writes);
  in_memory_ += pending.writes.count;
  last_held_ = pending.writes.last_write().number;
  window_.push_back(std::move(pending));
}

void OutboxStream::count_in(const Slice& writes) {
  bytes_ += writes.bytes();
  group_.node_bytes += writes.bytes();
}

void OutboxStream::count_out(const Slice& writes) {
  bytes_ -= writes.bytes();
  group_.node_bytes -= writes.bytes();
}

bool OutboxStream::holds(const WaitingIndex::Key& topic) {
  index_window();
  return topics_.find(topic).number != 0;
}

void OutboxStream::index_window() {
  for (auto index = window_.index_of(indexed_through_ + 1); index < window_.size(); ++index) {
    if (window_[index].fate != Fate::withdrawn) index_topics(window_[index].writes);
  }
}

void OutboxStream::index_topics(const Slice& writes) {
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    const auto write = writes[index];
    indexed_through_ = write.write_id.number;
    if (!topics_.put(WaitingIndex::order_key(write), {indexed_through_})) {
      unindexed_through_ = indexed_through_;
    }
  }
}

void OutboxStream::reroute() {
  Upstream* upstream = use_ ? &use_->upstream() : nullptr;
  if (!group_.by_content) {
    upstream = &node_.upstreams->to(group_.domain.name, group_.domain.partition);
  } else if (!window_.empty()) {
    upstream = &upstream_for(node_, window_.front().writes.front(), group_.domain.partition);
  }
  if (upstream == this->upstream()) return;
  use_.emplace(*upstream, static_cast<User&>(*this));
  upstream_changed();
}

void OutboxStream::confirmed(std::uint64_t number, std::uint64_t count, const WriteResult& result,
                             const CommitInfoPtr& commit_info) {
  if (number > sent_through_) return;
  count = std::min(count, sent_through_ - number + 1);
  window_.confirm(number, count, [&](const Pending& pending, std::uint64_t offset) {
    if (!circuit_broken_) {
      probing_ = false;
      cut_off_.reset();
      retry_delay_ = Millis{0};
    }
    send_window_.confirmed(pending.writes.bytes(), pending.departure, node_.loop.now());
    if (pending.fate == Fate::withdrawn) return;
    if (!result.error) one_hop_ = commit_info->route.size() <= 2;
    if (result.error || pending.awaited) tell(pending, result.after(offset), *commit_info);
  });
  retire();
}

void OutboxStream::tell(const Pending& pending, const WriteResult& result,
                        const CommitInfo& commit_info) {
  if (result.error) {
    refused(pending.writes, *result.error, !pending.client.expired());
    hold_circuits_until_synced();
  } else if (result.seq == 0 &&
             deadline_of(pending.writes.front(), pending.entered) <= node_.loop.now()) {
    return answer_queued(pending);  // It may have been withdrawn on the way.
  }
  const auto& envelope = *pending.writes.envelope;
  auto reply = reply_to_write(envelope.op, result, commit_info.log, commit_info.route);
  if (!DirtyWrites::is_dirty(pending.writes) || !envelope.persistent) {
    return answer(pending, std::move(reply));
  }
  // Stored sessions must have noted this dirty read before its publisher forgets it. After a crash
  // it would otherwise be only at the master, and the publisher's next write would overtake it.
  journal_.after_commit([client = pending.client, writes = pending.writes, reply] {
    if (const auto sink = client.lock()) sink->answer(writes, reply);
  });
}

// Each job is told its usual id, unless the master has given another.
void OutboxStream::answer(const Pending& pending, Reply reply) const {
  const auto client = pending.client.lock();
  if (!client) return;
  auto rest = pending.writes;
  if (rest.envelope->op != Op::enqueue || reply.error || !reply.job.value_or("").empty()) {
    return client->answer(rest, reply);
  }
  while (!rest.empty()) {
    reply.job = forwarded_job_id(rest.write_id, group_.domain.partition);
    client->answer(rest.take(1), reply);
  }
}

void OutboxStream::refused(const Slice& writes, const Error& error, bool told) {
  refused_through_ = writes.last_write().number;
  for (auto number = writes.write_id.number; number <= refused_through_; ++number) {
    if (number <= stored_through_) unstore(number);
  }
  if (told) return;
  if (is_new_problem(error.message)) {
    node_.loop.log(Severity::warning, "the master of " + describe_domain(group_.domain.name) +
                                          " refuses queued writes, which are kept in " +
                                          std::string{work::kUndelivered} + ": " + error.message);
  }
  auto domain = node_.local->open(node_.calls->undelivered_domain());
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    (*domain)->work().add_undelivered(writes[index], error);
  }
}

void OutboxStream::retire() {
  pop_settled();
  tidy_timer_.last();
}

// Dirty reads are confirmed here, and so in order, though a refusal on the way may come early.
void OutboxStream::pop_settled() {
  for (; !window_.empty() && window_.front().confirmed; window_.pop_front()) {
    const auto& writes = window_.front().writes;
    const auto fate = window_.front().fate;
    count_out(writes);
    retired_through_ = writes.last_write().number;
    group_.has_settled = true;
    if (fate == Fate::waits) in_memory_ -= writes.count;
    if (fate == Fate::waits && DirtyWrites::is_dirty(writes))
      node_.interests->confirm_dirty(writes);
    if (fate == Fate::dropped) dropped_bytes_ -= writes.bytes();
    if (fate != Fate::dropped) answered_through_ = retired_through_;
  }
  if (window_.empty()) retired_through_ = last_held_;
}

std::size_t OutboxStream::discard(const Error& reason) {
  const auto count = size();
  if (!unsettled()) return 0;
  for (auto& pending : window_) {
    if (std::exchange(pending.confirmed, true) || pending.fate == Fate::withdrawn) continue;
    answer(pending, refusal(reason));
  }
  dirty_.abandon({stream_, last_number_});
  retire();
  disk_only_ = disk_only_payload_ = 0;
  retired_through_ = last_held_ = last_number_;
  upstream_changed();
  tidy();
  return count;
}

// A write that was dropped after it had been sent may arrive, until the master has passed it.
void OutboxStream::release_settled() {
  if (!unsettled()) answered_through_ = last_number_;
  const bool none_may_arrive = retired_through_ >= sent_before_;
  const auto settled = std::max(answered_through_, none_may_arrive ? retired_through_ : 0);
  dirty_.settle_through(settled);
  stamps_.forget_through(settled);
  released_through_ =
      std::max(released_through_, std::min(answered_through_, dirty_.known_through()));
  topics_.release_through(released_through_);
  latest_.release_through(retired_through_);
}

void OutboxStream::after_commit(std::function<void()> action) {
  ++commits_awaited_;
  journal_.after_commit(lifetime_.guard([this, action = std::move(action)] {
    action();
    --commits_awaited_;
  }));
}

bool OutboxStream::in_use() const {
  return unsettled() || holds_topics() || tidy_timer_.armed() || commits_awaited_ > 0;
}

void OutboxStream::tidy() {
  tidied_at_ = node_.loop.now();
  remove_dropped();
  pop_settled();
  clear_settled_rows();
  release_settled();
  if (refused_through_ != 0 && refused_through_ <= retired_through_) {
    refused_through_ = 0;
    after_commit([this, next = retired_through_ + 1] {
      if (circuit_ && !circuit_broken_) circuit_->forget_before(next);
    });
  }
  if (disk_only_ > 0 && bytes_ < kBackpressureBytes) load();
  send();
}

void OutboxStream::answer_queued(const Pending& pending) const {
  Reply reply{.state = "queued"};
  const auto& envelope = *pending.writes.envelope;
  if (envelope.op == Op::publish) reply.route = envelope.route;
  answer(pending, std::move(reply));
}

// Behind a link that is truly slower than its writers, the backlog goes to disk instead.
bool OutboxStream::backpressured() const {
  return bytes_ > kBackpressureBytes && disk_only_ == 0 && !cut_off_ && !window_.empty() &&
         node_.loop.now() - window_.front().entered < Millis{1000};
}

void OutboxStream::report(OutboxStatus& backlog) const {
  backlog.expired += expired_;
  backlog.replaced += replaced_;
  if (size() == 0) return;
  backlog.queued += static_cast<std::int64_t>(size());
  backlog.bytes += static_cast<std::int64_t>(disk_only_payload_);
  if (cut_off_) backlog.problem = problem_;
  for (const auto& pending : window_) {
    if (!pending.waiting()) continue;
    backlog.bytes += static_cast<std::int64_t>(payload_bytes(pending.writes));
    const auto age = std::chrono::floor<Millis>(node_.loop.now() - pending.entered);
    backlog.oldest = std::max<std::int64_t>(backlog.oldest, age.count());
  }
}

void OutboxStream::offer_dirty(Interest& interest) const {
  if (!in_scope(interest.scope(), group_.domain.name) || !use_) return;
  if (!use_->upstream().hop().dirty_read) return;
  if (answered_through_ > run_start()) interest.confirm_dirty({stream_, answered_through_});
  dirty_.offer_misses(interest, disk_only_ > 0);
  if (disk_only_ > 0) {
    if (last_number_ > run_start()) interest.miss_dirty({stream_, last_number_});
    return;
  }
  auto unsettled = dirty_.unsure();
  for (const auto& pending : window_) {
    if (!pending.waiting() || !DirtyWrites::is_dirty(pending.writes)) continue;
    unsettled[pending.writes.last_write().number] = pending.writes;
  }
  for (const auto& [last, writes] : unsettled) {
    interest.offer_dirty({.writes = writes, .inherited = last <= run_start()});
  }
}

}  // namespace blaster
