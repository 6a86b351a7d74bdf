#include "broker/subscribe/mirror.hpp"

#include "broker/log/retraction.hpp"
#include "broker/routing/message_ages.hpp"
#include "broker/subscribe/interest.hpp"

namespace blaster {

Mirror::Mirror(Loop& loop, LogMemory& memory, Interest& interest, std::string domain,
               std::string log)
    : TopicLog{loop, memory, std::move(domain)}, interest_{interest} {
  log_ = std::move(log);
}

bool Mirror::complete() const { return ready_ && interest_.has_values() && !overflowed_; }

bool Mirror::has_retraction(const Selector& selector) const {
  const auto name = selector.exact();
  return name ? retracted_.contains(*name) : !retracted_.empty();
}

bool Mirror::stale() const { return !interest_.reachable(); }

// Values come in the order of `seq`. So a stored interest that was cut off among them asks for the
// latest entries after the last that it has, and a line that keeps breaking still brings them all.
Position Mirror::resume_from() {
  const auto newest = topics_.newest();
  if (interest_.stored() && !positioned_ && newest != 0) mark(newest, time_of(newest));
  if (!ready_) forget_values();
  if (rewinding_) return lost_head_;
  return positioned_ ? position() : Position{log_, kNoPosition};
}

void Mirror::fill(std::vector<Slice> values, const Position& position) {
  std::ranges::sort(values, {}, &Slice::seq);
  for (const auto& value : values) add_initial(value);
  mark(position.seq, position.time.value_or(0));
}

void Mirror::fill_from(const Mirror& other, MessageAges& ages) {
  const auto& selector = interest_.selector();
  std::vector<Slice> values;
  const auto take = [&](const Topic& topic) {
    const auto& value = topic.last();
    const bool gone = topic.erased() ? !other.retracted_.contains(topic.name())
                                     : other.stale() && ages.has_expired(value.message());
    if (!gone && selector.matches(value.message())) values.push_back(value.slice());
    return true;
  };
  if (!interest_.has_values()) return fill({}, other.position());
  if (const auto few = other.candidates(selector)) {
    for (const auto* topic : *few) take(*topic);
  } else {
    other.topics().walk_by_name("", take);
  }
  loop_.spend(values.size());
  fill(std::move(values), other.position());
}

// A cache cannot refuse, so past the limits it stops being one.
bool Mirror::within_limits() {
  const auto& usage = memory_.usage();
  const auto& limits = memory_.limits();
  if (!overflowed_ && (usage.topics > limits.topics || usage.value_bytes > limits.value_bytes)) {
    overflowed_ = true;
    forget_values();
  }
  return !overflowed_;
}

void Mirror::forget_values() {
  topics_.clear();
  retracted_.clear();
}

void Mirror::stage(LogEntries& entries) {
  topics_.stage_all(entries);
  const bool retracts = is_retraction(*entries.slice.envelope);
  if (!retracts && retracted_.empty()) return;
  for (const auto* topic : entries.topics) {
    retracts ? void(retracted_.insert(topic->name())) : void(retracted_.erase(topic->name()));
  }
}

void Mirror::add_initial(const Slice& values) {
  if (ready_ || values.seq <= topics_.newest() || !within_limits()) return;
  auto entries = std::make_unique<LogEntries>(LogEntries{values, 1});
  stage(*entries);
  entries->compact();
  topics_.apply(std::move(entries));
}

void Mirror::mark(Seq seq, std::int64_t time) {
  if (!std::exchange(positioned_, true)) {
    start_at(seq, interest_.made());
    followed_from_ = erasures_from_ = seq;
  }
  note_move(seq);
  advance_to(seq, time);
  rewinding_ = false;
  if (!std::exchange(ready_, true)) wake_readers();
}

void Mirror::add_entries(Slice entries) {
  entries.drop_through(std::max(head(), topics_.newest()));
  if (!ready_ || entries.empty() || entries.seq == 0) return;
  note_move(entries.seq - 1);
  const auto& envelope = *entries.envelope;
  auto added = std::make_unique<LogEntries>(
      LogEntries{entries, keeps(envelope) && within_limits() ? 1U : 0U});
  if (added->depth > 0) stage(*added);
  append(std::move(added));
  if (entries.write_id.stream != 0 && envelope.has_mid) {
    interest_.decide_dirty(entries.last_write());
  }
}

void Mirror::note_move(Seq to) {
  if (to < head() + Leaps::kShortest) return;
  followed_from_ = std::max(followed_from_, leaps_.add({head(), to}));
}

// Only the master knows the times of entries that the interest does not select. Readers do not wait
// for one that is out of reach, unless it is known to have lost such numbers.
bool Mirror::vouches_for(Seq position, std::int64_t time) const {
  if (position < followed_from_ || position > head() || leaps_.before(position) != position) {
    return false;
  }
  if (time == 0 || position == 0) return true;
  const auto own = time_of(position);
  return own != 0 ? own == time : stale() && position > lost_head_.seq;
}

// Its readers keep their positions, and each finds out from the master whether its own still holds.
void Mirror::rewind(Seq position) {
  if (!std::exchange(rewinding_, true)) lost_head_ = this->position();
  interest_.doubt_dirty();
  ready_ = false;
  doubt_readers();
  topics_.reset();
  retracted_.clear();
  start_at(position, loop_.now());
  followed_from_ = erasures_from_ = position;
  lost_through_ = reset_through_ = 0;
  leaps_ = {};
}

void Mirror::lose(const Gap& gap) {
  if (gap.rewound) return rewind(gap.through);
  lost_through_ = std::max(lost_through_, gap.through);
  if (gap.reset) {
    // What is in memory may include values that no longer exist.
    reset_through_ = std::max(reset_through_, gap.through);
    ready_ = false;
    forget_values();
    start_at(head(), loop_.now());
    erasures_from_ = head();
  }
  wake_readers();
}

void Mirror::read(const Selector& selector, const LogQuery& query, const Answer& answer) {
  if (auto page = read_here(selector, query)) return answer(std::move(*page));
  auto older = query;
  if (query.kind == LogQuery::Kind::entries) older.through = std::min(query.through, floor());
  interest_.fetch(*this, selector, older, answer);
}

std::optional<LogPage> Mirror::read_here(const Selector& selector, const LogQuery& query) const {
  using Kind = LogQuery::Kind;
  const auto known = std::max(query.after, query.reported);
  LogPage page{.through = query.through};
  if (query.kind == Kind::verify) return std::nullopt;
  if (query.kind == Kind::locate) {
    const auto seq = locate(query.since);
    return seq ? std::optional{LogPage{.through = *seq}} : std::nullopt;
  }
  if (query.kind == Kind::values) {
    if (!complete() || query.through > head()) return std::nullopt;
    if (has_retraction(selector) && !stale()) return std::nullopt;
    return read_topics(selector, query);
  }
  if (query.kind == Kind::entries) {
    if (query.after < floor()) return std::nullopt;
    page = read_recent(selector, query);
    if (known < lost_through_) page.gap = {lost_through_};
  } else if (query.after < head()) {
    // The table has all that came after it began, whether or not it began with values.
    if (overflowed_ || query.after < std::max(erasures_from_, topics_.forgotten())) {
      return std::nullopt;
    }
    page = read_topics(selector, query);
  }
  if (known < reset_through_) page.gap = {lost_through_, true};
  return page;
}

}  // namespace blaster
