#include "broker/domain/topics/feed.hpp"

#include <algorithm>
#include <cassert>

#include "broker/domain/topics/reader.hpp"

namespace blaster {
namespace {

// With the cache line before it, where the allocator and shared_ptr keep their counts.
void prefetch(const void* start, std::size_t bytes) {
  constexpr std::ptrdiff_t kLine = 64;
  for (auto at = -kLine / 2; at < static_cast<std::ptrdiff_t>(bytes) + kLine; at += kLine) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 1);
  }
  asm volatile("");  // Else g++ sees no effect, and drops the calls that lead here.
}

}  // namespace

Feed::Feed(Loop& loop, FeedPool& pool, std::string domain, TopicTable::Dropped dropped)
    : loop_{loop},
      pool_{pool},
      topics_{pool.usage(), std::move(dropped)},
      domain_{std::move(domain)} {
  pool_.add(*this);
}

Feed::~Feed() {
  assert(readers_.empty());
  pool_.remove(*this);
}

void Feed::start_at(Seq seq, Instant time) {
  recent_.clear();
  recent_bytes_ = 0;
  head_ = floor_ = seq;
  floor_time_ = time;
}

void Feed::append(MessagePtr added, std::size_t depth) {
  const auto& entry = recent_.emplace_back(Recent{std::move(added), loop_.now()}).entry;
  head_ = entry->seq;
  if (depth > 0) {
    topics_.apply(entry, depth);
  } else {
    unretained_ = head_;
  }
  const auto bytes = entry->bytes();
  recent_bytes_ += bytes;
  index_.match(*entry, [&](Reader& reader) { reader.offer(entry); });
  shrink_to(pool_.share_after(bytes));
}

void Feed::shrink_to(std::size_t bytes) {
  for (; recent_bytes_ > bytes; recent_.pop_front()) {
    prefetch_next_to_go();
    const auto& [entry, arrived] = recent_.front();
    recent_bytes_ -= entry->bytes();
    floor_ = entry->seq;
    floor_time_ = arrived;
    if (!entry->envelope->persistent) dropped_unstored_ = floor_;
  }
}

// The oldest entries left the processor's cache long ago. A payload is fetched later than its
// message, which says where it is.
void Feed::prefetch_next_to_go() const {
  constexpr std::size_t kAhead = 8;
  if (recent_.size() <= 2 * kAhead) return;
  prefetch(recent_[2 * kAhead].entry.get(), sizeof(Message));
  const auto& payload = recent_[kAhead].entry->data;
  prefetch(payload.data(), std::min<std::size_t>(payload.size(), 256));
}

void Feed::wake_readers() {
  for (auto* reader : readers_) reader->wake();
}

std::optional<Seq> Feed::locate(Instant time) const {
  if (time < floor_time_) return std::nullopt;
  const auto later = std::partition_point(recent_.begin(), recent_.end(),
                                          [&](const Recent& one) { return one.arrived <= time; });
  if (later == recent_.end()) return head_;
  return later == recent_.begin() ? floor_ : later->entry->seq - 1;
}

LogPage Feed::read_recent(const Selector& selector, const LogQuery& query) const {
  LogPage page{.through = query.through};
  PageBudget budget;
  auto at = std::partition_point(recent_.begin(), recent_.end(),
                                 [&](const Recent& one) { return one.entry->seq <= query.after; });
  for (; at != recent_.end() && at->entry->seq <= query.through; ++at) {
    if (budget.spent()) {
      page.through = at->entry->seq - 1;
      break;
    }
    budget.step(selector.cost());
    if (selector.matches(*at->entry)) budget.take(page, at->entry);
  }
  return page;
}

std::optional<std::vector<const Topic*>> Feed::candidates(const Selector& selector) const {
  std::vector<const Topic*> found;
  if (const auto name = selector.exact()) {
    if (const auto* topic = topics_.find(*name)) found.push_back(topic);
    return found;
  }
  constexpr std::size_t kFew = 512;
  const auto prefix = selector.prefix();
  if (prefix.empty()) return std::nullopt;
  topics_.walk_by_name(prefix, [&](const Topic& topic) {
    if (!topic.name().starts_with(prefix)) return false;
    found.push_back(&topic);
    return found.size() <= kFew;
  });
  if (found.size() > kFew) return std::nullopt;
  std::sort(found.begin(), found.end(),
            [](const Topic* a, const Topic* b) { return a->last()->seq < b->last()->seq; });
  return found;
}

LogPage Feed::read_topics(const Selector& selector, const LogQuery& query,
                          bool (*wanted)(const Message&)) const {
  LogPage page{.through = query.through};
  PageBudget budget;
  const auto visit = [&](const Topic& topic) {
    const auto& entry = topic.last();
    if (entry->seq <= query.after) return true;
    if (entry->seq > query.through) return false;
    if (budget.spent()) {
      page.through = entry->seq - 1;
      return false;
    }
    budget.step(selector.cost());
    if (wanted(*entry) && selector.matches(*entry)) budget.take(page, entry);
    return true;
  };
  if (const auto few = candidates(selector)) {
    for (const auto* topic : *few) {
      if (!visit(*topic)) break;
    }
  } else {
    topics_.walk_by_seq(query.after, visit);
  }
  return page;
}

// A topic that has changed since the position starts with the value that it had there, if that is
// still at hand. If not, the change itself is on its way.
void Feed::add_superseded(const Selector& selector, const LogQuery& query, LogPage& page) const {
  PageBudget budget;
  topics_.walk_by_seq(query.through, [&](const Topic& topic) {
    std::size_t age = 0;
    while (age < topic.size() && topic.at(age)->seq > query.through) ++age;
    budget.step(selector.cost() + age);
    if (age < topic.size() && topic.at(age)->seq > query.after &&
        topic.at(age)->seq <= page.through && selector.matches(*topic.at(age))) {
      budget.take(page, topic.at(age));
    }
    return !budget.spent();
  });
  page.sort();
}

LogPage Feed::read_topics(const Selector& selector, const LogQuery& query) const {
  if (query.kind == LogQuery::Kind::values) {
    auto page =
        read_topics(selector, query, [](const Message& entry) { return !entry.is_erasure(); });
    add_superseded(selector, query, page);
    return page;
  }
  return read_topics(selector, query, [](const Message& /*entry*/) { return true; });
}

}  // namespace blaster
