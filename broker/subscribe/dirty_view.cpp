#include "broker/subscribe/dirty_view.hpp"

namespace blaster {
namespace {

constexpr Millis kReviewPeriod{200};
// Past this a subscriber waits for the master, like one that is behind.
constexpr std::size_t kMaxShownTopics = 100'000;

DirtyLog::Name dirty_name(const Message& message) {
  return {message.envelope->domain, message.topic};
}

}  // namespace

DirtyView::DirtyView(Loop& loop, Interest& interest, SendScheduler& scheduler, Sink& sink,
                     bool fresh)
    : Sender{scheduler}, loop_{loop}, interest_{interest}, sink_{sink}, review_timer_{loop, [this] {
                                                                                        review();
                                                                                      }} {
  if (fresh) fresh_from_ = interest.dirty().begin();
}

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
    if (could_overtake(log.at(*next_))) return;
    show(log.at((*next_)++));
  }
  if (*next_ < log.end()) wait_in_line();
}

void DirtyView::send_some() { advance(); }

bool DirtyView::try_to_join() {
  const auto& log = interest_.dirty();
  const bool cut_off = !interest_.placing() && !interest_.reachable();
  const bool owed_nothing = interest_.seamless() || fresh_from_ == log.begin();
  if (!sink_.caught_up() || !(interest_.current() || (cut_off && owed_nothing))) return false;
  for (const auto& [id, marks] : log.streams()) {
    if (marks.missed > std::max(marks.decided, streams_[id].handled)) return false;
  }
  for (const auto& [id, marks] : log.streams()) {
    auto& stream = streams_[id];
    stream.handled = std::max(stream.handled, marks.decided);
    stream.run.reset();
  }
  next_ = log.begin();
  return true;
}

// Before a run, writes of its stream may have gone by that are only in the log. Until the
// subscription has read that to its end, it may be owed some; it then advances its views.
bool DirtyView::could_overtake(const DirtyLog::Entry& entry) {
  const auto& write_id = entry.message->write_id;
  const auto& stream = streams_[write_id.stream];
  if (stream.run == entry.run || write_id.number <= stream.handled) return false;
  const auto& marks = interest_.dirty().streams().at(write_id.stream);
  if (marks.decided > stream.handled && !interest_.current()) return true;
  return (marks.decided > stream.handled || marks.from_above) && !sink_.caught_up();
}

void DirtyView::show(const DirtyLog::Entry& entry) {
  const auto& message = *entry.message;
  const auto number = message.write_id.number;
  auto& stream = streams_[message.write_id.stream];
  if (number <= stream.handled) return;
  stream.handled = number;
  const bool new_run = stream.run != entry.run;
  if (!sink_.show_dirty(entry.message, new_run)) return stream.run.reset();

  stream.run = entry.run;
  if (new_run || stream.shown.empty()) stream.shown.push_back({number, number});
  stream.shown.back().to = number;
  if (!message.envelope->transient) {
    last_shown_[dirty_name(message)] = {message.write_id,
                                        message.dedupe.empty() ? "" : mid_of(message)};
  }
  review_timer_.by(loop_.now() + kReviewPeriod);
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
  const bool shown = !initial && was_shown(entry.write_id) && !entry.envelope->dirty_at.empty();
  if (entry.envelope->transient) return shown ? Verdict::skip : Verdict::deliver;
  const auto last = last_shown_.empty() ? last_shown_.end() : last_shown_.find(dirty_name(entry));
  // Something else has been delivered on top of it, but the master ordered it later.
  if (last == last_shown_.end()) return shown ? Verdict::correct : Verdict::deliver;
  if (!shown || last->second.first == entry.write_id) last_shown_.erase(last);
  return shown ? Verdict::skip : Verdict::deliver;
}

bool DirtyView::settle(const Shown& shown) {
  const auto last = last_shown_.find(shown.name);
  if (last == last_shown_.end() || last->second.first != shown.write_id) return false;
  last_shown_.erase(last);
  return true;
}

// With everything committed read, a decided write that has not turned up never will.
void DirtyView::review() {
  const auto& log = interest_.dirty();
  const bool informed = interest_.current() && sink_.caught_up();
  bool open = !last_shown_.empty();
  for (const auto& [id, marks] : log.streams()) {
    auto& stream = streams_[id];
    if (informed && stream.reported < marks.decided) {
      stream.reported = marks.decided;
      sink_.dirty_decided({id, marks.decided});
    }
    open = open || stream.reported < stream.handled;
  }
  if (open) review_timer_.after(kReviewPeriod);
  if (!informed) return;
  constexpr std::size_t kAtOnce = 256;
  std::vector<Shown> refuted;
  for (const auto& [name, shown] : last_shown_) {
    if (refuted.size() == kAtOnce) break;
    if (log.is_decided(shown.first)) refuted.push_back({name, shown.first, shown.second});
  }
  for (const auto& shown : refuted) {
    if (!scheduler_.congested()) sink_.dirty_refuted(*this, shown);
  }
}

}  // namespace blaster
