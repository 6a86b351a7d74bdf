#include "broker/domain/topics/master_log.hpp"

#include <fmt/core.h>

#include "broker/log/retraction.hpp"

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

// A topic keeps its key when a message brings none, or asks for that.
[[gnu::always_inline]] inline TopicKeyPtr inherited_key(const Message& message,
                                                        const Topic* topic) {
  if (upcoming_value(topic) == nullptr) return nullptr;
  if (!asks(message.envelope->options, &TopicOptions::keep_key) &&
      (!topic->will_have_meta() || !message.key().meta.empty())) {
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
      durables_{context, stored_log_,
                [this](auto& selector, Seq after) {
                  return count_matching(selector, SeqSet{after},
                                        [](auto& /*entry*/) { return true; });
                }},
      rules_{context, memory.usage().topics,
             [this](auto topic) { return !loading_ && upcoming_value_of(topic) == nullptr; }},
      expiry_{context.loop, [this](const std::string& topic) { expire(topic); }},
      trim_timer_{context.loop, [this] { trim(); }} {
  log_ = stored_log_.log();
  set_max_age(Millis{context.limits.log_millis});
  load_some();
  if (loading_) load_timer_.in_turn();
}

void MasterLog::stage_all(LogEntries& entries, Millis age) {
  const auto& run = entries.slice;
  TopicTable::Finder topics{topics_, run};
  for (std::uint32_t index = 0; index < run.count; ++index) {
    auto* topic = is_retraction(*run.envelope) ? note_retraction(run[index].topic) : topics[index];
    if (!stored_log_.keys_stored()) store_key(run[index], topic);
    stage(entries, run[index], topic, age);
  }
}

Accepted MasterLog::publish(const Slice& writes, Claim claim) {
  if (loading_) load_for(writes);
  const auto first = writes.front();
  auto* topic = topics_.look_up(first.topic);
  if (auto fault = admit(first, topic, replaces_a_value(writes, topic), 0)) {
    return {{std::move(fault)}, true};
  }
  if (auto fault = rules_.empty() ? Fault{} : admit_consumable(first.topic, topic)) {
    return {{std::move(fault)}, true};
  }
  const auto* value = upcoming_value(topic);
  if (TopicRules::sets_any(first) &&
      (loading_ ? keys_.find_while_loading(first.topic) == nullptr : value == nullptr)) {
    rules_.create(first);
  }

  const auto& options = first.envelope->options;
  const bool unchanged = options && options->if_changed && value != nullptr &&
                         !consumed(*topic, value->seq()) && value->message().data() == first.data();
  if (!unchanged && !(options && options->configure_only)) {
    return accept(options || !rules_.empty() ? marked(writes) : writes, topic, claim);
  }
  const auto seq = options->configure_only ? 0 : value->seq();
  claim(first, seq);
  return {{.seq = seq}};
}

Accepted MasterLog::accept(const Slice& writes, Topic* topic, Claim claim) {
  auto entries = std::make_unique<LogEntries>(
      LogEntries{writes, depth_of(writes.front()), loop_.wall_millis()});
  auto& slice = entries->slice;
  slice.inherited = key_for(writes.front(), topic);
  slice.seq = next_seq();
  if (slice.time == 0) slice.time = stamp(*slice.envelope);

  const auto most = std::min<Seq>(writes.count, kSeqsPerStamp - slice.seq % kSeqsPerStamp);
  TopicTable::Finder topics{topics_, writes};
  const bool stages = entries->depth > 0 && !loading_;
  const bool stores_keys = entries->depth > 0 && (loading_ || slice.envelope->persistent);
  const bool has_options = slice.envelope->options.has_value();
  const bool all_have_keys = has_options || slice.inherited;
  if (entries->depth > 0 && !has_options) stored_log_.note_plain_values();
  std::uint32_t count = 0;
  for (; count < most; ++count) {
    const auto message = writes[count];
    if (count > 0 && !goes_along(message, topic = topics[count], *entries)) break;
    if (!message.dedupe.empty() && !claim(message, last_ + 1)) break;
    ++last_;
    rules_.note_published(message);
    if (stores_keys && (all_have_keys || !message.extras.empty())) note_key(message, slice, topic);
    if (stages) stage(*entries, message, topic);
  }
  slice.count = count;
  if (entries->depth == 0) unretained_topics_.add(slice);
  const WriteResult result{
      .seq = slice.seq,
      .time = asks(slice.envelope->options, &TopicOptions::rising_time) ? slice.time : 0};
  return {result, order(std::move(entries)), count};
}

[[gnu::always_inline]] inline bool MasterLog::goes_along(const Message& message, const Topic* topic,
                                                         const LogEntries& entries) {
  const auto& options = message.envelope->options;
  if (options && (options->if_changed || TopicRules::sets_any(message))) return false;
  if (rules_.consumable(message.topic)) return false;
  return !admit(message, topic, false, entries.value_bytes) && depth_of(message) == entries.depth &&
         key_for(message, topic) == entries.slice.inherited;
}

[[gnu::always_inline]] inline TopicKeyPtr MasterLog::key_for(const Message& message,
                                                             const Topic* topic) {
  return loading_ ? keys_.inherited_while_loading(message) : inherited_key(message, topic);
}

void MasterLog::note_key(const Message& message, const Slice& entries, const Topic* topic) {
  loading_ ? keys_.note_while_loading(message, entries.inherited)
           : keys_.note(message, entries.inherited, upcoming_value(topic));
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
  if (topic != nullptr && topic->ephemeral) ephemerals_.note_replaced(*topic, *entry.envelope);
  auto& staged = topics_.stage(entries, topic, bytes, has_meta);
  if (entry.envelope->ephemeral) ephemerals_.note(staged, *entry.envelope);
  entry.is_erasure() ? expiry_.remove(staged)
                     : expiry_.set(staged, extras.ttl, age + entries.slice.waited());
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

const Value* MasterLog::upcoming_value_of(std::string_view topic) {
  return upcoming_value(topics_.look_up(topic));
}

const Value* MasterLog::upcoming_erasure_of(std::string_view name) {
  const auto* topic = topics_.look_up(name);
  return topic == nullptr || topic->will_have_value() ? nullptr : &topic->upcoming();
}

bool MasterLog::erase(const std::string& name, Envelope by) {
  assert(!loading_);
  if (const auto* value = upcoming_value_of(name)) {
    by.incarnation = value->in->slice.envelope->incarnation;
    by.serial = value->in->slice.envelope->serial;
  }
  return remove_topic(name, std::move(by));
}

bool MasterLog::remove_topic(const std::string& name, Envelope by) {
  if (!rules_.remove(name) && upcoming_value(topics_.look_up(name)) == nullptr) return false;
  add_erasure(name, std::move(by));
  return true;
}

void MasterLog::add_erasure(const std::string& name, Envelope by) {
  auto* topic = topics_.look_up(name);
  const auto* value = upcoming_value(topic);
  by.op = Op::erase;
  if (is_retraction(by)) {
    topic = note_retraction(name);
  } else if (by.persistent && value != nullptr) {
    keys_.erase(name);
  }
  by.domain = domain();
  auto erasure = Slice::of(BlockBuilder::of({.topic = name, .priority = kDefaultPriority}),
                           std::make_shared<const Envelope>(std::move(by)));
  if (value != nullptr) {
    erasure.inherited = std::make_shared<const TopicKey>(value->message().topic_key());
  }
  erasure.seq = next_seq();
  erasure.time = stamp(*erasure.envelope);
  ++last_;
  auto entries = std::make_unique<LogEntries>(LogEntries{erasure, 1, loop_.wall_millis()});
  stage(*entries, erasure.front(), topic);
  order(std::move(entries));
}

// The digits of `seq` may fall, so the time moves on; see stamp().
void MasterLog::leap() {
  last_ = stored_log_.leap(last_);
  ++stamped_;
  ++highest_stamp_;
}

// The time for the next entry. What xmlBlaster's clients make of it must rise, so it moves on where
// the digits of `seq` wrap, and waits for a clock that has been set back a little. It follows one
// that has been set back far, except in messages with `rising_time`.
std::int64_t MasterLog::stamp(const Envelope& envelope) {
  constexpr std::int64_t kLittleMillis = 5'000;
  const auto wall = loop_.wall_millis();
  const int wraps = (last_ + 1) % kSeqsPerStamp == 0 ? 1 : 0;
  stamped_ = stamped_ > wall + kLittleMillis ? wall : std::max(stamped_ + wraps, wall);
  highest_stamp_ = std::max(highest_stamp_ + wraps, stamped_);
  return asks(envelope.options, &TopicOptions::rising_time) ? highest_stamp_ : stamped_;
}

// Returns whether the entries are visible already.
bool MasterLog::order(std::unique_ptr<LogEntries> entries) {
  write_ids_.add(entries->slice);
  const bool persistent = entries->slice.envelope->persistent;
  if (persistent) {
    stored_log_.store(entries->slice);
    if (max_age() > Millis{0} && !age_timer_.armed()) age_timer_.soon();
    if (entries->depth == 0) stored_log_.note_unretained(last_);
    if (stored_log_.overgrown() && !trim_timer_.armed()) trim_timer_.in_turn();
  } else if (stored_log_.reserve(last_) && pending_.empty() && !loading_) {
    append(std::move(entries));
    return true;
  }
  const auto held_bytes = persistent ? 0 : entries->slice.bytes();
  pending_.push_back(std::move(entries));
  context_.journal.after_commit(lifetime_.guard([this] { show_next(); }), held_bytes);
  return false;
}

void MasterLog::show_next() {
  auto committed = std::move(pending_.front());
  pending_.pop_front();
  if (loading_ && committed->depth > 0) {
    committed->compact();
    unstaged_.push_back({committed->slice, committed->logged});
    unstaged_bytes_ += committed->block_bytes;
    return append_unstaged(committed->slice);
  }
  append(std::move(committed));
  stored_log_.forget_through(topics_.forgotten());
}

// The erasure is stored whenever a stored value could otherwise come back after a restart.
void MasterLog::expire(const std::string& topic) {
  auto* found = topics_.look_up(topic);
  const auto* newest = upcoming_value(found);
  if (newest != nullptr && (found->outlives_its_value() || consumed(*found, newest->seq()))) {
    return expire_value(*found);
  }
  remove_topic(topic, {.persistent = stored_log_.end_offset() > 0});
}

void MasterLog::limits_changed() {
  set_max_age(Millis{context_.limits.log_millis});
  age_timer_.soon();
}

void MasterLog::trim_by_age() {
  if (!trim_timer_.armed()) trim();
  if (max_age() > Millis{0} && stored_log_.count() > 0) age_timer_.after(age_check_interval());
}

void MasterLog::trim() {
  if (loading_ || !stored_log_.overgrown()) return;
  try {
    stored_log_.forget_through(topics_.forgotten());
    for (bool going = true; going;) {
      if (!loop_.has_time()) return trim_timer_.in_turn();
      going = stored_log_.trim(durables_.trim_limit(head()), topics_) || durables_.make_way(head());
    }
    trim_timer_.after(Millis{100});
  } catch (const Damaged& damage) {
    loop_.log(Severity::error, std::string{"the log cannot be trimmed: "} + damage.what());
    trim_timer_.after(std::chrono::minutes{10});
  }
}

}  // namespace blaster
