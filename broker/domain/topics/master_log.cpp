#include "broker/domain/topics/master_log.hpp"

#include <algorithm>

namespace blaster {
namespace {

// xmlBlaster's clients see a message's time with the last six digits of its `seq` as one number.
constexpr Seq kSeqsPerStamp = 1'000'000;

}  // namespace

MasterLog::MasterLog(const DomainContext& context, LogMemory& memory)
    : TopicLog{context.loop, memory, context.id.name,
               [this](const Message& entry) { stored_log_.release(entry); }},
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
  const auto& entry = *stored.entry;
  write_ids_.add(entry);
  const auto depth = entry.envelope->transient ? 0 : rules_.depth(entry.topic);
  has_keys_ = has_keys_ || !entry.key().meta.empty();
  if (depth == 0 && !entry.is_erasure()) {
    unretained_at_start_ = entry.seq;
    return stored_log_.release(entry);
  }
  topics_.apply(stored.entry, std::max<std::size_t>(depth, 1));
  track_expiry(entry, Millis{std::max<std::int64_t>(0, loop_.wall_millis() - stored.logged)});
}

Accepted MasterLog::publish(std::shared_ptr<Message> message) {
  const auto& options = message->envelope->xmlblaster;
  has_keys_ = has_keys_ || options || !message->envelope->meta.empty();
  const auto& usage = memory_.usage();
  const bool near_limit = usage.topics >= context_.limits.topics ||
                          usage.value_bytes + message->data.size() >= context_.limits.value_bytes;
  // The look-up is spared on the plain path.
  const auto* value = has_keys_ || near_limit ? upcoming_value(message->topic) : nullptr;
  if (auto fault = admit(*message, value)) return {{std::move(fault)}, true};

  if (value == nullptr && TopicRules::sets_any(*message) && !rules_.has(message->topic)) {
    rules_.create(*message);
  }
  if (options && options->configure_only) return {};
  if (options && options->changes_only && value != nullptr && value->data == message->data) {
    return {{.seq = value->seq}};
  }
  if (value != nullptr) inherit_key(*message, *value);
  rules_.note_published(*message);
  const bool timed = message->envelope->xmlblaster.has_value();
  if (message->time == 0) message->time = stamp();
  const auto time = timed ? message->time : 0;
  const bool shown = order(std::move(message));
  return {{.seq = last_, .time = time}, shown};
}

bool MasterLog::publish(Message like, const Burst& burst) {
  if (!takes_whole(like, burst) || !stored_log_.reserve(last_ + burst.size())) return false;
  if (like.time == 0) like.time = stamp();
  like.seq = last_ + 1;
  last_ += burst.size();
  write_ids_.add(like, burst.size());
  const auto depth = like.envelope->transient ? 0 : context_.limits.history;
  for (std::size_t at = 0; depth > 0 && !expiry_.empty() && at < burst.size();) {
    expiry_.clear(std::string{burst.topic(at)});
    at = burst.end_of_run(at);
  }
  append(like, burst, depth);
  return true;
}

// Whether none of them could be refused, changed or held back, whatever its topic.
bool MasterLog::takes_whole(const Message& like, const Burst& burst) const {
  if (!may_burst(*like.envelope) || has_keys_ || !rules_.empty() || unshown_ > 0) return false;
  // It would leave memory whole, and take the log's newest entries with it.
  if (burst.bytes() > memory_.share() / 4) return false;
  const auto count = burst.size();
  const auto& usage = memory_.usage();
  const auto most_bytes = count * (like.bytes() + kMaxNameBytes + burst.largest_payload());
  return usage.topics + count <= context_.limits.topics &&
         usage.value_bytes + most_bytes < context_.limits.value_bytes &&
         last_ / kSeqsPerStamp == (last_ + count) / kSeqsPerStamp;
}

const Message* MasterLog::upcoming_value(const std::string& topic) const {
  const auto found = upcoming_.find(topic);
  if (found == upcoming_.end()) return topics_.value(topic);
  return found->second->is_erasure() ? nullptr : found->second.get();
}

Fault MasterLog::admit(const Message& message, const Message* value) {
  if (auto fault = rules_.admit(message)) return fault;
  if (message.envelope->persistent) {
    if (auto fault = context_.journal.room()) return fault;
    if (auto fault = durables_.admit(message, last_)) return fault;
  }
  if (message.envelope->transient && !TopicRules::sets_any(message)) return std::nullopt;
  const auto& limits = context_.limits;
  const auto& usage = memory_.usage();
  if (usage.topics >= limits.topics && value == nullptr) {
    return Error{Code::full, "the node holds " + std::to_string(usage.topics) +
                                 " topics; erase some, publish with \"retain\": false, or raise "
                                 "limits/topics"};
  }
  if (usage.value_bytes + message.data.size() < limits.value_bytes) return std::nullopt;
  const auto* topic = topics_.find(message.topic);
  const bool replaces = topic != nullptr && topic->size() >= rules_.depth(message.topic) &&
                        topic->at(topic->size() - 1)->bytes() >= message.bytes();
  if (replaces) return std::nullopt;
  return Error{Code::full,
               "the topics' kept values fill limits/valueBytes; erase some, publish with "
               "\"retain\": false, or raise the limit"};
}

// A topic keeps its key when a message brings none, and always for xmlBlaster's clients.
void MasterLog::inherit_key(Message& message, const Message& value) {
  const auto& envelope = *message.envelope;
  if (!envelope.xmlblaster && (!envelope.meta.empty() || value.key().meta.empty())) return;
  if (same_key(envelope, *value.envelope)) return;
  auto inheriting = envelope;
  inheriting.inherited = key_of(*value.envelope);
  message.envelope = inheriting == *value.envelope
                         ? value.envelope
                         : std::make_shared<const Envelope>(std::move(inheriting));
}

bool MasterLog::erase(const std::string& topic, Envelope by) {
  const auto* value = upcoming_value(topic);
  const bool had_rule = rules_.has(topic);
  rules_.remove(topic);
  if (value == nullptr && !had_rule) return false;
  by.op = Op::erase;
  by.domain = domain();
  if (value != nullptr) by.inherited = key_of(*value->envelope);
  order(std::make_shared<Message>(Message{.envelope = std::make_shared<Envelope>(std::move(by)),
                                          .topic = topic,
                                          .priority = kDefaultPriority,
                                          .time = stamp()}));
  return true;
}

// The time for the next entry. What xmlBlaster's clients make of it must rise, so it never steps
// back, and moves on where the digits of `seq` wrap.
std::int64_t MasterLog::stamp() {
  const bool wraps = (last_ + 1) % kSeqsPerStamp == 0;
  return stamped_ = std::max(stamped_ + (wraps ? 1 : 0), loop_.wall_millis());
}

// Returns whether the entry has been shown already.
bool MasterLog::order(std::shared_ptr<Message> entry) {
  const auto& envelope = *entry->envelope;
  entry->seq = ++last_;
  write_ids_.add(*entry);
  const std::size_t depth =
      entry->is_erasure() ? 1 : (envelope.transient ? 0 : rules_.depth(entry->topic));
  if (depth > 0) track_expiry(*entry, Millis{0});

  if (envelope.persistent) {
    stored_log_.store(*entry);
    if (stored_log_.overgrown() && !trim_timer_.armed()) trim_timer_.soon();
  } else if (stored_log_.reserve(last_) && unshown_ == 0) {
    append(std::move(entry), depth);
    return true;
  }
  ++unshown_;
  if (depth > 0) upcoming_.insert_or_assign(entry->topic, entry);
  context_.journal.after_commit(lifetime_.guard([this, depth, shown = MessagePtr{entry}] {
    --unshown_;
    const auto found = upcoming_.find(shown->topic);
    if (found != upcoming_.end() && found->second == shown) upcoming_.erase(found);
    append(shown, depth);
    stored_log_.forget_through(topics_.forgotten());
  }));
  return false;
}

void MasterLog::track_expiry(const Message& entry, Millis age) {
  if (const auto& ttl = entry.envelope->ttl) {
    expiry_.set(entry.topic, Millis{*ttl} - age);
  } else {
    expiry_.clear(entry.topic);
  }
}

// The erasure is stored whenever a stored value could otherwise come back after a restart.
void MasterLog::expire(const std::string& topic) {
  erase(topic, {.persistent = stored_log_.end_offset() > 0});
}

void MasterLog::trim() {
  if (!stored_log_.overgrown()) return;
  try {
    stored_log_.forget_through(topics_.forgotten());
    const auto kept = [this](const Message& entry) { return topics_.holds(entry); };
    if (stored_log_.trim(durables_.trim_limit(head()), kept)) return trim_timer_.soon();
    trim_timer_.after(Millis{100});
  } catch (const Damaged& damage) {
    loop_.log(Severity::error, std::string{"the log cannot be trimmed: "} + damage.what());
    trim_timer_.after(std::chrono::minutes{10});
  }
}

Seq MasterLog::position_at(Instant time) const {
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

LogPage MasterLog::read_entries(const Selector& selector, const LogQuery& query) const {
  if (query.after >= floor()) return read_recent(selector, query);
  auto older = query;
  older.through = std::min(query.through, floor());
  // Current values outlive the log, and those that were never stored are only in the table.
  auto page = read_topics(selector, older,
                          [](const Message& entry) { return !entry.envelope->persistent; });
  auto stored = stored_log_.read(selector, older.after, page.through);
  page.through = stored.through;
  std::erase_if(page.entries, [&](const MessagePtr& entry) { return entry->seq > page.through; });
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
    missed = (lost && selector.matches_topic(topic.name())) || ++steps > 4 * PageBudget::kSteps;
    return !missed;
  };
  if (const auto few = candidates(selector)) {
    return !std::all_of(few->begin(), few->end(), [&](const Topic* one) { return visit(*one); });
  }
  topics_.walk_by_seq(after, visit);
  return missed;
}

}  // namespace blaster
