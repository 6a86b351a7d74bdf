#include "broker/subscribe/dirty_log.hpp"

#include "broker/base/lookup.hpp"
#include "broker/domain/high_water_marks.hpp"

namespace blaster {

bool DirtyLog::add(Entry entry) {
  auto& writes = entry.writes;
  const auto [stream, last] = writes.last_write();
  auto& marks = streams_[stream];
  entry.past = past_of(entry, marks);
  marks.inherited = entry.inherited;
  marks.from_above = entry.from_above;
  reopen(writes, marks);
  const auto known = std::max(marks.added, marks.decided);
  if (last <= known) return false;
  writes.drop_through({stream, known});
  writes = writes.compacted();
  marks.added = last;

  make_room();
  all_.bytes += writes.bytes();
  entries_.push_back(std::move(entry));
  return true;
}

// Other nodes' writes went by before this log began. And a node above that has restarted cannot say
// what was confirmed before its backlog, so unless that joins on here, some may have been lost.
Moment DirtyLog::past_of(const Entry& entry, const Marks& marks) {
  if (!entry.from_above) return entry.past == 0 ? 0 : std::max(entry.past, made_);
  const bool joins_on = entry.writes.write_id.number <= std::max(marks.added, marks.certain) + 1;
  const bool after_break = entry.inherited && !marks.inherited && !joins_on;
  return after_break && is_mirrored(made_) ? all_.now() : made_;
}

// Orphans that are sent again are undecided after all. Those that are passed over will not be.
void DirtyLog::reopen(const Slice& writes, Marks& marks) {
  const auto [stream, first] = writes.write_id;
  const auto last = writes.last_write().number;
  if (first > marks.orphaned) give_up({stream, marks.orphaned});
  if (last >= marks.orphaned) marks.orphaned = 0;
  const auto before = std::max(marks.certain, first - 1);
  if (before < marks.decided && last > marks.certain) marks.added = marks.decided = before;
}

void DirtyLog::make_room() {
  constexpr std::size_t kNodeBytes = 64 * kMiB;
  while (all_.bytes > kNodeBytes && !entries_.empty()) {
    miss(entries_.front().writes.last_write(), entries_.front().inherited);
    pop();
  }
}

void DirtyLog::miss(const WriteId& through, bool inherited) {
  auto& marks = streams_[through.stream];
  marks.missed = std::max(marks.missed, through.number);
  marks.added = std::max(marks.added, through.number);
  marks.inherited = inherited;
}

const std::map<DirtyLog::Name, Slice>& DirtyLog::values() const {
  for (indexed_ = std::max(indexed_, begin_); indexed_ < end(); ++indexed_) {
    const auto& writes = at(indexed_).writes;
    for (std::uint32_t index = 0; index < writes.count && !writes.envelope->transient; ++index) {
      values_[name_of(writes[index])] = writes.sub(index, 1);
    }
  }
  return values_;
}

void DirtyLog::decide(const WriteId& through) {
  auto& marks = streams_[through.stream];
  marks.certain = std::max(marks.certain, through.number);
  give_up(through);
  // The sender has been heard since, so its orphans may be older than what has been read.
  const auto [first, last] = HighWaterMarks::streams_beside(through.stream);
  for (auto at = streams_.lower_bound(first); at != streams_.end() && at->first <= last; ++at) {
    if (at->second.orphaned > at->second.decided) at->second.from_above = false;
  }
}

void DirtyLog::confirm(const WriteId& through) {
  auto& marks = streams_[through.stream];
  if (through.number > marks.certain || through.number <= marks.doubted) {
    marks.confirmed_at = all_.now();
  }
  decide(through);
}

void DirtyLog::confirm_earlier(const WriteId& through) {
  auto& marks = streams_[through.stream];
  marks.confirmed_at = std::max(marks.confirmed_at, made_);
  decide(through);
}

void DirtyLog::give_up(const WriteId& through) {
  auto* marks = find_or_null(streams_, through.stream);
  if (marks == nullptr || through.number <= marks->decided) return;
  marks->decided = through.number;
  while (!entries_.empty() && is_decided(entries_.front().writes.last_write())) pop();
}

// One that was held back and never added must still count as new when it is sent again.
void DirtyLog::orphan(const WriteId& through) {
  if (auto* marks = find_or_null(streams_, through.stream)) {
    marks->orphaned = std::max(marks->orphaned, std::min(through.number, marks->added));
  }
}

void DirtyLog::orphan_those_from_above() {
  for (auto& [stream, marks] : streams_) {
    if (!marks.from_above) continue;
    marks.orphaned = marks.added;
    marks.inherited = false;
  }
}

void DirtyLog::pop() {
  const auto& writes = entries_.front().writes;
  all_.bytes -= writes.bytes();
  for (std::uint32_t index = 0; begin_ < indexed_ && index < writes.count; ++index) {
    const auto value = values_.find(name_of(writes[index]));
    if (value != values_.end() && value->second.write_id == writes[index].write_id) {
      values_.erase(value);
    }
  }
  entries_.pop_front();
  ++begin_;
}

}  // namespace blaster
