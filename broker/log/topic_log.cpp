#include "broker/log/topic_log.hpp"

#include <absl/container/fixed_array.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cassert>

#include "broker/log/log_reader.hpp"

namespace blaster {
namespace {

// A reader is asked for room once for each run. So a run ends where what its events repeat, roughly
// counted, passes this; their payloads are bounded with the burst.
constexpr std::size_t kRunBytes = 128 * kKiB;

}  // namespace

TopicLog::TopicLog(Loop& loop, LogMemory& memory, std::string domain, TopicTable::Dropped dropped)
    : loop_{loop},
      memory_{memory},
      topics_{memory.usage(), std::move(dropped)},
      domain_{std::move(domain)} {
  memory_.add(*this);
}

TopicLog::~TopicLog() {
  assert(readers_.empty());
  memory_.remove(*this);
}

void TopicLog::start_at(Seq seq, Instant time) {
  recent_.start_at(seq, time);
  head_ = seq;
}

void TopicLog::append(const MessagePtr& entry, std::size_t depth) {
  const auto bytes = recent_.add(entry, loop_.now());
  show(entry, depth);
  shrink_to(memory_.share_after(bytes));
}

void TopicLog::append(const Message& like, const Burst& burst, std::size_t depth) {
  const auto bytes = recent_.add(like, burst, loop_.now());
  const auto repeated = like.bytes() + domain_.size();
  for (std::size_t from = 0; from < burst.size();) {
    auto to = burst.end_of_run(from);
    if (to - from == 1) {
      show(unpack(like, burst, from), depth);
    } else {
      to = std::min(to, from + 1 + kRunBytes / (repeated + burst.topic(from).size()));
      show_run(like, burst, from, to, depth);
    }
    from = to;
  }
  shrink_to(memory_.share_after(bytes));
}

void TopicLog::keep(const MessagePtr& entry, std::size_t depth) {
  head_ = entry->seq;
  if (depth > 0) {
    topics_.apply(entry, depth);
  } else {
    unretained_ = head_;
  }
}

void TopicLog::show(const MessagePtr& entry, std::size_t depth) {
  keep(entry, depth);
  index_.match(*entry, [&](LogReader& reader) { reader.offer(entry); });
}

// Entries are unpacked only for those who need them so. The table needs the values that it keeps,
// and the one before them, to know that it was superseded.
void TopicLog::show_run(const Message& like, const Burst& burst, std::size_t from, std::size_t to,
                        std::size_t depth) {
  const MessagePtr first = unpack(like, burst, from);
  absl::InlinedVector<LogReader*, 8> whole;
  absl::InlinedVector<LogReader*, 8> one_by_one;
  index_.match(*first, [&](LogReader& reader) {
    (reader.takes_run(*first) ? whole : one_by_one).push_back(&reader);
  });
  const auto unpacked = one_by_one.empty() ? std::min(to - from, depth + 1) : to - from;
  for (auto index = to - unpacked; index < to; ++index) {
    const MessagePtr entry = index == from ? first : unpack(like, burst, index);
    keep(entry, depth);
    for (auto* reader : one_by_one) reader->offer(entry);
  }
  if (whole.empty()) return;
  absl::FixedArray<std::string_view> run(to - from - 1);
  for (auto index = from + 1; index < to; ++index) run[index - from - 1] = burst.payload(index);
  for (auto* reader : whole) reader->offer(first, {run.data(), run.size()});
}

void TopicLog::wake_readers() {
  for (auto* reader : readers_) reader->wake();
}

std::optional<std::vector<const Topic*>> TopicLog::candidates(const Selector& selector) const {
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

LogPage TopicLog::read_topics(const Selector& selector, const LogQuery& query,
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
void TopicLog::add_superseded(const Selector& selector, const LogQuery& query,
                              LogPage& page) const {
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

LogPage TopicLog::read_topics(const Selector& selector, const LogQuery& query) const {
  if (query.kind == LogQuery::Kind::values) {
    auto page =
        read_topics(selector, query, [](const Message& entry) { return !entry.is_erasure(); });
    add_superseded(selector, query, page);
    return page;
  }
  return read_topics(selector, query, [](const Message& /*entry*/) { return true; });
}

}  // namespace blaster
