#include "broker/subscribe/dirty_log.hpp"

#include "broker/base/lookup.hpp"

namespace blaster {

bool DirtyLog::add(Entry entry, bool from_above) {
  auto& writes = entry.writes;
  const auto [stream, last] = writes.last_write();
  auto& marks = streams_[stream];
  if (last >= marks.orphaned) marks.orphaned = 0;
  marks.from_above = from_above;
  // Orphans that are sent again are undecided after all, and what follows must not pass them.
  const auto before = std::max(marks.certain, writes.write_id.number - 1);
  if (before < marks.decided && last > marks.certain) marks.added = marks.decided = before;
  const auto known = std::max(marks.added, marks.decided);
  if (last <= known) return false;
  writes.drop_through({stream, known});
  marks.added = last;

  constexpr std::size_t kNodeBytes = 64 * kMiB;
  while (node_bytes_ > kNodeBytes && !entries_.empty()) {
    miss(entries_.front().writes.last_write());
    pop();
  }
  node_bytes_ += writes.bytes();
  entries_.push_back({writes.compacted(), entry.run});
  return true;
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

bool DirtyLog::decide(const WriteId& write_id) {
  if (auto* marks = find_or_null(streams_, write_id.stream)) {
    marks->certain = std::max(marks->certain, write_id.number);
  }
  return give_up(write_id);
}

bool DirtyLog::give_up(const WriteId& write_id) {
  const auto found = streams_.find(write_id.stream);
  if (found == streams_.end() || write_id.number <= found->second.decided) return false;
  found->second.decided = write_id.number;
  while (!entries_.empty() && is_decided(entries_.front().writes.last_write())) pop();
  if (!entries_.empty() && is_decided(entries_.front().writes.write_id)) ++progress_;
  return true;
}

void DirtyLog::orphan(const WriteId& write_id) {
  const auto found = streams_.find(write_id.stream);
  if (found == streams_.end()) return;
  // One that was held back and never added must still count as new when it is sent again.
  auto& marks = found->second;
  marks.orphaned = std::max(marks.orphaned, std::min(write_id.number, marks.added));
}

void DirtyLog::orphan_those_from_above() {
  for (auto& [stream, marks] : streams_) {
    if (marks.from_above) marks.orphaned = marks.added;
  }
}

void DirtyLog::pop() {
  const auto& writes = entries_.front().writes;
  node_bytes_ -= writes.bytes();
  for (std::uint32_t index = 0; begin_ < indexed_ && index < writes.count; ++index) {
    const auto value = values_.find(name_of(writes[index]));
    if (value != values_.end() && value->second.write_id == writes[index].write_id)
      values_.erase(value);
  }
  ++progress_;
  entries_.pop_front();
  ++begin_;
}

}  // namespace blaster
