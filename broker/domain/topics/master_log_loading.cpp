// How a MasterLog comes back from its records.

#include "broker/domain/topics/master_log.hpp"

namespace blaster {

void MasterLog::load_some() {
  if (!surveyed_) {
    const auto take = [this](const StoredLog::Stored& stored) {
      write_ids_.add(stored.entries);
      advance_to(stored.entries.last_seq(), stored.entries.time);
    };
    if (stored_log_.survey_some(take)) return;
    surveyed_ = true;
    last_at_start_ = last_ = stored_log_.finish_survey();
    topics_.reserve(stored_log_.topics());
    trimmed_at_start_ = stored_log_.trimmed();
    start_at(last_, last_ == 0 ? Instant::min() : loop_.now());
  }
  if (rules_.load_some()) return;
  if (stored_log_.replay_some([this](auto& stored) { replay(stored); })) return;
  for (std::size_t count = 0; !unstaged_.empty(); unstaged_.pop_front()) {
    if (count >= 2 * kPageSteps) return;
    count += unstaged_.front().entries.count;
    loop_.spend(std::size_t{8} * unstaged_.front().entries.count);
    replay(unstaged_.front());
  }
  finish_loading();
}

void MasterLog::load_in_turn() try {
  // Storing the keys of format 1 must not outrun the disk.
  if (!stored_log_.keys_stored() && context_.journal.behind()) return load_timer_.after(Millis{5});
  while (loading_ && loop_.has_time()) load_some();
  if (loading_) load_timer_.in_turn();
} catch (const Damaged& damage) {
  // A group steps down. A node's own store throws only for a broken page, which a start mends.
  if (!context_.journal.disk().shared()) throw;
  loop_.log(Severity::error, std::string{"the log cannot be loaded: "} + damage.what());
}

// StoredKeys stands in for the table. It has no payloads, and of plain values no trace. Writes that
// need not wait have had their topics' rules loaded.
bool MasterLog::awaits_table(const Slice& writes) {
  const auto& envelope = *writes.envelope;
  if (!loading_ || envelope.op != Op::publish) return false;
  if (!stored_log_.keys_stored() || envelope.erases ||
      asks(envelope.options, &TopicOptions::if_changed) ||
      asks(envelope.options, &TopicOptions::consumable)) {
    return true;
  }
  const bool needs_record = envelope.options && stored_log_.has_plain_values();
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    const auto topic = writes[index].topic;
    rules_.load(topic);
    if (rules_.consumable(topic) || (needs_record && !keys_.find_while_loading(topic))) return true;
  }
  return false;
}

// Writes that pile up have to help.
void MasterLog::load_for(const Slice& writes) {
  constexpr std::size_t kMaxUnstagedBytes = 64 * kMiB;
  if (unstaged_bytes_ > kMaxUnstagedBytes) load_some();
  if (!awaits_table(writes)) return;
  while (loading_) load_some();
}

void MasterLog::finish_loading() {
  loading_ = false;
  keys_.loaded();
  stored_log_.note_keys_stored();
  for (const auto& entries : pending_) {
    if (entries->depth > 0) stage_all(*entries, {});
  }
  expiry_.start();
  if (max_age() > Millis{0}) age_timer_.soon();
  if (stored_log_.overgrown()) trim_timer_.in_turn();
}

// For each entry of a log whose keys were not stored, as it is replayed.
void MasterLog::store_key(const Message& entry, const Topic* topic) {
  if (entry.is_erasure()) return keys_.erase(entry.topic);
  if (!entry.envelope->options) stored_log_.note_plain_values();
  const bool had_value = topic != nullptr && topic->will_have_value();
  keys_.note(entry, entry.inherited, had_value ? &topic->upcoming() : nullptr);
}

void MasterLog::replay(const StoredLog::Stored& stored) {
  const Millis age{std::max<std::int64_t>(0, loop_.wall_millis() - stored.logged)};
  for (auto rest = stored.entries; !rest.empty();) {
    const auto depth = depth_of(rest.front());
    const auto run = rest.take_while([&](const Message& next) { return depth_of(next) == depth; });
    if (depth == 0) {
      stored_log_.note_unretained(run.last_seq());
      unretained_topics_.add(run);
      for (auto seq = run.seq; seq <= run.last_seq(); ++seq) stored_log_.release(seq);
      continue;
    }
    auto entries = std::make_unique<LogEntries>(LogEntries{run, depth, stored.logged});
    stage_all(*entries, age);
    entries->compact();
    topics_.apply(std::move(entries));
  }
}

}  // namespace blaster
