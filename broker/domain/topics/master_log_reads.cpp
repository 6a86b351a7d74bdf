// How a MasterLog answers readers who are behind.

#include "broker/domain/topics/master_log.hpp"
#include "broker/log/retraction.hpp"

namespace blaster {

Seq MasterLog::position_at(Instant time) {
  if (const auto recent = locate(time)) return *recent;
  const auto age = std::chrono::ceil<Millis>(loop_.now() - time);
  return stored_log_.locate(loop_.wall_millis() - age.count(), floor());
}

Seq MasterLog::count_matching(const Selector& selector, const SeqSet& numbers,
                              absl::FunctionRef<bool(const Message&)> counts) {
  Seq count = 0;
  auto looked = numbers.floor();
  const auto take = [&](const Result<LogPage>& page) {
    if (!page) return;
    looked = page->through;
    for (const auto& entries : page->entries) {
      for (std::uint32_t index = 0; index < entries.count; ++index) {
        const auto entry = entries[index];
        if (numbers.contains(entry.seq) && !is_retraction(*entry.envelope) && counts(entry))
          ++count;
      }
    }
  };
  // A page ends where the tail begins, so a short backlog may take two.
  for (int pages = 0; pages < 2 && looked < head() && loop_.has_time(); ++pages) {
    read(selector, {LogQuery::Kind::entries, looked, head(), head()}, take);
  }
  numbers.for_each_within({looked + 1, head()}, [&](const SeqRange& range) {
    count += stored_log_.distance(range.first - 1, range.last);
  });
  return count;
}

bool MasterLog::vouches_for(Seq position, std::int64_t time) const {
  return has_number(position) && (time == 0 || !may_reuse_numbers() || time_of(position) == time);
}

// Whether the log holds another entry under that number than one with that time.
bool MasterLog::has_reused(Seq seq, std::int64_t time) try {
  if (time == 0 || !may_reuse_numbers()) return false;
  auto own = time_of(seq);
  if (own == 0 && seq != 0 && seq <= floor()) {
    loop_.spend(kPageSteps / 4);
    stored_log_.walk(seq - 1, seq, [&own](const StoredLog::Stored& stored) {
      own = stored.entries.time;
      return false;
    });
  }
  return own != 0 && own != time;
} catch (const Damaged& damage) {
  // A reader that needs more of that page is told when it reads on.
  loop_.log(Severity::error, damage.what());
  return false;
}

// A number that has been reused, or lies a little beyond the last, is most likely from a history
// that this very process has lost. It leaps, for the sake of readers who give no time. Any reader
// can claim such a position, so they cause few leaps.
void MasterLog::verify(Seq position, std::int64_t time, const Answer& answer) {
  constexpr Seq kLittle = Seq{1} << 28;
  const bool reused = has_reused(position, time);
  const bool just_beyond = position > last_ && position - last_ <= kLittle;
  if ((reused || just_beyond) && may_reuse_numbers() && loop_.now() >= next_doubt_) {
    next_doubt_ = loop_.now() + std::chrono::hours{1};
    begin_epoch();
  }
  // A leader that has been replaced would take a position in its successor's log for a false one.
  context_.journal.after_commit(lifetime_.guard([this, answer, position, reused] {
    answer(LogPage{.through = stored_log_.fork_of(reused ? position - 1 : position, head())});
  }));
}

void MasterLog::read(const Selector& selector, const LogQuery& query, const Answer& answer) {
  if (query.kind == LogQuery::Kind::verify) return verify(query.after, query.time, answer);
  if (!has_number(query.after) || !has_number(query.through)) {
    return answer(Error{Code::unavailable, "the log has no such position; verify it"});
  }
  const bool recent = query.kind == LogQuery::Kind::entries && query.after >= floor();
  if (loading_ && !recent && query.kind != LogQuery::Kind::locate) {
    return answer(Error{Code::unavailable, "the master is loading the domain's topics"});
  }
  LogPage page;
  try {
    page = read_page(selector, query);
  } catch (const Damaged& damage) {
    loop_.log(Severity::error, damage.what());
    // Another member of the group is about to take over.
    if (context_.journal.disk().shared()) return answer(Error{Code::unavailable, damage.what()});
    return answer(Error{Code::not_found,
                        "this part of the log is damaged at its master, whose own log says where; "
                        "subscribe from a later position, or restore the master's store"});
  }
  answer(std::move(page));
}

LogPage MasterLog::read_page(const Selector& selector, const LogQuery& query) {
  using Kind = LogQuery::Kind;
  if (query.kind == Kind::locate) return {.through = position_at(query.since)};
  if (query.kind == Kind::values) return read_topics(selector, query);
  auto page = query.kind == Kind::entries ? read_from_table(selector, query) : std::nullopt;
  const bool from_table = page.has_value();
  if (!from_table) {
    page =
        query.kind == Kind::entries ? read_entries(selector, query) : read_topics(selector, query);
  }
  page->gap = gap_after(selector, query, from_table);
  return std::move(*page);
}

// Most who resume select a few topics, to which little has happened. Empty unless the table has
// every entry that they have missed.
std::optional<LogPage> MasterLog::read_from_table(const Selector& selector,
                                                  const LogQuery& query) const {
  const auto after = query.after;
  if (loading_ || after == head() ||
      after < std::max({unretained_topics_.newest_for(selector), topics_.forgotten(),
                        stored_log_.forgotten_erasures()})) {
    return std::nullopt;
  }
  const auto few = candidates(selector);
  if (!few) return std::nullopt;
  std::vector<const Value*> missed;
  for (const auto* topic : *few) {
    if (!is_shadow(*topic)) {
      if (!selector.matches_topic(topic->name())) continue;
      if (!topic->holds_all_after(after) || may_have_lost_before_start(*topic, after)) {
        return std::nullopt;
      }
    }
    for (std::size_t age = 0; age < topic->size() && topic->at(age).seq() > after; ++age) {
      missed.push_back(&topic->at(age));
    }
    if (missed.size() > kPageSteps) return std::nullopt;
  }
  std::ranges::sort(missed, {}, &Value::seq);
  PageBuilder builder{loop_, selector, after, query.through};
  for (const auto* value : missed) {
    if (!builder.offer(value->slice())) break;
  }
  return builder.finish();
}

// What came before a topic's oldest recovered entry, and was trimmed by then, is not known.
bool MasterLog::may_have_lost_before_start(const Topic& topic, Seq after) const {
  const auto oldest = topic.at(topic.size() - 1).seq();
  return after < trimmed_at_start_ && after < oldest &&
         (oldest <= last_at_start_ || !topic.holds_all_after(after));
}

LogPage MasterLog::read_entries(const Selector& selector, const LogQuery& query) {
  if (query.after >= floor()) return read_recent(selector, query);
  auto older = query;
  older.through = std::min(query.through, floor());
  // Current values outlive the log, and those that were never stored are only in the table.
  auto page = read_topics(selector, older);
  auto stored = stored_log_.read(selector, older.after, page.through);
  page.through = stored.through;
  std::erase_if(page.entries, [&](const Slice& value) { return value.seq > page.through; });
  page.entries.insert(page.entries.end(), stored.entries.begin(), stored.entries.end());
  page.sort();
  return page;
}

Gap MasterLog::gap_after(const Selector& selector, const LogQuery& query, bool from_table) const {
  const auto after = std::max(query.after, query.reported);
  const auto forgotten = std::max(stored_log_.forgotten(), topics_.forgotten());
  const auto gone = std::min(
      floor(), std::max({stored_log_.trimmed(), stored_log_.damaged(), dropped_unstored()}));
  const bool whole = query.kind == LogQuery::Kind::entries && query.after >= floor();
  if (after < forgotten && !whole) return {std::max(forgotten, gone), true};
  if (query.kind == LogQuery::Kind::latest || from_table || after >= gone) return {};
  return misses_any(selector, after) ? Gap{gone} : Gap{};
}

// A topic's last entry is never lost, so a reader misses something only where a matching topic has
// had two since. In doubt, it does.
bool MasterLog::misses_any(const Selector& selector, Seq after) const {
  if (after < std::max(unretained_topics_.newest_for(selector), stored_log_.damaged())) return true;
  bool missed = false;
  std::size_t steps = 0;
  const auto visit = [&](const Topic& topic) {
    const bool lost = (after < stored_log_.trimmed() && after < topic.superseded()) ||
                      (after < dropped_unstored() && after < topic.superseded_unstored()) ||
                      may_have_lost_before_start(topic, after);
    loop_.spend(1);
    missed = (lost && !is_shadow(topic) && selector.matches_topic(topic.name())) ||
             ++steps > 48 * kPageSteps;
    return !missed;
  };
  if (const auto few = candidates(selector)) {
    return !std::all_of(few->begin(), few->end(), [&](const Topic* one) { return visit(*one); });
  }
  topics_.walk_by_seq(after,
                      [&](const Topic& topic, const Value& /*value*/) { return visit(topic); });
  return missed;
}

}  // namespace blaster
