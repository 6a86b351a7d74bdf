#include "broker/gateway/xmlblaster/foreign/update_log.hpp"

#include "broker/base/lookup.hpp"
#include "broker/base/names.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Seq kForeignReservation = Seq{1} << 20;
constexpr std::size_t kMaxForeignTailBytes = 8 * kMiB;
constexpr std::size_t kMaxFingerprints = 256;  // More than one `update` frame holds.
constexpr Millis kForeignTrimDelay{100};

}  // namespace

ForeignLog::ForeignLog(Loop& loop, Journal& journal, const Limits& limits, ForeignKeys keys)
    : loop_{loop}, journal_{journal}, limits_{limits}, keys_{std::move(keys)} {
  load();
  if (state_.seed == 0) state_.seed = loop.random() | 1;
  head_ = last_ = state_.reserved;
  for (auto& [name, domain] : domains_) {
    if (!std::exchange(domain.has_unstored, false)) continue;
    domain.lost = head_;
    save(name);
  }
  trimming_.after(kForeignTrimDelay);
}

// After damage it starts again under new names, which tells readers of a gap.
void ForeignLog::load() {
  bool whole = true;
  const auto damaged = [&whole](std::string_view /*key*/) { whole = false; };
  const auto take_state = [this](std::string_view /*key*/, std::string_view value) {
    state_ = binary::decode<State>(value);
    return true;
  };
  const auto take_domain = [this](std::string_view key, std::string_view value) {
    domains_.emplace(key.substr(keys_.domains().size()), binary::decode<DomainState>(value));
    return true;
  };
  journal_.scan_intact(starting_with(keys_.state()), take_state, damaged);
  journal_.scan_intact(starting_with(keys_.domains()), take_domain, damaged);
  if (whole) return;
  journal_.clear(starting_with(keys_.log()));
  state_ = {};
  domains_.clear();
}

std::string ForeignLog::name_of(std::string_view domain) const {
  return short_name(stable_hash(domain, state_.seed));
}

Names ForeignLog::domains() const {
  Names names;
  for (const auto& [name, domain] : domains_) names.push_back(name);
  return names;
}

bool ForeignLog::has_room_for(const std::string& domain) const {
  return domains_.size() < limits_.domains || domains_.contains(domain);
}

void ForeignLog::append(Slice entry, std::int64_t nanos) {
  if (is_repeat(entry.front(), nanos)) return;
  entry = entry.compacted();
  entry.seq = next_seq();
  auto& domain = domains_[entry.envelope->domain];
  entry.envelope->persistent&& can_store() ? store(domain, entry) : keep(domain, entry);
  when_shown([this, entry = std::move(entry), nanos] {
    head_ = entry.seq;
    if (on_entry) on_entry(entry, nanos);
  });
}

bool ForeignLog::is_repeat(const Message& update, std::int64_t nanos) {
  if (nanos == 0) return false;
  const auto fingerprint =
      stable_hash(update.payload, stable_hash(update.topic, stable_hash(std::to_string(nanos))));
  auto& recent = state_.recent;
  if (holds(recent, fingerprint)) return true;
  if (recent.size() >= kMaxFingerprints) recent.erase(recent.begin());
  recent.push_back(fingerprint);
  return false;
}

Seq ForeignLog::add_break() {
  next_seq();
  const auto position = next_seq();
  when_shown([this, position] { head_ = position; });
  return position;
}

Seq ForeignLog::add_loss() {
  const auto position = state_.lost = next_seq();
  save(std::nullopt);
  must_commit_ = true;
  when_shown([this, position] { head_ = position; });
  return position;
}

Seq ForeignLog::next_seq() {
  if (++last_ > state_.reserved) {
    state_.reserved = last_ + kForeignReservation;
    save(std::nullopt);
    must_commit_ = true;
  }
  return last_;
}

void ForeignLog::store(DomainState& domain, const Slice& entry) {
  auto record = stored_form(entry);
  ++domain.count;
  domain.bytes += record.size();
  journal_.put(numbered(keys_.entries(entry.envelope->domain), entry.seq), std::move(record));
  save(entry.envelope->domain);
  must_commit_ = true;
  trimming_.by(loop_.now() + kForeignTrimDelay);
}

void ForeignLog::keep(DomainState& domain, const Slice& entry) {
  if (!std::exchange(domain.has_unstored, true)) {
    save(entry.envelope->domain);
    must_commit_ = true;
  }
  tail_.push_back(entry);
  for (tail_bytes_ += entry.bytes(); tail_bytes_ > kMaxForeignTailBytes; tail_.pop_front()) {
    const auto& oldest = tail_.front();
    tail_bytes_ -= oldest.bytes();
    auto& lost = domains_.at(oldest.envelope->domain).lost;
    lost = std::max(lost, oldest.seq);
  }
}

// The log's state, and that domain's, go into the open batch.
void ForeignLog::save(const std::optional<std::string>& domain) {
  if (domain) unsaved_.insert(*domain);
  if (std::exchange(saving_, true)) return;
  journal_.before_commit(lifetime_.guard([this] {
    saving_ = false;
    journal_.put(keys_.state(), binary::encode(state_));
    for (const auto& name : std::exchange(unsaved_, {})) {
      journal_.put(keys_.domains() + name, binary::encode(domains_.at(name)));
    }
  }));
}

void ForeignLog::when_shown(std::function<void()> act) {
  const bool waits = std::exchange(must_commit_, false);
  auto* step = &steps_.emplace_back(Step{!waits, std::move(act)});
  if (!waits) return run_steps();
  journal_.after_commit(lifetime_.guard([this, step] {
    step->ready = true;
    run_steps();
  }));
}

void ForeignLog::run_steps() {
  if (std::exchange(stepping_, true)) return;
  for (; !steps_.empty() && steps_.front().ready; steps_.pop_front()) steps_.front().act();
  stepping_ = false;
}

// Visits stored entries until told false. One that is damaged counts as lost.
void ForeignLog::scan(const std::string& domain, Seq after, Seq through,
                      const std::function<bool(const Slice&, std::size_t)>& visit) {
  auto* state = find_or_null(domains_, domain);
  if (state == nullptr || state->count == 0 || after >= through) return;
  const auto prefix = keys_.entries(domain);
  journal_.scan_intact(
      {numbered(prefix, after + 1), numbered(prefix, through + 1)},
      [&](std::string_view /*key*/, std::string_view value) {
        return visit(from_stored(value), value.size());
      },
      [state](std::string_view key) {
        state->lost = std::max(state->lost, blaster::number_of(key));
      });
}

LogPage ForeignLog::read(const std::string& domain, const Selector& selector, Seq after,
                         Seq through) {
  PageBuilder builder{loop_, selector, after, through};
  auto unstored = std::ranges::upper_bound(tail_, after, {}, &Slice::seq);
  bool open = true;
  const auto offer_unstored = [&](Seq last) {
    for (; open && unstored != tail_.end() && unstored->seq <= last; ++unstored) {
      open = unstored->envelope->domain == domain ? builder.offer(*unstored)
                                                  : builder.pass(unstored->seq);
    }
  };
  scan(domain, after, through, [&](const Slice& entry, std::size_t bytes) {
    offer_unstored(entry.seq);
    open = open && builder.offer(entry);
    builder.charge(kKiB + bytes);
    return open;
  });
  offer_unstored(through);
  auto page = builder.finish();
  const auto* state = find_or_null(domains_, domain);
  const auto lost = std::max(state_.lost, state != nullptr ? state->lost : 0);
  if (after < lost) page.gap = {std::min(lost, through)};
  return page;
}

Seq ForeignLog::locate(const std::string& domain, std::int64_t wall_millis) {
  Seq low = kFirstPosition;
  Seq high = head_;
  const auto unstored = std::ranges::lower_bound(tail_, wall_millis, {}, &Slice::time);
  if (unstored != tail_.end()) high = std::min(high, unstored->seq - 1);
  // Stored entries up to `low` are earlier, and those after `high` are not.
  Seq found = high;
  while (low < high) {
    const auto middle = low + (high - low) / 2;
    const auto through = std::exchange(high, middle);
    scan(domain, middle, through, [&](const Slice& entry, std::size_t /*bytes*/) {
      if (entry.time >= wall_millis) {
        found = entry.seq - 1;
      } else {
        low = entry.seq;
        high = through;
      }
      return false;
    });
  }
  return found;
}

void ForeignLog::trim() {
  for (auto& [name, domain] : domains_) {
    while (domain.count > 0 && trim_some(name, domain)) {
      if (!loop_.has_time()) return trimming_.in_turn();
    }
    if (domain.count > 0 && limits_.of(name).log_millis > 0) trimming_.after(Millis{1000});
  }
}

// Returns whether any entry has gone.
bool ForeignLog::trim_some(const std::string& name, DomainState& domain) {
  const auto& limits = limits_.of(name);
  const auto too_long = [&] {
    return domain.count > limits.log_messages || domain.bytes > limits.log_bytes;
  };
  if (!too_long() && limits.log_millis == 0) return false;
  const auto is_aged = [&](const Slice& entry) {
    return limits.log_millis > 0 &&
           std::cmp_greater(loop_.wall_millis() - entry.time, limits.log_millis);
  };
  Seq last = 0;
  scan(name, 0, head_, [&](const Slice& entry, std::size_t bytes) {
    if (!too_long() && !is_aged(entry)) return false;
    --domain.count;
    domain.bytes -= bytes;
    last = entry.seq;
    loop_.spend(20 + bytes / 128);
    return loop_.has_time();
  });
  if (last == 0) return false;
  journal_.clear({keys_.entries(name), numbered(keys_.entries(name), last + 1)});
  domain.lost = std::max(domain.lost, last);
  save(name);
  return true;
}

}  // namespace blaster::xmlblaster
