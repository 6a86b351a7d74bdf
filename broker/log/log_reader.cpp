#include "broker/log/log_reader.hpp"

namespace blaster {
namespace {

constexpr std::int64_t kImpossibleTime = -1;

}  // namespace

LogReader::LogReader(TopicLog& topic_log, const Selector& selector, SendScheduler& scheduler,
                     Sink& sink, LogCursor cursor, Options options, const NameFilter& readable)
    : Sender{scheduler},
      topic_log_{topic_log},
      narrowed_{selector.lies_within(readable)
                    ? nullptr
                    : std::make_unique<const Selector>(selector.within(readable))},
      selector_{narrowed_ ? *narrowed_ : selector},
      sink_{sink},
      options_{options},
      cursor_{cursor},
      listed_{topic_log.readers_.insert(topic_log.readers_.end(), this)},
      retry_{topic_log.loop_, [this] { wait_in_line(); }} {
  topic_log_.index_.add(*this);
  // Entries that arrive later in this turn bear the same time, so settle it now if that can be
  // done.
  if (cursor_.position || !topic_log_.ready()) return;
  if (const auto located = topic_log_.locate(cursor_.since)) move_to(*located);
}

LogReader::~LogReader() {
  constexpr std::size_t kStepsToClose = 8;
  topic_log_.loop_.spend(kStepsToClose + selector_.text().topic.size() / 2);
  if (asking_) scheduler_.page_arrived();
  topic_log_.index_.remove(*this);
  topic_log_.readers_.erase(listed_);
}

void LogReader::start() {
  if (std::exchange(started_, true)) return;
  wake();
}

// A few steps are taken at once, so that a short backlog goes out ahead of whatever comes next.
void LogReader::wake() {
  if (!started_) return;
  set_live(false);
  verified_ = false;
  constexpr int kStepsAtOnce = 3;
  wait_in_line();
  for (int step = 0; step < kStepsAtOnce && !live_ && !asking_ && scheduler_.can_send(); ++step) {
    if (!topic_log_.loop_.has_time()) return;
    leave_line();
    send_some();
  }
}

// Without a time, nobody could tell that its position is among those lost, so it counts as one.
void LogReader::doubt() {
  wake();
  if (started_ && cursor_.time == 0 && position() <= topic_log_.head()) {
    cursor_.time = kImpossibleTime;
  }
}

Seq LogReader::position() const {
  const auto position = cursor_.position.value_or(0);
  return live_ ? std::max(position, topic_log_.head()) : position;
}

LogCursor LogReader::cursor() const {
  auto cursor = cursor_;
  if (!live_) return cursor;
  cursor.position = position();
  cursor.time = time();
  return cursor;
}

std::int64_t LogReader::time_at(Seq position) const {
  const bool known = cursor_.position == position && cursor_.time > 0;
  return known ? cursor_.time : topic_log_.time_of(position);
}

void LogReader::move_to(Seq position) {
  cursor_.time = time_at(position);
  cursor_.position = position;
}

void LogReader::offer(const Slice& entries) {
  const auto position = cursor_.position.value_or(0);
  if (!live_ || entries.last_seq() <= position) return;
  if (entries.seq <= position) {
    auto rest = entries;
    rest.drop_through(position);
    return offer(rest);
  }
  if (scheduler_.congested() || !may_hand_over()) return fall_behind(entries.seq - 1);
  told_ = cursor_.position = entries.last_seq();
  cursor_.time = entries.time;
  sink_.on_entries(*this, entries, false);
}

void LogReader::offer_requests(const Slice& requests) {
  if (started_ && sink_.is_entitled(*this)) sink_.on_requests(*this, requests);
}

// It has had all that matches up to there.
void LogReader::fall_behind(Seq position) {
  if (!std::exchange(live_, false)) return;
  move_to(std::max(cursor_.position.value_or(0), position));
  sink_.on_pace(*this);
  wait_in_line();
}

void LogReader::send_some() {
  if (live_ || asking_ || !topic_log_.ready() || !may_hand_over()) return;
  ask(next_query());
}

LogQuery LogReader::next_query() {
  using Kind = LogQuery::Kind;
  if (!cursor_.position) return {.kind = Kind::locate, .since = cursor_.since};
  const auto position = *cursor_.position;
  const auto claimed = cursor_.seen != 0 ? cursor_.seen : position;
  if (!verified_ && !topic_log_.vouches_for(claimed, cursor_.time)) {
    return {.kind = Kind::verify, .after = claimed, .time = cursor_.time};
  }
  verified_ = true;
  if (std::exchange(cursor_.seen, 0) != 0) cursor_.time = 0;
  if (cursor_.values_after) return {Kind::values, *cursor_.values_after, position};
  return {options_.latest ? Kind::latest : Kind::entries, position,
          std::max(position, topic_log_.head()), cursor_.reported};
}

void LogReader::ask(const LogQuery& query) {
  asking_ = true;
  scheduler_.expect_page();
  topic_log_.read(selector_, query, lifetime_.guard([this, query](const Result<LogPage>& page) {
    asking_ = false;
    scheduler_.page_arrived();
    if (page) {
      if (sink_.is_entitled(*this)) take(query, *page);
      if (!live_) wait_in_line();
    } else if (page.error().code == Code::unavailable) {
      verified_ = false;
      retry_.after(Millis{250});
    } else {
      sink_.on_failure(page.error());
    }
  }));
}

void LogReader::take(const LogQuery& query, const LogPage& page) {
  switch (query.kind) {
    case LogQuery::Kind::locate:
      move_to(page.through);
      verified_ = true;
      return;
    case LogQuery::Kind::verify:
      return take_verdict(query.after, page.through);
    case LogQuery::Kind::values:
      for (const auto& value : page.entries) sink_.on_entries(*this, value, true);
      cursor_.values_after = page.through;
      if (page.through >= query.through) cursor_.values_after.reset();
      return;
    case LogQuery::Kind::entries:
    case LogQuery::Kind::latest:
      return take_entries(page);
  }
}

void LogReader::take_verdict(Seq claimed, Seq fork) {
  verified_ = true;
  if (fork != claimed || cursor_.time == kImpossibleTime) cursor_.time = 0;
  if (fork == claimed) return;
  cursor_.position = std::min(cursor_.position.value_or(0), fork);
  lose({*cursor_.position, true, true});
}

void LogReader::take_entries(const LogPage& page) {
  if (page.gap.through > cursor_.reported) {
    lose(page.gap);
    if (cursor_.values_after) return;  // The values come first; the page is read again.
  }
  if (!told_) report();
  for (const auto& entries : page.entries) {
    told_ = cursor_.position = entries.last_seq();
    cursor_.time = entries.time;
    sink_.on_entries(*this, entries, false);
  }
  move_to(page.through);
  if (page.through < topic_log_.head() || !topic_log_.ready()) return;
  if (told_ != page.through) report();
  set_live(true);
}

void LogReader::lose(const Gap& gap) {
  cursor_.reported = gap.through;
  sink_.on_gap(*this, gap);
  if (!gap.reset) return;
  told_.reset();
  if (options_.values_after_reset) cursor_.values_after = 0;
}

bool LogReader::report_if_far() {
  constexpr Seq kFar = 1000;
  if (!live_ || position() < told_.value_or(0) + kFar) return false;
  report();
  return true;
}

void LogReader::report() {
  told_ = position();
  sink_.on_progress(*this);
}

void LogReader::set_live(bool live) {
  if (live_ == live) return;
  move_to(position());
  live_ = live;
  sink_.on_pace(*this);
}

}  // namespace blaster
