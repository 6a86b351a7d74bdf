#include "broker/domain/topics/master_log.hpp"

#include <fmt/core.h>

namespace blaster {
namespace {

// xmlBlaster's clients see a message's time with the last six digits of its `seq` as one number.
constexpr Seq kSeqsPerStamp = 1'000'000;

[[gnu::cold]] Error no_space(std::string_view cause, std::string_view limit) {
  return {Code::full, fmt::format(R"({}; erase some, publish with "retain": false, or raise {})",
                                  cause, limit)};
}

const Value* upcoming_value(const Topic* topic) {
  return topic != nullptr && topic->will_have_value() ? &topic->upcoming() : nullptr;
}

// A topic keeps its key when a message brings none, and always for xmlBlaster's clients.
[[gnu::always_inline]] inline TopicKeyPtr inherited_key(const Message& message,
                                                        const Topic* topic) {
  if (upcoming_value(topic) == nullptr) return nullptr;
  if (!message.envelope->xmlblaster && (!topic->will_have_meta() || !message.key().meta.empty())) {
    return nullptr;
  }
  const auto value = topic->upcoming().message();
  if (value.inherited) return message.has_key(*value.inherited) ? nullptr : value.inherited;
  auto key = value.topic_key();
  return message.has_key(key) ? nullptr : std::make_shared<const TopicKey>(std::move(key));
}

}  // namespace

MasterLog::MasterLog(const DomainContext& context, LogMemory& memory)
    : TopicLog{context.loop, memory, context.id.name,
               [this](Seq seq) { stored_log_.release(seq); }},
      context_{context},
      stored_log_{context},
      durables_{context, stored_log_},
      rules_{context, memory.usage().topics},
      expiry_{context.loop, [this](const std::string& topic) { expire(topic); }},
      trim_timer_{context.loop, [this] { trim(); }} {
  log_ = stored_log_.log();
  last_ = stored_log_.recover([this](const StoredLog::Stored& stored) { replay(stored); });
  trimmed_at_start_ = stored_log_.trimmed();
  start_at(last_, last_ == 0 ? Instant::min() : loop_.now());
  if (stored_log_.overgrown()) trim_timer_.soon();
}

void MasterLog::replay(const StoredLog::Stored& stored) {
  write_ids_.add(stored.entries);
  const Millis age{std::max<std::int64_t>(0, loop_.wall_millis() - stored.logged)};
  for (auto rest = stored.entries; !rest.empty();) {
    const auto depth = depth_of(rest.front());
    const auto run = rest.take_while([&](const Message& next) { return depth_of(next) == depth; });
    if (depth == 0) {
      unretained_at_start_ = run.last_seq();
      for (auto seq = run.seq; seq <= run.last_seq(); ++seq) stored_log_.release(seq);
      continue;
    }
    auto entries = std::make_unique<LogEntries>(LogEntries{run, depth, stored.logged});
    TopicTable::Finder topics{topics_, run};
    for (std::uint32_t index = 0; index < run.count; ++index) {
      stage(*entries, run[index], topics[index], age);
    }
    entries->compact();
    topics_.apply(std::move(entries));
  }
  topics_.compact_through(stored.entries.last_seq());
}

Accepted MasterLog::publish(const Slice& writes, Claim claim) {
  const auto first = writes.front();
  auto* topic = topics_.look_up(first.topic);
  if (auto fault = admit(first, topic, replaces_a_value(writes, topic), 0)) {
    return {{std::move(fault)}, true};
  }
  const auto* value = upcoming_value(topic);
  if (value == nullptr && TopicRules::sets_any(first)) rules_.create(first);

  const auto& options = first.envelope->xmlblaster;
  const bool unchanged = options && options->changes_only && value != nullptr &&
                         value->message().data() == first.data();
  if (!unchanged && !(options && options->configure_only)) return accept(writes, topic, claim);
  const auto seq = options->configure_only ? 0 : value->seq();
  claim(first, seq);
  return {{.seq = seq}};
}

Accepted MasterLog::accept(const Slice& writes, Topic* topic, Claim claim) {
  auto entries = std::make_unique<LogEntries>(
      LogEntries{writes, depth_of(writes.front()), loop_.wall_millis()});
  auto& slice = entries->slice;
  slice.inherited = inherited_key(writes.front(), topic);
  slice.seq = last_ + 1;
  if (slice.time == 0) slice.time = stamp();

  const auto most = std::min<Seq>(writes.count, kSeqsPerStamp - slice.seq % kSeqsPerStamp);
  TopicTable::Finder topics{topics_, writes};
  std::uint32_t count = 0;
  for (; count < most; ++count) {
    const auto message = writes[count];
    if (count > 0 && !goes_along(message, topic = topics[count], *entries)) break;
    if (!message.dedupe.empty() && !claim(message, last_ + 1)) break;
    ++last_;
    rules_.note_published(message);
    if (entries->depth > 0) stage(*entries, message, topic);
  }
  slice.count = count;
  const WriteResult result{.seq = slice.seq, .time = slice.envelope->xmlblaster ? slice.time : 0};
  return {result, order(std::move(entries)), count};
}

[[gnu::always_inline]] inline bool MasterLog::goes_along(const Message& message, const Topic* topic,
                                                         const LogEntries& entries) {
  const auto& options = message.envelope->xmlblaster;
  if (options && (options->changes_only || TopicRules::sets_any(message))) return false;
  return !admit(message, topic, false, entries.value_bytes) && depth_of(message) == entries.depth &&
         inherited_key(message, topic) == entries.slice.inherited;
}

std::size_t MasterLog::depth_of(const Message& entry) const {
  if (entry.is_erasure()) return 1;
  return entry.envelope->transient ? 0 : rules_.depth(entry.topic);
}

[[gnu::always_inline]] inline void MasterLog::stage(LogEntries& entries, const Message& entry,
                                                    Topic* topic, Millis age) {
  const auto extras = entry.fields();
  const auto& inherited = entries.slice.inherited;
  const bool has_meta = inherited ? !inherited->meta.empty() : !extras.meta.empty();
  const auto bytes = Value::bytes_of(entry, entries.slice.head_bytes());
  auto& staged = topics_.stage(entries, topic, bytes, has_meta);
  entry.is_erasure() ? expiry_.remove(staged) : expiry_.set(staged, extras.ttl, age);
}

[[gnu::always_inline]] inline Fault MasterLog::admit(const Message& message, const Topic* topic,
                                                     bool replaces, std::size_t staged_bytes) {
  const auto& limits = context_.limits;
  if (auto fault = check_payload(message, limits)) return fault;
  if (auto fault = rules_.admit(message)) return fault;
  if (message.envelope->persistent) {
    if (auto fault = context_.journal.check_free_space()) return fault;
    if (auto fault = durables_.admit(message, last_)) return fault;
  }
  if (message.envelope->transient && !TopicRules::sets_any(message)) return std::nullopt;

  const auto& usage = memory_.usage();
  if (usage.topics >= limits.topics && upcoming_value(topic) == nullptr) {
    return no_space(fmt::format("the node holds {} topics", usage.topics), "limits/topics");
  }
  if (replaces || usage.value_bytes + staged_bytes + message.payload.size() < limits.value_bytes) {
    return std::nullopt;
  }
  return no_space("the topics' kept values fill limits/valueBytes", "the limit");
}

// Whether the first write would push out a value that is no smaller.
bool MasterLog::replaces_a_value(const Slice& writes, const Topic* topic) const {
  if (topic == nullptr || topic->size() == 0) return false;
  return topic->size() >= rules_.depth(topic->name()) &&
         topic->at(topic->size() - 1).bytes >= Value::bytes_of(writes.front(), writes.head_bytes());
}

bool MasterLog::erase(const std::string& name, Envelope by) {
  auto* topic = topics_.look_up(name);
  const auto* value = upcoming_value(topic);
  if (!rules_.remove(name) && value == nullptr) return false;

  by.op = Op::erase;
  by.domain = domain();
  auto erasure = Slice::of(BlockBuilder::of({.topic = name, .priority = kDefaultPriority}),
                           std::make_shared<const Envelope>(std::move(by)));
  if (value != nullptr) {
    erasure.inherited = std::make_shared<const TopicKey>(value->message().topic_key());
  }
  erasure.time = stamp();
  erasure.seq = ++last_;
  auto entries = std::make_unique<LogEntries>(LogEntries{erasure, 1, loop_.wall_millis()});
  stage(*entries, erasure.front(), topic);
  order(std::move(entries));
  return true;
}

// The time for the next entry. What xmlBlaster's clients make of it must rise, so it never steps
// back, and moves on where the digits of `seq` wrap.
std::int64_t MasterLog::stamp() {
  const bool wraps = (last_ + 1) % kSeqsPerStamp == 0;
  return stamped_ = std::max(stamped_ + (wraps ? 1 : 0), loop_.wall_millis());
}

// Returns whether the entries are visible already.
bool MasterLog::order(std::unique_ptr<LogEntries> entries) {
  write_ids_.add(entries->slice);
  if (entries->slice.envelope->persistent) {
    stored_log_.store(entries->slice);
    if (stored_log_.overgrown() && !trim_timer_.armed()) trim_timer_.soon();
  } else if (stored_log_.reserve(last_) && pending_.empty()) {
    append(std::move(entries));
    return true;
  }
  pending_.push_back(std::move(entries));
  context_.journal.after_commit(lifetime_.guard([this] {
    auto committed = std::move(pending_.front());
    pending_.pop_front();
    append(std::move(committed));
    stored_log_.forget_through(topics_.forgotten());
  }));
  return false;
}

// The erasure is stored whenever a stored value could otherwise come back after a restart.
void MasterLog::expire(const std::string& topic) {
  erase(topic, {.persistent = stored_log_.end_offset() > 0});
}

void MasterLog::trim() {
  if (!stored_log_.overgrown()) return;
  try {
    stored_log_.forget_through(topics_.forgotten());
    if (stored_log_.trim(durables_.trim_limit(head()), topics_)) return trim_timer_.soon();
    trim_timer_.after(Millis{100});
  } catch (const Damaged& damage) {
    loop_.log(Severity::error, std::string{"the log cannot be trimmed: "} + damage.what());
    trim_timer_.after(std::chrono::minutes{10});
  }
}

Seq MasterLog::position_at(Instant time) {
  if (const auto recent = locate(time)) return *recent;
  const auto age = std::chrono::ceil<Millis>(loop_.now() - time);
  return stored_log_.locate(loop_.wall_millis() - age.count(), floor());
}

void MasterLog::read(const Selector& selector, const LogQuery& query, const Answer& answer) {
  if (query.kind == LogQuery::Kind::verify) {
    // A leader that has been replaced would take a position in its successor's log for a false one.
    return context_.journal.after_commit(
        lifetime_.guard([this, answer] { answer(LogPage{.through = head()}); }));
  }
  LogPage page;
  try {
    if (query.kind == LogQuery::Kind::locate) {
      page.through = position_at(query.since);
    } else {
      auto bounded = query;
      bounded.through = std::max(query.after, std::min(query.through, head()));
      page = query.kind == LogQuery::Kind::entries ? read_entries(selector, bounded)
                                                   : read_topics(selector, bounded);
      if (query.kind != LogQuery::Kind::values) page.gap = gap_after(selector, query);
    }
  } catch (const Damaged& damage) {
    loop_.log(Severity::error, damage.what());
    return answer(Error{Code::not_found,
                        "this part of the log is damaged at its master, whose own log says where; "
                        "subscribe from a later position, or restore the master's store"});
  }
  answer(std::move(page));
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

Gap MasterLog::gap_after(const Selector& selector, const LogQuery& query) const {
  const auto after = std::max(query.after, query.reported);
  const auto forgotten = std::max(stored_log_.forgotten(), topics_.forgotten());
  const auto gone = std::min(floor(), std::max(stored_log_.trimmed(), dropped_unstored()));
  const bool whole = query.kind == LogQuery::Kind::entries && query.after >= floor();
  if (after < forgotten && !whole) return {std::max(forgotten, gone), true};
  if (query.kind == LogQuery::Kind::latest || after >= gone) return {};
  return misses_any(selector, after) ? Gap{gone} : Gap{};
}

// A topic's last entry is never lost, so a reader misses something only where a matching topic has
// had two since. In doubt, it does.
bool MasterLog::misses_any(const Selector& selector, Seq after) const {
  if (after < std::max({trimmed_at_start_, unretained_at_start_, unretained()})) return true;
  bool missed = false;
  std::size_t steps = 0;
  const auto visit = [&](const Topic& topic) {
    const bool lost = (after < stored_log_.trimmed() && after < topic.superseded()) ||
                      (after < dropped_unstored() && after < topic.superseded_unstored());
    missed = (lost && selector.matches_topic(topic.name())) || ++steps > 48 * kPageSteps;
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
