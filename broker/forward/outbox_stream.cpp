#include "broker/forward/outbox_stream.hpp"

#include "broker/log/stored_slice.hpp"
#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

constexpr int kRunBits = 42;  // Numbers for one run of the node.
constexpr std::size_t kBackpressureBytes = 4 * kMiB;
constexpr std::size_t kWindowBytes = 12 * kMiB;
constexpr std::size_t kNodeWindowBytes = 256 * kMiB;
constexpr Millis kWriteTimeout{3'000};     // After this a waiting client is told `queued`.
constexpr Millis kElectionTimeout{2'500};  // A group is given time to find a new leader.

bool is_dirty_here(const Slice& writes) { return !writes.envelope->dirty_at.empty(); }

}  // namespace

OutboxStream::OutboxStream(ForwardContext& node, std::uint64_t id, DomainId domain, bool by_content,
                           std::size_t& node_bytes)
    : DirtySource{*node.interests},
      node_{node},
      journal_{node.local->journal()},
      id_{id},
      domain_{std::move(domain)},
      by_content_{by_content},
      stream_{stream_for_run(stable_hash(key_prefix(id), node.incarnation))},
      node_bytes_{node_bytes},
      last_number_{run_start()},
      sent_before_{run_start()} {}

std::uint64_t OutboxStream::stream_for_run(std::uint64_t run) const {
  return HighWaterMarks::stream_of(stable_hash(node_.self(), by_content_ ? id_ : 0), run);
}

std::uint64_t OutboxStream::run_start() const { return journal_.disk().starts() << kRunBits; }

void OutboxStream::recover(std::uint64_t retired, std::size_t count) {
  last_held_ = retired;
  disk_only_ = count;
  stored_through_ = last_number_;
  load();
  reroute();
}

Fault OutboxStream::check_capacity() const {
  const bool needs_disk = cut_off_ || disk_only_ > 0 || bytes_ > kWindowBytes;
  return needs_disk ? journal_.check_free_space() : std::nullopt;
}

std::uint64_t OutboxStream::add(Slice writes, std::weak_ptr<ReplySink> client) {
  writes.write_id = {stream_, last_number_ + 1};
  last_number_ += writes.count;
  if (is_dirty_here(writes)) node_.interests->add_dirty(writes);
  Pending pending{writes.compacted(), std::move(client), !writes.front().id.empty()};

  const bool overflows = bytes_ > kWindowBytes || (node_bytes_ > kNodeWindowBytes && bytes_ > 0);
  if (disk_only_ > 0 || overflows) {
    store_all();
    store(writes);
    disk_only_ += writes.count;
    if (pending.awaited)
      journal_.after_commit(lifetime_.guard([this, pending] { answer_queued(pending); }));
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
  const auto bytes = pending.writes.bytes();
  bytes_ += bytes;
  node_bytes_ += bytes;
  in_memory_ += pending.writes.count;
  last_held_ = pending.writes.last_write().number;
  pending.entered = node_.loop.now();
  window_.push_back(std::move(pending));
}

void OutboxStream::reroute() {
  Upstream* upstream = use_ ? &use_->upstream() : nullptr;
  if (!by_content_) {
    upstream = &node_.upstreams->to(domain_.name, domain_.partition);
  } else if (!window_.empty()) {
    upstream = &upstream_for(node_, window_.front().writes.front(), domain_.partition);
  }
  if (upstream == this->upstream()) return;
  use_.emplace(*upstream, static_cast<User&>(*this));
  upstream_changed();
}

// The new circuit is opened on a later turn, after the interests of the same upstream have been
// placed.
void OutboxStream::upstream_changed() {
  disconnect();
  probing_ = false;
  retry_delay_ = Millis{0};
  const auto& upstream = use_->upstream();
  if (upstream.down()) {
    retry_timer_.cancel();
    return cut(upstream.unavailable(domain_.name).message);
  }
  cut_off_.reset();
  retry_timer_.soon();
}

void OutboxStream::disconnect() {
  circuit_.reset();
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
  circuit_stream_ = window_.front().writes.write_id.stream;
  const bool continues = retired_through_ != 0 || window_.first_of(0) < run_start();
  circuit_ = open_circuit(use_->upstream(), {circuit_stream_, continues, sent_before_}, *this);
  send();
}

void OutboxStream::hold_circuits_until_synced() {
  ++unsynced_;
  journal_.after_commit(lifetime_.guard([this] { --unsynced_; }));
}

// Some of the writes may have arrived, and will be repeated; the rest would pass for repeats.
void OutboxStream::rename() {
  node_.loop.log(Severity::warning,
                 "the master of " + describe_domain(domain_.name) +
                     " has had writes that this node does not remember, as after a snapshot of its "
                     "machine; unconfirmed writes are sent afresh, and some may be repeated");
  const auto former = std::exchange(stream_, stream_for_run(node_.loop.random()));
  for (auto& pending : window_) {
    if (is_dirty_here(pending.writes)) node_.interests->orphan_dirty(pending.writes);
    pending.writes.write_id.stream = stream_;
  }
  journal_.put(numbered(key_prefix(0), former), numbered("", stream_));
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
  probing_ = true;
  cut(reason);
  retry_delay_ = std::clamp(retry_delay_ * 2, Millis{20}, Millis{500});
  retry_timer_.after(retry_delay_);
}

void OutboxStream::cut(const std::string& reason) {
  if (!cut_off_) cut_off_ = node_.loop.now();
  if (std::exchange(problem_, reason) != reason && size() > 0) {
    node_.loop.log(Severity::info,
                   "writes to " + describe_domain(domain_.name) + " wait here: " + reason);
  }
  timeout_timer_.soon();
}

void OutboxStream::send() {
  if (!circuit_ || std::exchange(sending_, true)) return;
  while (!window_.empty() && sent_through_ < last_held_ && !circuit_broken_ &&
         !(probing_ && sent_through_ >= window_.first_of(0)) && send_window_.free_bytes() > 0 &&
         !circuit_->congested()) {
    const auto index = window_.index_of(sent_through_ + 1);
    const auto& whole = window_[index].writes;
    if (whole.write_id.stream != circuit_stream_) {
      if (index == 0) retry_timer_.soon();
      break;
    }
    const auto fitting = probing_ ? 0 : whole.count * send_window_.free_bytes() / whole.bytes();
    if (fitting + 1 < whole.count) window_.cut_at(window_.first_of(index) + fitting + 1);
    auto& pending = window_[index];
    sent_through_ = pending.writes.last_write().number;
    if (pending.confirmed) continue;
    pending.sent = node_.loop.now();
    send_window_.sent(pending.writes.bytes());
    circuit_->write(pending.writes, pending.awaited);
  }
  sending_ = false;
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
    send_window_.confirmed(pending.writes.bytes(), node_.loop.now() - pending.sent);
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
  }
  answer(pending,
         reply_to_write(pending.writes.envelope->op, result, commit_info.log, commit_info.route));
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
    reply.job = forwarded_job_id(rest.write_id, domain_.partition);
    client->answer(rest.take(1), reply);
  }
}

void OutboxStream::refused(const Slice& writes, const Error& error, bool told) {
  refused_through_ = writes.last_write().number;
  for (auto number = writes.write_id.number; number <= refused_through_; ++number) {
    if (number <= stored_through_) unstore(number);
  }
  if (told) return;
  if (std::exchange(problem_, error.message) != error.message) {
    node_.loop.log(Severity::warning, "the master of " + describe_domain(domain_.name) +
                                          " refuses queued writes, which are kept in " +
                                          std::string{work::kUndelivered} + ": " + error.message);
  }
  auto domain = node_.local->open(node_.calls->undelivered_domain());
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    (*domain)->work().add_undelivered(writes[index], error);
  }
}

void OutboxStream::retire() {
  for (; !window_.empty() && window_.front().confirmed; window_.pop_front()) {
    const auto& writes = window_.front().writes;
    bytes_ -= writes.bytes();
    node_bytes_ -= writes.bytes();
    in_memory_ -= writes.count;
    retired_through_ = writes.last_write().number;
  }
  tidy_timer_.last();
}

std::size_t OutboxStream::discard(const Error& reason) {
  const auto count = size();
  if (count == 0) return 0;
  for (auto& pending : window_) {
    if (std::exchange(pending.confirmed, true)) continue;
    if (is_dirty_here(pending.writes)) node_.interests->orphan_dirty(pending.writes);
    answer(pending, refusal(reason));
  }
  retire();
  disk_only_ = 0;
  retired_through_ = last_held_ = last_number_;
  upstream_changed();
  tidy();
  return count;
}

void OutboxStream::tidy() {
  if (cleared_through_ < std::min(retired_through_, stored_through_)) {
    journal_.clear({key(cleared_through_), key(retired_through_ + 1)});
    cleared_through_ = retired_through_;
    if (retired_through_ < stored_through_ && size() > 0) journal_.put(key(retired_through_), "");
  }
  if (refused_through_ != 0 && refused_through_ <= retired_through_) {
    refused_through_ = 0;
    journal_.after_commit(lifetime_.guard([this, next = retired_through_ + 1] {
      if (circuit_ && !circuit_broken_) circuit_->forget_before(next);
    }));
  }
  if (disk_only_ > 0 && bytes_ < kBackpressureBytes) load();
  send();
}

void OutboxStream::load() {
  const auto until = bytes_ + kMiB;

  const KeyRange rest{key(last_held_ + 1), starting_with(key_prefix(id_)).to};
  journal_.scan(rest, [&](std::string_view /*key*/, std::string_view value) {
    auto writes = from_stored(value);
    writes.drop_through({id_, last_held_});
    writes.write_id.stream = present_name(writes.write_id.stream);
    disk_only_ -= writes.count;
    hold({std::move(writes)});
    return disk_only_ > 0 && bytes_ < until;
  });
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
  for (auto index = first; index < window_.size(); ++index) {
    if (!window_[index].confirmed) store(window_[index].writes);
  }
  journal_.after_commit(lifetime_.guard([this, after, through = last_held_] {
    for (auto index = window_.index_of(after + 1); index < window_.size(); ++index) {
      auto& pending = window_[index];
      if (window_.first_of(index) > through) break;
      if (pending.confirmed || !std::exchange(pending.awaited, false)) continue;
      answer_queued(pending);
      pending.client.reset();
    }
  }));
}

void OutboxStream::store(const Slice& writes) {
  journal_.put(key(writes.last_write().number), stored_form(writes));
}

// Its row becomes a row for each write first, since refusals seldom come alone.
void OutboxStream::unstore(std::uint64_t number) {
  Slice row;
  journal_.scan({key(number), starting_with(key_prefix(id_)).to}, [&](auto /*key*/, auto value) {
    row = from_stored(value);
    return false;
  });
  if (row.count > 1 && row.write_id.number <= number) {
    for (row.drop_through({id_, retired_through_}); !row.empty();) store(row.take(1));
  }
  journal_.erase(key(number));
}

void OutboxStream::answer_queued(const Pending& pending) const {
  Reply reply{.state = "queued"};
  const auto& envelope = *pending.writes.envelope;
  if (envelope.op == Op::publish) reply.route = envelope.route;
  answer(pending, std::move(reply));
}

// Behind a link that is truly slower than its writers, the backlog goes to disk instead.
bool OutboxStream::backpressured() const {
  return bytes_ > kBackpressureBytes && disk_only_ == 0 && !cut_off_ &&
         node_.loop.now() - window_.front().entered < Millis{1000};
}

void OutboxStream::offer_dirty(Interest& interest) const {
  if (!in_scope(interest.scope(), domain_.name) || !use_ || !use_->upstream().hop().dirty_read)
    return;
  // The writes of earlier runs come when they are committed: nothing new has to wait behind them,
  // since their connections are gone.
  if (retired_through_ > run_start()) interest.miss_confirmed();
  if (disk_only_ > 0 && last_number_ > run_start())
    return interest.miss_dirty({stream_, last_number_});
  for (auto index = window_.index_of(run_start()); index < window_.size(); ++index) {
    const auto& pending = window_[index];
    if (!pending.confirmed && is_dirty_here(pending.writes)) interest.offer_dirty(pending.writes);
  }
}

}  // namespace blaster
