#include "broker/forward/outbox_stream.hpp"

#include <algorithm>

#include "broker/base/names.hpp"
#include "broker/domain/queues/names.hpp"
#include "broker/forward/writes.hpp"
#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

constexpr int kRunBits = 42;  // Numbers for one run of the node.
constexpr std::size_t kCrowdedBytes = 4 * kMiB;
constexpr std::size_t kWindowBytes = 12 * kMiB;
constexpr std::size_t kNodeWindowBytes = 256 * kMiB;
constexpr Millis kWritePatience{3'000};     // After this a waiting client is told `queued`.
constexpr Millis kElectionPatience{2'500};  // A group is given time to find a new leader.

bool is_dirty_here(const Message& write) { return !write.envelope->dirty_at.empty(); }

}  // namespace

OutboxStream::OutboxStream(NodeContext& node, std::uint64_t id, DomainId domain, bool by_content,
                           std::size_t& node_bytes)
    : DirtySource{*node.interests},
      node_{node},
      journal_{node.local->journal()},
      id_{id},
      domain_{std::move(domain)},
      by_content_{by_content},
      node_bytes_{node_bytes},
      last_number_{run_start()},
      retry_timer_{node.loop, [this] { connect(); }},
      timeout_timer_{node.loop, [this] { watch_timeout(); }},
      tidy_timer_{node.loop, [this] { tidy(); }} {}

OutboxStream::~OutboxStream() { node_bytes_ -= bytes_; }

std::uint64_t OutboxStream::run_start() const { return journal_.disk().starts() << kRunBits; }

void OutboxStream::recover(std::size_t count) {
  disk_only_ = count;
  stored_through_ = last_number_;
  load();
  reroute();
}

Fault OutboxStream::check_capacity() const {
  const bool needs_disk = cut_off_ || disk_only_ > 0 || bytes_ > kWindowBytes;
  return needs_disk ? journal_.room() : std::nullopt;
}

std::uint64_t OutboxStream::add(std::shared_ptr<Message> write, PendingReply reply) {
  write->write_id = {id_, ++last_number_};
  if (is_dirty_here(*write)) node_.interests->add_dirty(write);
  const bool crammed = bytes_ > kWindowBytes || (node_bytes_ > kNodeWindowBytes && bytes_ > 0);
  if (disk_only_ > 0 || crammed) {
    store_all();
    store(*write);
    ++disk_only_;
    if (reply.id.empty()) return last_number_;
    journal_.after_commit(
        lifetime_.guard([this, reply = std::move(reply), write] { answer_queued(reply, *write); }));
    return last_number_;
  }
  hold(std::move(write), std::move(reply));
  if (!use_) reroute();
  if (!circuit_ && !retry_timer_.armed()) connect();
  send();
  if (!timeout_timer_.armed()) watch_timeout();
  return last_number_;
}

void OutboxStream::hold(std::shared_ptr<Message> write, PendingReply reply) {
  const auto bytes = write->bytes();
  bytes_ += bytes;
  node_bytes_ += bytes;
  last_held_ = write->write_id.number;
  window_.push_back({std::move(write), std::move(reply), node_.loop.now()});
}

void OutboxStream::reroute() {
  Upstream* upstream = use_ ? &use_->upstream() : nullptr;
  if (!by_content_) {
    upstream = &node_.upstreams->to(domain_.name, domain_.partition);
  } else if (!window_.empty()) {
    upstream = &upstream_for(*node_.upstreams, *window_.front().write);
  }
  if (upstream == this->upstream()) return;
  use_.emplace(*upstream, static_cast<User&>(*this));
  upstream_changed();
}

// The new circuit is opened on a later turn, after the interests of the same way have been placed.
void OutboxStream::upstream_changed() {
  disconnect();
  probing_ = false;
  retry_delay_ = Millis{0};
  const auto& upstream = use_->upstream();
  if (upstream.master_domains() == nullptr && upstream.link() == nullptr) {
    retry_timer_.cancel();
    return cut(upstream.unavailable(domain_.name).message);
  }
  cut_off_.reset();
  retry_timer_.soon();
}

void OutboxStream::disconnect() {
  circuit_.reset();
  circuit_broken_ = false;
  sent_ = 0;
  send_window_ = {};
}

void OutboxStream::connect() {
  disconnect();
  if (window_.empty()) {
    // There is nothing to try it with, so the next write will.
    if (std::exchange(probing_, false)) cut_off_.reset();
    return;
  }
  if (unsynced_refusals_ > 0) return retry_timer_.after(Millis{5});
  circuit_ =
      open_circuit(use_->upstream(),
                   {id_, retired_through_ != 0 || window_.front().number() < run_start()}, *this);
  send();
}

void OutboxStream::broken(const std::string& reason) {
  circuit_broken_ = true;
  if (reason == kBrokenByRefusal) return retry_timer_.soon();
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
  while (sent_ < window_.size() && !circuit_broken_ && !(probing_ && sent_ > 0) &&
         send_window_.open() && !circuit_->congested()) {
    auto& pending = window_[sent_++];
    if (pending.confirmed) continue;
    pending.sent = node_.loop.now();
    send_window_.sent(pending.write->bytes());
    // A master here takes its message over, and this one may have to be sent again.
    const bool local = use_->upstream().master_domains() != nullptr;
    circuit_->write(local ? std::make_shared<Message>(*pending.write) : pending.write,
                    !pending.reply.id.empty());
  }
  sending_ = false;
}

std::size_t OutboxStream::index_of(std::uint64_t number) const {
  if (window_.empty() || window_.front().number() >= number) return 0;
  return static_cast<std::size_t>(
      std::partition_point(window_.begin(), window_.end(),
                           [&](const Pending& pending) { return pending.number() < number; }) -
      window_.begin());
}

MessagePtr OutboxStream::in_flight(std::uint64_t number) const {
  const auto index = index_of(number);
  return index < sent_ && window_[index].number() == number ? window_[index].write : nullptr;
}

void OutboxStream::confirmed(std::uint64_t number, const WriteResult& outcome,
                             const CommitInfoPtr& commit_info) {
  const auto index = index_of(number);
  if (index >= sent_ || window_[index].number() != number) return;
  auto& pending = window_[index];
  if (std::exchange(pending.confirmed, true)) return;
  if (!circuit_broken_) {
    probing_ = false;
    cut_off_.reset();
    retry_delay_ = Millis{0};
  }
  send_window_.confirmed(pending.write->bytes(), node_.loop.now() - pending.sent);
  if (is_dirty_here(*pending.write)) node_.interests->decide_dirty(*pending.write);
  if (outcome.error || !pending.reply.id.empty()) tell(pending, outcome, *commit_info);
  retire();
}

void OutboxStream::tell(Pending& pending, WriteResult outcome, const CommitInfo& commit_info) {
  const auto& write = *pending.write;
  const auto writer = pending.reply.writer.lock();
  if (outcome.error) {
    refused(pending, *outcome.error, writer != nullptr);
    ++unsynced_refusals_;
    journal_.after_commit(lifetime_.guard([this] { --unsynced_refusals_; }));
  }
  if (!writer) return;
  const auto op = write.envelope->op;
  if (op == Op::enqueue && outcome.job.empty()) {
    outcome.job = forwarded_job_id(write.write_id, domain_.partition);
  }
  auto reply = reply_to_write(op, outcome, commit_info.log, commit_info.route);
  reply.id = std::move(pending.reply.id);
  writer->answer(std::move(reply));
}

void OutboxStream::refused(const Pending& pending, const Error& error, bool told) {
  refused_through_ = pending.number();
  if (pending.number() <= stored_through_) journal_.erase(key(pending.number()));
  if (told) return;
  if (std::exchange(problem_, error.message) != error.message) {
    node_.loop.log(Severity::warning, "the master of " + describe_domain(domain_.name) +
                                          " refuses queued writes, which are kept in " +
                                          std::string{work::kUndelivered} + ": " + error.message);
  }
  auto domain = node_.local->open(node_.calls->undelivered_domain());
  (*domain)->work().add_undelivered(*pending.write, error);
}

void OutboxStream::retire() {
  for (; !window_.empty() && window_.front().confirmed; window_.pop_front()) {
    const auto bytes = window_.front().write->bytes();
    bytes_ -= bytes;
    node_bytes_ -= bytes;
    retired_through_ = window_.front().number();
    if (sent_ > 0) --sent_;
  }
  tidy_timer_.last();
}

void OutboxStream::tidy() {
  if (cleared_through_ < std::min(retired_through_, stored_through_)) {
    journal_.clear({key(cleared_through_), key(retired_through_ + 1)});
    cleared_through_ = retired_through_;
  }
  if (refused_through_ != 0 && refused_through_ <= retired_through_) {
    refused_through_ = 0;
    journal_.after_commit(lifetime_.guard([this, next = retired_through_ + 1] {
      if (circuit_ && !circuit_broken_) circuit_->forget_before(next);
    }));
  }
  if (disk_only_ > 0 && bytes_ < kCrowdedBytes) load();
  send();
}

void OutboxStream::load() {
  const auto until = bytes_ + kMiB;
  EnvelopePtr last;
  const KeyRange rest{key(last_held_ + 1), starting_with(key_prefix(id_)).to};
  journal_.scan(rest, [&](std::string_view /*key*/, std::string_view value) {
    auto write = std::make_shared<Message>(decode_message(value));
    if (last && *last == *write->envelope) write->envelope = last;
    last = write->envelope;
    hold(std::move(write), {});
    return --disk_only_ > 0 && bytes_ < until;
  });
}

void OutboxStream::watch_timeout() {
  const auto first = index_of(stored_through_ + 1);
  if (first == window_.size()) return;
  auto due = window_[first].entered + kWritePatience;
  if (cut_off_) {
    due = std::min(
        due, *cut_off_ + (use_->upstream().hop().group.empty() ? Millis{0} : kElectionPatience));
  }
  if (due > node_.loop.now()) return timeout_timer_.at(due);
  store_all();
}

void OutboxStream::store_all() {
  const auto first = index_of(stored_through_ + 1);
  const auto after = std::exchange(stored_through_, last_number_);
  if (first == window_.size()) return;
  for (auto index = first; index < window_.size(); ++index) {
    if (!window_[index].confirmed) store(*window_[index].write);
  }
  journal_.after_commit(lifetime_.guard([this, after, through = last_held_] {
    for (auto index = index_of(after + 1); index < window_.size(); ++index) {
      auto& pending = window_[index];
      if (pending.number() > through) break;
      if (!pending.confirmed && !pending.reply.id.empty()) {
        answer_queued(std::exchange(pending.reply, {}), *pending.write);
      }
    }
  }));
}

void OutboxStream::store(const Message& write) {
  journal_.put(key(write.write_id.number), encode_message(write));
}

void OutboxStream::answer_queued(const PendingReply& pending, const Message& write) const {
  const auto writer = pending.writer.lock();
  if (!writer) return;
  Reply reply;
  reply.id = pending.id;
  reply.state = "queued";
  if (write.envelope->op == Op::publish) reply.route = write.envelope->route;
  if (write.envelope->op == Op::enqueue) {
    reply.job = forwarded_job_id(write.write_id, domain_.partition);
  }
  writer->answer(std::move(reply));
}

// Behind a link that is truly slower than its writers, the backlog goes to disk instead.
bool OutboxStream::backpressured() const {
  return bytes_ > kCrowdedBytes && disk_only_ == 0 && !cut_off_ &&
         node_.loop.now() - window_.front().entered < Millis{1000};
}

bool OutboxStream::has_sent(std::uint64_t number) const {
  return has_settled(number) || (sent_ > 0 && window_[sent_ - 1].number() >= number);
}

bool OutboxStream::has_settled(std::uint64_t number) const { return number <= retired_through_; }

void OutboxStream::offer_dirty(Interest& interest) const {
  if (!in_scope(interest.scope(), domain_.name) || !use_ || !use_->upstream().hop().dirty_read)
    return;
  // The writes of earlier runs come when they are committed: nothing new has to wait behind them,
  // since their connections are gone.
  if (retired_through_ > run_start()) interest.miss_confirmed();
  if (disk_only_ > 0 && last_number_ > run_start()) return interest.miss_dirty({id_, last_number_});
  for (auto index = index_of(run_start()); index < window_.size(); ++index) {
    const auto& pending = window_[index];
    if (!pending.confirmed && is_dirty_here(*pending.write)) interest.offer_dirty(pending.write);
  }
}

}  // namespace blaster
