#include "broker/subscribe/dirty_view.hpp"

#include "broker/base/lookup.hpp"
#include "broker/domain/high_water_marks.hpp"

namespace blaster {
namespace {

constexpr Millis kReviewPeriod{200};
// Past this a subscriber waits for the master, like one that is behind.
constexpr std::size_t kMaxShownTopics = 100'000;

bool may_be_dropped(const Message& write) { return write.envelope->latest || write.fields().ttl; }

}  // namespace

void DirtyView::pass_over_backlog() {
  for (const auto& [id, marks] : interest_.dirty().streams()) {
    if (marks.missed > marks.decided) streams_[id] = {marks.missed, 0, {{0, marks.missed}}};
  }
}

void DirtyView::advance() {
  const auto& log = interest_.dirty();
  if (next_ < log.begin()) next_.reset();
  if (last_shown_.size() >= kMaxShownTopics) return;
  if (!next_ && !try_to_join()) return;
  constexpr int kAtOnce = 64;
  for (int shown = 0; shown < kAtOnce && *next_ < log.end() && !scheduler_.congested(); ++shown) {
    if (!sink_.has_room() || could_overtake(log.at(*next_))) return;
    show(log.at((*next_)++));
  }
  if (*next_ < log.end()) wait_in_line();
}

bool DirtyView::try_to_join() {
  const auto& log = interest_.dirty();
  const bool cut_off = !interest_.placing() && !interest_.reachable();
  const bool owed_nothing = interest_.seamless() || fresh_from_ == log.progress();
  if (!sink_.caught_up() || !(interest_.current() || (cut_off && owed_nothing))) return false;
  for (const auto& [id, marks] : log.streams()) {
    // An orphan may have been decided long ago, and be older than what has just been read.
    const auto doubtful = std::max(marks.missed, cut_off ? 0 : marks.orphaned);
    if (doubtful > std::max(marks.decided, streams_[id].handled)) return false;
  }
  for (const auto& [id, marks] : log.streams()) {
    auto& stream = streams_[id];
    stream.handled = std::max(stream.handled, marks.certain);
    stream.run.reset();
  }
  next_ = log.begin();
  return true;
}

// Before a run, writes of its stream may have gone by that are only in the log. Until the
// subscription has read that to its end, it may be owed some; it then advances its views.
bool DirtyView::could_overtake(const DirtyLog::Entry& entry) {
  const auto write_id = entry.writes.last_write();
  const auto& stream = streams_[write_id.stream];
  if (write_id.number <= stream.handled) return false;
  if (could_overtake_lanes(write_id.stream)) return true;
  if (stream.run == entry.run) return false;
  const auto& marks = interest_.dirty().streams().at(write_id.stream);
  // One that resumes may be owed what the node above had confirmed before it was asked.
  // And a node below may have sent earlier writes, in other lanes, by another way.
  const bool relayed = entry.writes.envelope->route.size() > 1;
  const bool unknown_past = !interest_.seamless() && (marks.from_above ? !fresh_from_ : relayed);
  if ((marks.decided > stream.handled || unknown_past) && !interest_.current()) return true;
  return (marks.decided > stream.handled || marks.from_above) && !sink_.caught_up();
}

// A topic moves to another of its sender's lanes once its earlier writes are decided. Those that
// were not shown are then only in the log.
bool DirtyView::could_overtake_lanes(std::uint64_t own) {
  const auto& all = interest_.dirty().streams();
  const auto [first, last] = HighWaterMarks::streams_beside(own);
  for (auto at = all.lower_bound(first); at != all.end() && at->first <= last; ++at) {
    const auto& [id, marks] = *at;
    if (HighWaterMarks::lane_of(id) == HighWaterMarks::lane_of(own)) continue;
    auto& stream = streams_[id];
    if (marks.decided <= stream.handled) continue;
    if (!interest_.current() || !sink_.caught_up()) return true;
    stream.handled = std::max(stream.handled, marks.certain);
  }
  return false;
}

void DirtyView::show(const DirtyLog::Entry& entry) {
  auto writes = entry.writes;
  const auto [id, last] = writes.last_write();
  auto& stream = streams_[id];
  if (last <= stream.handled) return;
  writes.drop_through({id, stream.handled});
  stream.handled = last;
  const bool new_run = stream.run != entry.run;
  if (!sink_.show_dirty(writes, new_run)) return stream.run.reset();

  stream.run = entry.run;
  if (new_run || stream.shown.empty()) stream.shown.push_back({writes.write_id.number});
  stream.shown.back().to = last;
  for (std::uint32_t index = 0; index < writes.count && !writes.envelope->transient; ++index) {
    const auto write = writes[index];
    auto& shown = last_shown_[key_of(write.envelope->domain, write.topic)];
    shown.first = write.write_id;
    write.dedupe.empty() ? shown.second.clear() : void(shown.second = mid_of(write));
  }
  review_timer_.by(loop_.now() + kReviewPeriod);
}

bool DirtyView::is_behind() const {
  return std::ranges::any_of(interest_.dirty().streams(), [this](const auto& entry) {
    const auto* stream = find_or_null(streams_, entry.first);
    return std::min(entry.second.decided, entry.second.added) > (stream ? stream->handled : 0);
  });
}

bool DirtyView::was_shown(const WriteId& write_id) {
  if (!interest_.dirty().streams().contains(write_id.stream)) return false;
  auto& stream = streams_[write_id.stream];
  stream.handled = std::max(stream.handled, write_id.number);
  stream.reported = std::max(stream.reported, write_id.number);
  while (!stream.shown.empty() && stream.shown.front().to < write_id.number)
    stream.shown.pop_front();
  return !stream.shown.empty() && stream.shown.front().from <= write_id.number;
}

DirtyView::Verdict DirtyView::on_committed(const Message& entry, bool initial) {
  // A write that has expired or been replaced where it entered holds up no later dirty read, yet a
  // copy that had left before may be committed. It must not be delivered behind those.
  const auto was_passed = [&] {
    const auto* stream = find_or_null(streams_, entry.write_id.stream);
    return stream != nullptr && !stream->shown.empty() && may_be_dropped(entry);
  };
  const bool shown =
      !initial && (was_shown(entry.write_id) || was_passed()) && !entry.envelope->dirty_at.empty();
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

// Orphans that were given up here are reported only to a sink that was shown them. The node where
// they entered may still hold them, and must not take them for decided.
void DirtyView::report_decided() {
  for (const auto& [id, marks] : interest_.dirty().streams()) {
    auto& stream = streams_[id];
    if (stream.reported >= marks.decided) continue;
    const auto shown = stream.shown.empty() ? 0 : stream.shown.back().to;
    const auto through = std::min(marks.decided, std::max(marks.certain, shown));
    if (std::exchange(stream.reported, marks.decided) < through) sink_.dirty_decided({id, through});
  }
}

// With everything committed read, a decided write that has not turned up never will.
void DirtyView::review() {
  const auto& log = interest_.dirty();
  const bool informed = interest_.current() && sink_.caught_up();
  if (informed) report_decided();
  bool open = !last_shown_.empty();
  for (const auto& [id, stream] : streams_) open = open || stream.reported < stream.handled;
  if (open) review_timer_.after(kReviewPeriod);
  if (!informed) return;
  constexpr std::size_t kAtOnce = 256;
  std::map<WriteId, Shown> refuted;  // The oldest.
  for (const auto& [key, shown] : last_shown_) {
    if (!log.is_decided(shown.first)) continue;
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
