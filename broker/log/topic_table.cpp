#include "broker/log/topic_table.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMaxErasures = 100'000;

}  // namespace

const Value* Topic::as_of(Seq seq) const {
  if (last_seq_ <= seq) return &last();
  // The ring is two ascending runs, the newer one first.
  const auto older = values_.begin() + newest_ + 1;
  const bool in_newer = values_.front().seq() <= seq;
  const auto from = in_newer ? values_.begin() : older;
  const auto later = std::partition_point(from, in_newer ? older : values_.end(),
                                          [&](const Value& one) { return one.seq() <= seq; });
  return later == from ? nullptr : &*std::prev(later);
}

[[gnu::flatten]] void TopicTable::Finder::look_ahead(std::uint32_t index) {
  from_ = index;
  to_ = std::min(slice_.count, index + std::clamp<std::uint32_t>(2 * index, 1, found_.size()));
  for (auto at = from_; at < to_; ++at) {
    auto* topic = found_[at - from_] = table_.look_up(slice_[at].topic);
    if (topic == nullptr) continue;
    __builtin_prefetch(topic);
    __builtin_prefetch(&topic->will_have_meta_);
  }
}

Topic* TopicTable::add(std::string_view name) {
  return topics_.insert(std::make_unique<Topic>(name)).first->get();
}

void TopicTable::stage_all(LogEntries& entries) {
  const auto& slice = entries.slice;
  const auto head_bytes = slice.head_bytes();
  Finder topics{*this, slice};
  for (std::uint32_t index = 0; index < slice.count; ++index) {
    stage(entries, topics[index], Value::bytes_of(slice[index], head_bytes), false);
  }
}

void TopicTable::apply(std::unique_ptr<LogEntries> owned) {
  const auto last = owned->slice.last_seq();
  auto& entries = *by_seq_.emplace_hint(by_seq_.end(), last, std::move(owned))->second;
  const auto& slice = entries.slice;
  const bool erases = slice.envelope->op == Op::erase;
  const bool stored = slice.envelope->persistent;
  const auto head_bytes = slice.head_bytes();
  if (last <= compacted_) pinned_bytes_ += entries.block_bytes;
  for (auto* usage : {&usage_, &own_}) usage->value_bytes += entries.value_bytes;

  for (std::uint32_t index = 0; index < slice.count; ++index) {
    auto& topic = *entries.topics[index];
    if (topic.staged_.in == &entries && topic.staged_.index == index) topic.staged_ = {};
    topic.size() == 0 ? void(by_name_.emplace(topic.name(), &topic)) : supersede(topic, erases);
    keep(topic, {&entries, index, Value::bytes_of(slice[index], head_bytes)}, entries.depth);
    topic.last_seq_ = slice.seq + index;
    topic.last_stored_ = stored;
    topic.erased_ = erases;
    if (erases) erasures_.insert(topic.last_seq_);
  }
  note_if_sparse(entries);
  compact_sparse();
  while (erasures_.size() > kMaxErasures) forget_oldest_erasure();
}

inline void TopicTable::supersede(Topic& topic, bool by_erasure) {
  topic.superseded_ = topic.last_seq_;
  if (!topic.last_stored_) topic.superseded_unstored_ = topic.last_seq_;
  if (topic.erased_) erasures_.erase(topic.last_seq_);
  if (!topic.erased_ && !by_erasure) return;
  for (const auto& value : topic.values_) drop(value);
  topic.values_.clear();
}

[[gnu::always_inline]] inline void TopicTable::keep(Topic& topic, Value value, std::size_t depth) {
  auto& values = topic.values_;
  const auto oldest = topic.oldest();
  if (values.size() == depth) {
    drop(std::exchange(values[oldest], value));
    topic.newest_ = oldest;
    return;
  }
  std::rotate(values.begin(), values.begin() + oldest, values.end());
  for (; values.size() >= depth; values.erase(values.begin())) drop(values.front());
  topic.newest_ = static_cast<std::uint32_t>(values.size());
  values.push_back(value);
}

[[gnu::always_inline]] inline void TopicTable::drop(const Value& value) {
  auto& entries = *value.in;
  for (auto* bytes : {&usage_.value_bytes, &own_.value_bytes, &entries.value_bytes}) {
    *bytes -= value.bytes;
  }
  entries.topics[value.index] = nullptr;
  if (entries.slice.envelope->persistent && dropped_) dropped_(value.seq());
  note_if_sparse(entries);
}

inline void TopicTable::note_if_sparse(LogEntries& entries) {
  const auto last = entries.slice.last_seq();
  if (entries.value_bytes == 0) return emptied_.push_back(last);
  const bool sparse = last <= compacted_ && 2 * entries.value_bytes < entries.block_bytes;
  if (sparse && !std::exchange(entries.sparse, true)) sparse_.insert(last);
}

void TopicTable::compact_through(Seq seq) {
  if (seq <= compacted_) return;
  auto at = by_seq_.upper_bound(std::exchange(compacted_, seq));
  for (; at != by_seq_.end() && at->first <= seq; ++at) {
    pinned_bytes_ += at->second->block_bytes;
    note_if_sparse(*at->second);
  }
  compact_sparse();
}

void TopicTable::compact_sparse() {
  for (; !emptied_.empty(); emptied_.pop_back()) dissolve(emptied_.back());
  while (pinned_bytes_ > own_.value_bytes && !sparse_.empty()) dissolve(*sparse_.begin());
}

// Gives each value that is left in those entries a block of its own.
void TopicTable::dissolve(Seq last) {
  const auto old = std::move(by_seq_.extract(last).mapped());
  if (old->sparse) sparse_.erase(last);
  if (last <= compacted_) pinned_bytes_ -= old->block_bytes;
  for (std::uint32_t index = 0; old->value_bytes > 0; ++index) {
    auto* topic = old->topics[index];
    if (topic == nullptr) continue;
    auto& value = const_cast<Value&>(*topic->as_of(old->slice.seq + index));
    auto alone = std::make_unique<LogEntries>(
        LogEntries{value.slice(), old->depth, old->logged, {topic}, value.bytes});
    Body body = alone->slice.front();
    body.id = {};  // It is not counted, so it must not stay.
    alone->slice.block = BlockBuilder::of(body);
    alone->slice.from = 0;
    alone->compact();
    old->value_bytes -= value.bytes;
    pinned_bytes_ += alone->block_bytes;
    value = {alone.get(), 0, value.bytes};
    by_seq_.emplace(value.seq(), std::move(alone));
  }
}

void TopicTable::forget_oldest_erasure() {
  forgotten_ = erasures_.extract(erasures_.begin()).value();
  const auto& entries = *by_seq_.lower_bound(forgotten_)->second;
  auto& topic = *entries.topics[forgotten_ - entries.slice.seq];
  drop(topic.last());
  topic.values_.clear();
  topic.erased_ = false;
  by_name_.erase(topic.name());
  if (topic.staged_.in == nullptr) topics_.erase(topics_.find(std::string_view{topic.name()}));
  compact_sparse();
}

void TopicTable::clear() {
  usage_.topics -= own_.topics;
  usage_.value_bytes -= own_.value_bytes;
  own_ = {};
  by_name_.clear();
  by_seq_.clear();
  sparse_.clear();
  pinned_bytes_ = 0;
  erasures_.clear();
  topics_.clear();
}

const Topic* TopicTable::find(std::string_view name) const {
  const auto found = topics_.find(name);
  return found == topics_.end() || (*found)->size() == 0 ? nullptr : found->get();
}

void TopicTable::walk_by_name(std::string_view from,
                              const std::function<bool(const Topic&)>& visit) const {
  for (auto at = by_name_.lower_bound(from); at != by_name_.end() && visit(*at->second);) ++at;
}

void TopicTable::walk_by_seq(Seq after,
                             const std::function<bool(const Topic&, const Value&)>& visit) const {
  for (auto at = by_seq_.upper_bound(after); at != by_seq_.end(); ++at) {
    auto& entries = *at->second;
    for (std::uint32_t index = 0; index < entries.slice.count; ++index) {
      const auto* topic = entries.topics[index];
      const Value value{&entries, index};
      if (topic != nullptr && value.seq() > after && !visit(*topic, value)) return;
    }
  }
}

}  // namespace blaster
