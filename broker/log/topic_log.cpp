#include "broker/log/topic_log.hpp"

#include <cassert>

#include "broker/log/log_reader.hpp"
#include "broker/log/retraction.hpp"

namespace blaster {

// Readers whose queries there is no time for read on by pages, in their turn.
TopicLog::TopicLog(Loop& loop, LogMemory& memory, std::string domain, TopicTable::Dropped dropped)
    : loop_{loop},
      memory_{memory},
      topics_{memory.usage(), std::move(dropped)},
      domain_{std::move(domain)},
      index_{[this](LogReader& reader, std::size_t steps) {
        if (reader.live() && loop_.spent() + steps <= kMaxLiveSteps) {
          loop_.spend(steps);
          return true;
        }
        reader.fall_behind(head_);
        return false;
      }} {
  memory_.add(*this);
}

TopicLog::~TopicLog() {
  assert(readers_.empty());
  memory_.remove(*this);
}

void TopicLog::start_at(Seq seq, Instant time) {
  tail_.start_at(seq, time);
  if (std::exchange(head_, seq) != seq) head_time_ = 0;
  topics_.compact_through(seq);
}

void TopicLog::advance_to(Seq seq, std::int64_t time) {
  if (seq < head_ || (seq == head_ && time == 0)) return;
  head_ = seq;
  head_time_ = time;
}

std::int64_t TopicLog::time_of(Seq seq) const {
  if (seq == head_) return head_time_;
  if (const auto* entries = tail_.find(seq)) return entries->time;
  std::int64_t time = 0;
  topics_.walk_by_seq(seq - 1, [&](const Topic& /*topic*/, const Value& value) {
    if (value.seq() == seq) time = value.in->slice.time;
    return false;
  });
  return time;
}

// Returns the bytes that the tail has grown by.
std::size_t TopicLog::show(const Slice& entries, std::span<Topic* const> topics) {
  const auto bytes = tail_.add(entries, loop_.now());
  if (max_age_ > Millis{0} && !tail_timer_.armed()) tail_timer_.after(age_check_interval());
  index_.match(entries, topics, [this](const auto& readers, const Slice& run) {
    head_ = run.last_seq();
    head_time_ = run.time;
    for (auto* reader : readers) reader->offer(run);
  });
  return bytes;
}

void TopicLog::offer_requests(const Slice& requests) {
  index_.match(requests, {}, [](const auto& readers, const Slice& run) {
    for (auto* reader : readers) reader->offer_requests(run);
  });
}

void TopicLog::append(std::unique_ptr<LogEntries> entries) {
  entries->compact();
  const auto bytes = show(entries->slice, entries->topics);
  if (entries->depth > 0) topics_.apply(std::move(entries));
  shrink_to(memory_.share_after(bytes));
}

void TopicLog::shrink_to(std::size_t bytes) {
  tail_.shrink_to(bytes);
  topics_.compact_through(tail_.floor());
}

void TopicLog::set_max_age(Millis age) {
  if (std::exchange(max_age_, age) == age) return;
  tail_timer_.soon();
  for (auto* reader : readers_) reader->report_soon();
}

Millis TopicLog::age_check_interval() const {
  return std::clamp<Millis>(max_age_ / 32, Millis{20}, std::chrono::minutes{1});
}

void TopicLog::forget_aged() {
  if (max_age_ == Millis{0}) return;
  if (!loading()) shrink_to(tail_.bytes_since(loop_.now() - max_age_));
  if (tail_.bytes() > 0) tail_timer_.after(age_check_interval());
}

void TopicLog::wake_readers() {
  for (auto* reader : readers_) reader->wake();
}

void TopicLog::doubt_readers() {
  for (auto* reader : readers_) reader->doubt();
}

std::optional<std::vector<const Topic*>> TopicLog::candidates(const Selector& selector) const {
  std::vector<const Topic*> found;
  if (const auto name = selector.exact()) {
    for (const auto* topic : {topics_.find(*name), topics_.find(shadow_of(*name))}) {
      if (topic != nullptr) found.push_back(topic);
    }
    return found;
  }
  constexpr std::size_t kFew = 512;
  for (const auto prefix : selector.prefixes()) {
    if (prefix.empty()) return std::nullopt;
    topics_.walk_by_name(prefix, [&](const Topic& topic) {
      if (!topic.name().starts_with(prefix)) return false;
      found.push_back(&topic);
      return found.size() <= kFew;
    });
  }
  loop_.spend(found.size());
  if (found.size() > kFew) return std::nullopt;
  return found;
}

// For `values`, a topic that has changed since the position starts with the value that it had
// there, if that is still at hand. If not, the change itself is on its way.
LogPage TopicLog::read_topics(const Selector& selector, const LogQuery& query) const {
  const auto pick = [&](const Topic& topic) -> const Value* {
    using Kind = LogQuery::Kind;
    if (query.kind == Kind::values) {
      // A copy that cannot ask for a value passes on that it does not know it.
      const bool unknown = stale() && is_retraction(*topic.last().in->slice.envelope);
      const bool gone = topic.erased() || topic.lapsed(loop_.now());
      const auto* value = gone && !unknown ? nullptr : topic.as_of(query.through);
      while (value != nullptr && consumed(topic, value->seq())) {
        value = topic.as_of(value->seq() - 1);
      }
      return value;
    }
    const bool stored = topic.last().in->slice.envelope->persistent;
    return query.kind == Kind::entries && stored ? nullptr : &topic.last();
  };
  PageBuilder builder{loop_, selector, query.after, query.through};
  if (const auto few = candidates(selector)) {
    absl::btree_map<Seq, const Value*> picked;
    for (const auto* topic : *few) {
      if (const auto* value = pick(*topic)) picked[value->seq()] = value;
    }
    for (const auto& [seq, value] : picked) {
      if (!builder.offer(value->slice())) break;
    }
  } else {
    topics_.walk_by_seq(query.after, [&](const Topic& topic, const Value& value) {
      const auto* picked = pick(topic);
      const bool wanted = picked != nullptr && picked->seq() == value.seq();
      return wanted ? builder.offer(value.slice()) : builder.pass(value.seq());
    });
  }
  return builder.finish();
}

}  // namespace blaster
