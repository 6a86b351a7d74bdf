#include "broker/subscribe/dirty_log.hpp"

#include <algorithm>

#include "config/limits.hpp"

namespace blaster {

DirtyLog::~DirtyLog() {
  while (!entries_.empty()) pop();
}

bool DirtyLog::add(Entry entry, bool from_above) {
  const auto& message = *entry.message;
  auto& marks = streams_[message.write_id.stream];
  if (message.write_id.number >= marks.orphaned) marks.orphaned = 0;
  marks.from_above = from_above;
  if (message.write_id.number <= std::max(marks.added, marks.decided)) return false;
  marks.added = message.write_id.number;

  constexpr std::size_t kNodeBytes = 64 * kMiB;
  while (node_bytes_ > kNodeBytes && !entries_.empty()) {
    miss(entries_.front().message->write_id);
    pop();
  }
  node_bytes_ += message.bytes();
  if (!message.envelope->transient)
    values_[{message.envelope->domain, message.topic}] = entry.message;
  entries_.push_back(std::move(entry));
  return true;
}

void DirtyLog::miss(const WriteId& write_id) {
  auto& marks = streams_[write_id.stream];
  marks.missed = std::max(marks.missed, write_id.number);
  marks.added = std::max(marks.added, write_id.number);
}

bool DirtyLog::decide(const WriteId& write_id) {
  const auto found = streams_.find(write_id.stream);
  if (found == streams_.end() || write_id.number <= found->second.decided) return false;
  found->second.decided = write_id.number;
  while (!entries_.empty() && is_decided(entries_.front().message->write_id)) pop();
  return true;
}

bool DirtyLog::committed(const WriteId& write_id) {
  streams_.try_emplace(write_id.stream);
  return decide(write_id);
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

bool DirtyLog::has_orphans() const {
  return std::any_of(streams_.begin(), streams_.end(),
                     [](const auto& one) { return one.second.orphaned > one.second.decided; });
}

void DirtyLog::decide_orphans() {
  for (const auto& [stream, marks] : streams_) decide({stream, marks.orphaned});
}

bool DirtyLog::is_decided(const WriteId& write_id) const {
  const auto found = streams_.find(write_id.stream);
  return found == streams_.end() || write_id.number <= found->second.decided;
}

void DirtyLog::pop() {
  const auto& message = entries_.front().message;
  node_bytes_ -= message->bytes();
  const auto value = values_.find({message->envelope->domain, message->topic});
  if (value != values_.end() && value->second == message) values_.erase(value);
  entries_.pop_front();
  ++begin_;
}

}  // namespace blaster
