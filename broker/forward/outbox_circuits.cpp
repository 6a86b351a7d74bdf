// How an OutboxStream opens circuits, sends into them, and recovers when they break.

#include "broker/forward/outbox_stream.hpp"

namespace blaster {
namespace {

constexpr Millis kLongestPause{60'000};

}  // namespace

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
  CircuitOptions options{circuit_stream_, group_.has_settled || sent_before_ > run_start(),
                         sent_before_};
  for (const auto& write : vouched_) options.vouch_for(write);
  std::size_t count = 0;
  std::size_t bytes = 0;
  for (const auto& pending : window_) {
    for (std::uint32_t index = 0; index < pending.writes.count; ++index) {
      const auto write = pending.writes[index];
      const auto number = write.write_id.number;
      if (number > sent_before_ || ++count > kMostWrites || bytes > kMiB) return options;
      options.vouch_for(Fingerprint::of(write, stamps_.of(number)));
      bytes += write.payload.size();
    }
  }
  return options;
}

// A write that has been dropped still has its stamp.
void OutboxStream::answer_master(const MarkQuestion& question) {
  constexpr std::size_t kMostMasters = 8;  // Rules on content may split the stream at a relay.
  const auto own = window_.unconfirmed_from(question.number);
  const auto stamp = stamps_.of(question.number);
  const auto sent = own.empty() ? Fingerprint{0, stamp} : Fingerprint::of(own.front(), stamp);
  if (sent.contradicts(question.fingerprint)) return rename();
  vouched_.push_back(question.fingerprint);
  if (vouched_.size() > kMostMasters) vouched_.pop_front();
  retry_timer_.soon();
}

void OutboxStream::hold_circuits_until_synced() {
  ++unsynced_;
  after_commit([this] { --unsynced_; });
}

// Some of the writes may have arrived, and will be repeated; the rest would pass for repeats.
void OutboxStream::rename() {
  node_.loop.log(Severity::warning,
                 "the master of " + describe_domain(group_.domain.name) +
                     " has had writes that this node does not remember, as after a snapshot of its "
                     "machine; unconfirmed writes are sent afresh, and some may be repeated");
  const auto former = circuit_stream_;
  const auto name = stream_for_run(node_.loop.random());
  for (auto& pending : window_) {
    if (pending.writes.write_id.stream == former) pending.writes.write_id.stream = name;
  }
  if (stream_ == former) {
    stream_ = name;
    dirty_.abandon({former, last_number_});
    if (use_->upstream().hop().dirty_read) dirty_.miss({name, last_number_});
  }
  journal_.put(numbered(key_prefix(0), former), numbered("", name));
  hold_circuits_until_synced();
  retry_timer_.soon();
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
  circuit_->write(pending.writes, pending.awaited, stamps_.draw(last_part_, last_number_, now));
}

// At a relay, writes wait for their lane's turn, and calls do not.
bool OutboxStream::has_sent(std::uint64_t number) const {
  if (has_settled(number)) return true;
  return one_hop_ && number <= sent_through_ && (number < last_part_ || circuit_->room() > 0);
}

}  // namespace blaster
