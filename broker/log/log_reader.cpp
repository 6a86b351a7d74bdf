#include "broker/log/log_reader.hpp"

namespace blaster {

LogReader::LogReader(TopicLog& topic_log, const Selector& selector, SendScheduler& scheduler,
                     Sink& sink, LogCursor cursor, Options options)
    : Sender{scheduler},
      topic_log_{topic_log},
      selector_{selector},
      sink_{sink},
      options_{options},
      mark_{cursor},
      listed_{topic_log.readers_.insert(topic_log.readers_.end(), this)},
      retry_{topic_log.loop_, [this] { wait_in_line(); }} {
  topic_log_.index_.add(*this);
  // Entries that arrive later in this turn bear the same time, so settle it now if that can be
  // done.
  if (!mark_.position && topic_log_.ready()) mark_.position = topic_log_.locate(mark_.since);
}

LogReader::~LogReader() {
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
  constexpr int kStepsAtOnce = 3;
  wait_in_line();
  for (int step = 0; step < kStepsAtOnce && !live_ && !asking_ && scheduler_.has_room(); ++step) {
    leave_line();
    send_some();
  }
}

Seq LogReader::position() const {
  const auto position = mark_.position.value_or(0);
  return live_ ? std::max(position, topic_log_.head()) : position;
}

LogCursor LogReader::cursor() const {
  auto cursor = mark_;
  if (live_) cursor.position = position();
  return cursor;
}

// One that is behind ignores what it is offered, so nothing need be unpacked for it. One whose
// position lies inside the run is owed only a part.
bool LogReader::takes_run(const Message& first) const {
  return !live_ || (first.seq > mark_.position && sink_.takes_runs());
}

void LogReader::offer(const MessagePtr& entry, Run run) {
  if (!live_ || entry->seq <= mark_.position) return;
  if (scheduler_.congested()) {
    mark_.position = entry->seq - 1;
    live_ = false;
    sink_.on_pace(*this);
    wait_in_line();
    return;
  }
  told_ = mark_.position = entry->seq + run.size();
  run.empty() ? sink_.on_entry(*this, entry, false) : sink_.on_run(*this, entry, run);
}

void LogReader::send_some() {
  if (live_ || asking_ || !topic_log_.ready()) return;
  ask(next_query());
}

LogQuery LogReader::next_query() const {
  using Kind = LogQuery::Kind;
  if (!mark_.position) return {.kind = Kind::locate, .since = mark_.since};
  const auto position = *mark_.position;
  if (position > topic_log_.head() && !verified_) return {.kind = Kind::verify};
  if (mark_.values_after) return {Kind::values, *mark_.values_after, position};
  return {options_.latest ? Kind::latest : Kind::entries, position,
          std::max(position, topic_log_.head()), mark_.reported};
}

void LogReader::ask(const LogQuery& query) {
  asking_ = true;
  scheduler_.expect_page();
  topic_log_.read(selector_, query, lifetime_.guard([this, query](const Result<LogPage>& page) {
    asking_ = false;
    scheduler_.page_arrived();
    if (page) {
      take(query, *page);
      if (!live_) wait_in_line();
    } else if (page.error().code == Code::unavailable) {
      retry_.after(Millis{250});
    } else {
      sink_.on_failure(page.error());
    }
  }));
}

void LogReader::take(const LogQuery& query, const LogPage& page) {
  switch (query.kind) {
    case LogQuery::Kind::locate:
      mark_.position = page.through;
      verified_ = true;
      return;
    case LogQuery::Kind::verify:
      verified_ = true;
      if (mark_.position <= page.through) return;
      mark_.position = page.through;
      return lose({page.through, true});
    case LogQuery::Kind::values:
      for (const auto& entry : page.entries) sink_.on_entry(*this, entry, true);
      mark_.values_after = page.through;
      if (page.through >= query.through) mark_.values_after.reset();
      return;
    case LogQuery::Kind::entries:
    case LogQuery::Kind::latest:
      return take_entries(page);
  }
}

void LogReader::take_entries(const LogPage& page) {
  if (page.gap.through > mark_.reported) {
    lose(page.gap);
    if (mark_.values_after) return;  // The values come first; the page is read again.
  }
  if (!told_) report();
  for (const auto& entry : page.entries) {
    told_ = entry->seq;
    sink_.on_entry(*this, entry, false);
  }
  mark_.position = page.through;
  if (page.through < topic_log_.head() || !topic_log_.ready()) return;
  if (told_ != page.through) report();
  set_live(true);
}

void LogReader::lose(const Gap& gap) {
  mark_.reported = gap.through;
  sink_.on_gap(*this, gap);
  if (!gap.reset) return;
  told_.reset();
  if (options_.values_after_reset) mark_.values_after = 0;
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
  mark_.position = position();
  live_ = live;
  sink_.on_pace(*this);
}

}  // namespace blaster
