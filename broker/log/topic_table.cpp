#include "broker/log/topic_table.hpp"

#include <algorithm>

namespace blaster {
namespace {

constexpr std::size_t kMaxErasures = 100'000;
constexpr std::size_t kMaxMoved = 1024;

}  // namespace

void TopicTable::apply(const MessagePtr& entry, std::size_t depth) {
  auto& topic = find_or_add(entry->topic);
  const bool restarts = topic.size() > 0 && (topic.erased() || entry->is_erasure());
  if (topic.size() > 0 && !topic.erased()) --usage_.topics;
  if (!entry->is_erasure()) ++usage_.topics;
  if (topic.size() > 0) supersede(topic);
  if (restarts) {
    for (const auto& old : topic.entries_) drop(*old);
    topic.entries_.clear();
  }
  keep(topic, entry, depth);
  if (!std::exchange(topic.moved_, true)) moved_.push_back(&topic);
  if (moved_.size() > kMaxMoved) index_moved();
  if (!entry->is_erasure()) return;
  erasures_.insert(entry->seq);
  if (erasures_.size() > kMaxErasures) forget_oldest_erasure();
}

void TopicTable::index_moved() const {
  for (auto* topic : moved_) {
    by_seq_.erase(std::exchange(topic->indexed_, topic->last()->seq));
    by_seq_.emplace_hint(by_seq_.end(), topic->indexed_, topic);
    topic->moved_ = false;
  }
  moved_.clear();
}

Topic& TopicTable::find_or_add(const std::string& name) {
  if (!moved_.empty() && moved_.back()->name() == name) return *moved_.back();
  if (const auto found = topics_.find(name); found != topics_.end()) return *found->second;
  auto made = std::make_unique<Topic>(name);
  auto& topic = *made;
  topics_.emplace(topic.name(), std::move(made));
  by_name_.emplace(topic.name(), &topic);
  return topic;
}

void TopicTable::supersede(Topic& topic) {
  const auto& last = *topic.last();
  if (last.is_erasure()) erasures_.erase(last.seq);
  topic.superseded_ = last.seq;
  if (!last.envelope->persistent) topic.superseded_unstored_ = last.seq;
}

void TopicTable::keep(Topic& topic, const MessagePtr& entry, std::size_t depth) {
  auto& entries = topic.entries_;
  const auto oldest = topic.newest_ + 1 < entries.size() ? topic.newest_ + 1 : 0;
  if (entries.size() == depth) {
    drop(*entries[oldest]);
    entries[oldest] = entry;
    topic.newest_ = oldest;
  } else {
    std::rotate(entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(oldest),
                entries.end());
    for (; entries.size() >= depth; entries.erase(entries.begin())) drop(*entries.front());
    entries.push_back(entry);
    topic.newest_ = entries.size() - 1;
  }
  const auto bytes = entry->bytes();
  bytes_ += bytes;
  usage_.value_bytes += bytes;
}

void TopicTable::drop(const Message& entry) {
  const auto bytes = entry.bytes();
  bytes_ -= bytes;
  usage_.value_bytes -= bytes;
  if (dropped_) dropped_(entry);
}

void TopicTable::forget_oldest_erasure() {
  index_moved();
  forgotten_ = *erasures_.begin();
  erasures_.erase(erasures_.begin());
  const auto* topic = by_seq_.extract(forgotten_).mapped();
  drop(*topic->last());
  by_name_.erase(topic->name());
  topics_.erase(topics_.find(topic->name()));
}

void TopicTable::clear() {
  usage_.topics -= values();
  usage_.value_bytes -= std::exchange(bytes_, 0);
  by_name_.clear();
  by_seq_.clear();
  moved_.clear();
  erasures_.clear();
  topics_.clear();
}

const Topic* TopicTable::find(std::string_view name) const {
  const auto found = topics_.find(name);
  return found == topics_.end() ? nullptr : found->second.get();
}

const Message* TopicTable::value(std::string_view name) const {
  const auto* topic = find(name);
  return topic == nullptr || topic->erased() ? nullptr : topic->last().get();
}

bool TopicTable::holds(const Message& entry) const {
  const auto* topic = find(entry.topic);
  return topic != nullptr && !entry.envelope->transient &&
         topic->at(topic->size() - 1)->seq <= entry.seq;
}

void TopicTable::walk_by_name(std::string_view from, const Visit& visit) const {
  for (auto at = by_name_.lower_bound(from); at != by_name_.end() && visit(*at->second);) ++at;
}

void TopicTable::walk_by_seq(Seq after, const Visit& visit) const {
  index_moved();
  for (auto at = by_seq_.upper_bound(after); at != by_seq_.end() && visit(*at->second);) ++at;
}

}  // namespace blaster
