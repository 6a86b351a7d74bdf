#include "broker/forward/outbox_stream.hpp"

#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

constexpr int kRunBits = 42;  // Numbers for one run of the node.
constexpr std::size_t kBackpressureBytes = 4 * kMiB;
constexpr std::size_t kWindowBytes = 12 * kMiB;
constexpr std::size_t kNodeWindowBytes = 256 * kMiB;
constexpr Millis kLongestPause{60'000};

}  // namespace

OutboxStream::OutboxStream(ForwardContext& node, StreamGroup& group, std::uint64_t id, Lane lane)
    : DirtySource{*node.interests},
      node_{node},
      journal_{node.local->journal()},
      group_{group},
      id_{id},
      lane_{lane},
      stream_{stream_for_run(stable_hash(key_prefix(id), node.incarnation))},
      last_number_{run_start()},
      released_through_{run_start()},
      sent_before_{run_start()} {}

std::uint64_t OutboxStream::stream_for_run(std::uint64_t run) const {
  // The lowest bits of `id_` differ between lanes.
  const auto sender = stable_hash(node_.self(), group_.by_content ? id_ >> 8 : 0);
  return HighWaterMarks::stream_of(sender, lane_, run);
}

std::uint64_t OutboxStream::run_start() const { return journal_.disk().starts() << kRunBits; }

Fault OutboxStream::check_capacity() const {
  const bool needs_disk = cut_off_ || disk_only_ > 0 || bytes_ > kWindowBytes;
  return needs_disk ? journal_.check_free_space() : std::nullopt;
}

std::uint64_t OutboxStream::add(Slice writes, std::weak_ptr<ReplySink> client) {
  writes.write_id = {stream_, last_number_ + 1};
  last_number_ += writes.count;
  if (is_dirty_here(writes)) node_.interests->add_dirty(writes);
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

// The new circuit is opened on a later turn, after the interests of the same upstream have been
// placed, and those of higher lanes first.
void OutboxStream::upstream_changed() {
  disconnect();
  probing_ = false;
  retry_delay_ = Millis{0};
  const auto& upstream = use_->upstream();
  if (upstream.down()) {
    retry_timer_.cancel();
    return cut(upstream.unavailable(group_.domain.name).message);
  }
  cut_off_.reset();
  retry_timer_.after(Duration{HighWaterMarks::kLanes - lane_});
}

void OutboxStream::disconnect() {
  if (circuit_) interrupt_round();
  circuit_.reset();
  one_hop_ = false;
  circuit_broken_ = false;
  sent_before_ = std::max(sent_before_, std::exchange(sent_through_, 0));
  send_window_ = {};
}

void OutboxStream::connect() {
  disconnect();
  if (window_.empty()) {
    // There is nothing to try it with, so the next write will.
    if (std::exchange(probing_, false)) cut_off_.reset();
    return;
  }
  if (unsynced_ > 0) return retry_timer_.after(Millis{5});
  if (probing_ && !is_worth_probing()) return retry_later();
  connected_at_ = node_.loop.now();
  circuit_stream_ = window_.front().writes.write_id.stream;
  circuit_ = open_circuit(use_->upstream(), circuit_options(), *this);
  send();
}

// A probe is a whole write, on a line that may be metered. Adverts tell when the master is back.
bool OutboxStream::is_worth_probing() const {
  constexpr std::chrono::minutes kLongestTrust{10};
  const auto now = node_.loop.now();
  if (now < next_probe_) return false;
  return use_->upstream().advert(group_.domain.name).reachable ||
         now - connected_at_ > kLongestTrust;
}

void OutboxStream::retry_later() {
  retry_delay_ = std::clamp(retry_delay_ * 2, Millis{20}, Millis{500});
  retry_timer_.after(retry_delay_);
}

// On a thin line few writes were on their way, and vouching for those saves the master's question.
CircuitOptions OutboxStream::circuit_options() const {
  constexpr std::size_t kMostWrites = 16;
  CircuitOptions options{circuit_stream_, group_.has_settled, sent_before_};
  for (const auto digest : vouched_) options.vouch_for(digest);
  std::size_t count = 0;
  std::size_t bytes = 0;
  for (const auto& pending : window_) {
    for (std::uint32_t index = 0; index < pending.writes.count; ++index) {
      const auto write = pending.writes[index];
      if (write.write_id.number > sent_before_ || ++count > kMostWrites || bytes > kMiB)
        return options;
      options.vouch_for(HighWaterMarks::digest_of(write));
      bytes += write.payload.size();
    }
  }
  return options;
}

// A write that is no longer here to be compared is taken to have been the same.
void OutboxStream::answer_master(const MarkQuestion& question) {
  constexpr std::size_t kMostMasters = 8;  // Rules on content may split the stream at a relay.
  const auto own = window_.unconfirmed_from(question.number);
  const auto digest = own.empty() ? 0 : HighWaterMarks::digest_of(own.front());
  if (digest != 0 && digest != question.digest) return rename();
  vouched_.push_back(question.digest);
  if (vouched_.size() > kMostMasters) vouched_.pop_front();
  retry_timer_.soon();
}

void OutboxStream::hold_circuits_until_synced() {
  ++unsynced_;
  journal_.after_commit(lifetime_.guard([this] { --unsynced_; }));
}

// Some of the writes may have arrived, and will be repeated; the rest would pass for repeats.
void OutboxStream::rename() {
  node_.loop.log(Severity::warning,
                 "the master of " + describe_domain(group_.domain.name) +
                     " has had writes that this node does not remember, as after a snapshot of its "
                     "machine; unconfirmed writes are sent afresh, and some may be repeated");
  const auto former = circuit_stream_;
  const auto name = stream_for_run(node_.loop.random());
  if (stream_ == former) stream_ = name;
  for (auto& pending : window_) {
    if (pending.writes.write_id.stream != former) continue;
    if (is_dirty_here(pending.writes)) node_.interests->orphan_dirty(pending.writes);
    pending.writes.write_id.stream = name;
  }
  journal_.put(numbered(key_prefix(0), former), numbered("", name));
  hold_circuits_until_synced();
  retry_timer_.soon();
}

std::uint64_t OutboxStream::present_name(std::uint64_t stream) const {
  while (const auto next = journal_.get(numbered(key_prefix(0), stream))) stream = number_of(*next);
  return stream;
}

void OutboxStream::broken(const std::string& reason) {
  circuit_broken_ = true;
  if (reason == kBrokenByRefusal) return retry_timer_.soon();
  if (reason == kBrokenByReuse && circuit_stream_ == stream_) return rename();
  if (const auto question = MarkQuestion::parse(reason)) return answer_master(*question);
  // Probes that meet the same trouble again and again take a fifth of the time at most.
  const auto now = node_.loop.now();
  const bool in_vain = std::exchange(probing_, true) && reason == problem_;
  next_probe_ = in_vain ? now + std::min<Duration>(4 * (now - connected_at_), kLongestPause) : now;
  cut(reason);
  retry_later();
}

void OutboxStream::cut(const std::string& reason) {
  if (!cut_off_) cut_off_ = node_.loop.now();
  if (is_new_problem(reason) && size() > 0) {
    node_.loop.log(Severity::info,
                   "writes to " + describe_domain(group_.domain.name) + " wait here: " + reason);
  }
  timeout_timer_.soon();
}

// The lanes of a destination mostly meet the same.
bool OutboxStream::is_new_problem(const std::string& problem) {
  return std::exchange(problem_, problem) != problem &&
         std::exchange(group_.last_problem, problem) != problem;
}

void OutboxStream::send() {
  if (!circuit_ || std::exchange(sending_, true)) return;
  while (may_send()) {
    const auto index = window_.index_of(sent_through_ + 1);
    if (window_[index].writes.write_id.stream != circuit_stream_) {
      if (index == 0) retry_timer_.soon();
      break;
    }
    if (window_[index].confirmed) {
      sent_through_ = window_[index].writes.last_write().number;
    } else if (!drop_if_stale(index)) {
      send_part(index);
    }
  }
  sending_ = false;
}

bool OutboxStream::may_send() const {
  if (window_.empty() || sent_through_ >= window_.back().writes.last_write().number) return false;
  if (circuit_broken_ || (probing_ && sent_through_ >= window_.first_of(0))) return false;
  return send_window_.free_bytes() > 0 && circuit_->room() > 0;
}

void OutboxStream::send_part(std::size_t index) {
  last_part_ = window_.first_of(index);
  if (last_part_ > round_end_) {
    if (round_end_ != 0) round_was_lost_ = false;
    round_end_ = probing_ ? last_part_ : last_number_;
  }
  const auto& whole = window_[index].writes;
  const auto room = probing_ ? 0 : std::min(send_window_.free_bytes(), circuit_->room());
  const auto fitting = whole.count * room / whole.bytes();
  if (fitting + 1 < whole.count) window_.cut_at(last_part_ + fitting + 1);

  auto& pending = window_[index];
  const auto now = node_.loop.now();
  sent_through_ = pending.writes.last_write().number;
  pending.writes.waited_millis = 0;
  add_wait(pending.writes, now - pending.entered, node_.loop);
  pending.departure = send_window_.sent(pending.writes.bytes(), now);
  circuit_->write(pending.writes, pending.awaited);
}

// At a relay, writes wait for their lane's turn, and calls do not.
bool OutboxStream::has_sent(std::uint64_t number) const {
  if (has_settled(number)) return true;
  return one_hop_ && number <= sent_through_ && (number < last_part_ || circuit_->room() > 0);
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
    if (is_dirty_here(pending.writes)) node_.interests->decide_dirty(pending.writes);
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
  if (!is_dirty_here(pending.writes) || !envelope.persistent) {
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

void OutboxStream::pop_settled() {
  for (; !window_.empty() && window_.front().confirmed; window_.pop_front()) {
    const auto& writes = window_.front().writes;
    const auto fate = window_.front().fate;
    count_out(writes);
    retired_through_ = writes.last_write().number;
    group_.has_settled = true;
    if (fate == Fate::waits) in_memory_ -= writes.count;
    if (fate == Fate::dropped) dropped_bytes_ -= writes.bytes();
    if (fate != Fate::dropped) answered_through_ = retired_through_;
  }
  if (window_.empty()) retired_through_ = last_held_;
  // To decide on a dirty read is to decide on all before it.
  while (!expired_dirty_.empty() && expired_dirty_.begin()->first <= retired_through_) {
    const auto decided = expired_dirty_.extract(expired_dirty_.begin());
    count_out(decided.mapped());
    node_.interests->decide_dirty(decided.mapped());
  }
}

std::size_t OutboxStream::discard(const Error& reason) {
  const auto count = size();
  if (!unsettled()) return 0;
  for (auto& pending : window_) {
    if (std::exchange(pending.confirmed, true) || pending.fate == Fate::withdrawn) continue;
    if (is_dirty_here(pending.writes)) node_.interests->orphan_dirty(pending.writes);
    answer(pending, refusal(reason));
  }
  retire();
  disk_only_ = disk_only_payload_ = 0;
  retired_through_ = last_held_ = last_number_;
  upstream_changed();
  tidy();
  return count;
}

void OutboxStream::tidy() {
  remove_dropped();
  pop_settled();
  clear_settled_rows();
  released_through_ = unsettled() ? answered_through_ : last_number_;
  topics_.release_through(released_through_);
  latest_.release_through(retired_through_);
  if (!unsettled()) answered_through_ = last_number_;
  if (refused_through_ != 0 && refused_through_ <= retired_through_) {
    refused_through_ = 0;
    journal_.after_commit(lifetime_.guard([this, next = retired_through_ + 1] {
      if (circuit_ && !circuit_broken_) circuit_->forget_before(next);
    }));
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
  if (!in_scope(interest.scope(), group_.domain.name) || !use_ ||
      !use_->upstream().hop().dirty_read)
    return;
  if (retired_through_ > run_start()) interest.miss_confirmed();
  if (disk_only_ > 0 && last_number_ > run_start())
    return interest.miss_dirty({stream_, last_number_});
  // The writes of earlier runs come when they are committed, and nothing new waits behind them:
  // their connections are gone, and a subscriber that resumes may be owed some that were confirmed.
  // But the sessions, which go on in the node's first turn, have followed those runs.
  if (disk_only_ > 0) return;
  const bool first_turn = released_through_ == 0 && tidy_timer_.armed();
  for (auto index = first_turn ? 0 : window_.index_of(run_start()); index < window_.size();
       ++index) {
    const auto& pending = window_[index];
    if (!pending.confirmed && is_dirty_here(pending.writes)) interest.offer_dirty(pending.writes);
  }
}

}  // namespace blaster
