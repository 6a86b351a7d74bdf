#include "broker/subscribe/dirty_view.hpp"

#include "broker/base/lookup.hpp"
#include "broker/domain/high_water_marks.hpp"

namespace blaster {
namespace {

constexpr Millis kReviewPeriod{200};
// Past this a subscriber waits for the master, like one that is behind.
constexpr std::size_t kMaxShownTopics = 100'000;

}  // namespace

void DirtyView::pass_over_backlog() {
  for (const auto& [id, marks] : interest_.dirty().streams()) {
    if (marks.missed > marks.decided && !marks.inherited) waive({id, marks.missed});
  }
}

void DirtyView::advance() {
  joined_ = joined_ || may_join();
  if (!joined_ || last_shown_.size() >= kMaxShownTopics) return;
  const auto& log = interest_.dirty();
  constexpr int kAtOnce = 64;
  for (int taken = 0; (next_ = std::max(next_, log.begin())) < log.end(); ++taken) {
    if (taken == kAtOnce || scheduler_.congested()) return wait_in_line();
    const auto step = sink_.has_room() ? step_for(log.at(next_)) : Step::wait;
    if (step == Step::wait) return;
    step == Step::show ? show(log.at(next_++)) : pass(log.at(next_++));
  }
}

// Initial values come first, unless there is no way to get them.
bool DirtyView::may_join() const {
  const bool cut_off = !interest_.placing() && !interest_.reachable();
  return sink_.caught_up() && (interest_.current() || cut_off);
}

DirtyView::Step DirtyView::step_for(const DirtyLog::Entry& entry) {
  const auto [id, last] = entry.writes.last_write();
  const auto& marks = interest_.dirty().streams().at(id);
  const auto& stream = streams_[id];
  if (last <= std::max(stream.handled, marks.decided) || (entry.inherited && !options_.lasting) ||
      sink_.has_shown(*entry.writes.envelope)) {
    return Step::pass;
  }
  // An orphan may have been committed by another way, and be older than what has just been read.
  if (last <= marks.orphaned && interest_.reachable()) return Step::wait;
  if (last <= marks.orphaned && !marks.from_above) return Step::pass;
  return follows_all_before(entry) ? Step::show : Step::wait;
}

// A topic moves to another of its sender's lanes once its earlier writes are settled, so all the
// sender's streams count.
bool DirtyView::follows_all_before(const DirtyLog::Entry& entry) {
  if (entry.from_above && !sink_.caught_up()) return false;
  if (entry.past > read_through_) {
    // Only a node above says which writes a fresh subscriber has no claim to. A relay cannot know.
    const bool mirrored = interest_.dirty().is_mirrored(entry.past);
    if (!has_read(entry.past) || !(mirrored || entry.from_above)) return false;
    if (mirrored) read_through_ = entry.past;
  }

  const auto& all = interest_.dirty().streams();
  const auto [own, number] = entry.writes.write_id;
  const auto [first, last] = HighWaterMarks::streams_beside(own);
  for (auto at = all.lower_bound(first); at != all.end() && at->first <= last; ++at) {
    const auto& [id, marks] = *at;
    const bool counts = options_.lasting ||
                        HighWaterMarks::is_same_run(std::max(marks.added, marks.certain), number);
    if (counts && !is_clear_of(id, marks, id == own)) return false;
  }
  return true;
}

// Whether the subscriber is owed none of a stream's writes that the log no longer holds for it.
// Those of another stream than the entry's `own` concern other topics until they are settled. After
// a rollback of the master, settled ones may be committed again, until a later one is.
bool DirtyView::is_clear_of(std::uint64_t id, const DirtyLog::Marks& marks, bool own) {
  auto& stream = streams_[id];
  if (marks.certain > stream.handled) {
    if (!has_read(marks.confirmed_at)) return false;
    const bool in_doubt = marks.doubted == marks.certain;
    if (in_doubt && options_.fresh_at == 0) return !own;
    if (in_doubt || !interest_.dirty().is_mirrored(marks.confirmed_at)) waive({id, marks.certain});
    stream.handled = marks.certain;
  }
  if (own) return std::max({marks.missed, marks.decided, stream.passed}) <= stream.handled;
  return !(options_.was_behind && marks.inherited) || marks.missed <= stream.handled;
}

// Whether the subscriber has had all that it may claim of what was committed by then.
bool DirtyView::has_read(Moment moment) const {
  return sink_.caught_up() &&
         (interest_.dirty().is_mirrored(moment) || moment <= options_.fresh_at);
}

// What has yet to arrive of them must not come behind later dirty reads, so it counts as shown.
void DirtyView::waive(const WriteId& through) {
  auto& stream = streams_[through.stream];
  if (!stream.has_shown()) stream.shown_from = stream.handled + 1;
  stream.handled = stream.shown_to = through.number;
  sink_.dirty_waived(through);
}

void DirtyView::show(const DirtyLog::Entry& entry) {
  auto writes = entry.writes;
  const auto [id, last] = writes.last_write();
  auto& stream = streams_[id];
  writes.drop_through({id, stream.handled});
  if (!sink_.show_dirty(writes, entry.inherited)) {
    stream.passed = last;
    return;
  }
  if (!stream.has_shown()) stream.shown_from = writes.write_id.number;
  stream.handled = stream.shown_to = last;
  for (std::uint32_t index = 0; index < writes.count; ++index) remember(writes[index]);
  review_timer_.by(loop_.now() + kReviewPeriod);
}

void DirtyView::remember(const Message& write) {
  if (write.envelope->transient) return;
  auto& shown = last_shown_[key_of(write.envelope->domain, write.topic)];
  shown.first = write.write_id;
  write.dedupe.empty() ? shown.second.clear() : void(shown.second = mid_of(write));
}

void DirtyView::pass(const DirtyLog::Entry& entry) {
  const auto [id, last] = entry.writes.last_write();
  auto& stream = streams_[id];
  stream.passed = std::max(stream.passed, last);
}

bool DirtyView::is_behind() const {
  return std::ranges::any_of(interest_.dirty().streams(), [this](const auto& entry) {
    const auto& [id, marks] = entry;
    return std::min(marks.certain, marks.added) > find_or_default(streams_, id).handled &&
           !has_read(marks.confirmed_at);
  });
}

bool DirtyView::was_shown(const WriteId& write_id) {
  const auto [id, number] = write_id;
  if (!interest_.dirty().streams().contains(id)) return false;
  auto& stream = streams_[id];
  stream.handled = std::max(stream.handled, number);
  stream.reported = std::max(stream.reported, number);
  if (number < stream.shown_from) return false;
  stream.shown_from = number + 1;
  return number <= stream.shown_to;
}

// A topic may have moved to the entry's lane because its write in another came to nothing. A node
// below must let go of that write first, or it could show it behind this one.
void DirtyView::report_other_lanes(std::uint64_t own) {
  const auto [first, last] = HighWaterMarks::streams_beside(own);
  for (auto at = streams_.lower_bound(first); at != streams_.end() && at->first <= last; ++at) {
    auto& [id, stream] = *at;
    if (id != own && stream.has_shown()) report(id, interest_.dirty().streams().at(id));
  }
}

DirtyView::Verdict DirtyView::on_committed(const Message& entry, bool initial) {
  if (options_.lasting) report_other_lanes(entry.write_id.stream);
  const bool shown = !initial && was_shown(entry.write_id) && !entry.envelope->dirty_at.empty();
  if (entry.envelope->transient) return shown ? Verdict::skip : Verdict::deliver;
  const auto last = last_shown_.empty()
                        ? last_shown_.end()
                        : last_shown_.find(key_of(entry.envelope->domain, entry.topic));
  // Something else has been delivered on top of it, but the master ordered it later.
  if (last == last_shown_.end()) return shown ? Verdict::correct : Verdict::deliver;
  if (!shown || last->second.first == entry.write_id) last_shown_.erase(last);
  return shown ? Verdict::skip : Verdict::deliver;
}

bool DirtyView::settle(const Shown& shown) {
  const auto last = last_shown_.find(key_of(shown.name.first, shown.name.second));
  if (last == last_shown_.end() || last->second.first != shown.write_id) return false;
  last_shown_.erase(last);
  return true;
}

void DirtyView::forget_values(std::string_view domain) {
  const auto prefix = key_of(domain, "");
  absl::erase_if(last_shown_, [&](const auto& shown) { return shown.first.starts_with(prefix); });
}

void DirtyView::report_decided() {
  for (const auto& [id, marks] : interest_.dirty().streams()) report(id, marks);
}

// Orphans that were given up are reported only to a sink that was shown them. The node where they
// entered may still hold them. The same goes for decisions that the master may have lost.
void DirtyView::report(std::uint64_t id, const DirtyLog::Marks& marks) {
  auto& stream = streams_[id];
  if (marks.certain > stream.reported && marks.certain != marks.doubted) {
    stream.reported = marks.certain;
    sink_.dirty_decided({id, marks.certain});
  }
  const auto given_up = std::min(marks.decided, stream.shown_to);
  if (given_up <= std::max(stream.reported, stream.given_up)) return;
  stream.given_up = given_up;
  sink_.dirty_given_up({id, given_up});
}

void DirtyView::review() {
  const bool informed = interest_.current() && sink_.caught_up();
  if (informed) report_decided();
  bool open = !last_shown_.empty();
  for (const auto& [id, stream] : streams_) {
    open = open || std::max(stream.reported, stream.given_up) < stream.handled;
  }
  if (open) review_timer_.after(kReviewPeriod);
  if (informed) report_refuted();
}

// With everything committed read, a decided write that has not turned up never will.
void DirtyView::report_refuted() {
  constexpr std::size_t kAtOnce = 256;
  std::map<WriteId, Shown> refuted;  // The oldest.
  for (const auto& [key, shown] : last_shown_) {
    if (!interest_.dirty().is_decided(shown.first)) continue;
    const auto cut = key.find('\0');
    refuted[shown.first] = {{key.substr(0, cut), key.substr(cut + 1)}, shown.first, shown.second};
    if (refuted.size() > kAtOnce) refuted.erase(std::prev(refuted.end()));
  }
  for (const auto& [write_id, shown] : refuted) {
    if (!scheduler_.congested()) sink_.dirty_refuted(*this, shown);
  }
}

std::string_view DirtyView::key_of(std::string_view domain, std::string_view topic) {
  key_.clear();
  for (const auto part : {domain, {"\0", 1}, topic}) key_.append(part);
  return key_.view();
}

}  // namespace blaster
