// How a MasterLog comes back from its records.

#include "broker/domain/topics/master_log.hpp"

namespace blaster {

void MasterLog::load_some() {
  if (!surveyed_) {
    if (stored_log_.survey_some([this](auto& stored) { write_ids_.add(stored.entries); })) return;
    surveyed_ = true;
    last_at_start_ = last_ = stored_log_.finish_survey();
    topics_.reserve(stored_log_.topics());
    trimmed_at_start_ = stored_log_.trimmed();
    start_at(last_, last_ == 0 ? Instant::min() : loop_.now());
  }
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
  while (loading_ && loop_.has_time()) load_some();
  if (loading_) load_timer_.in_turn();
} catch (const Damaged& damage) {
  loop_.log(Severity::error, std::string{"the log cannot be loaded: "} + damage.what());
}

// A write with options depends on its topic's value. Others only have to help once
// they pile up.
void MasterLog::load_for(const Slice& writes) {
  constexpr std::size_t kMaxUnstagedBytes = 64 * kMiB;
  if (unstaged_bytes_ > kMaxUnstagedBytes) load_some();
  while (writes.envelope->options && loading_) load_some();
}

void MasterLog::finish_loading() {
  loading_ = false;
  keys_.loaded();
  for (const auto& entries : pending_) {
    if (entries->depth > 0) stage_all(*entries, {});
  }
  expiry_.start();
  if (context_.limits.log_millis > 0) age_timer_.soon();
  if (stored_log_.overgrown()) trim_timer_.in_turn();
}

void MasterLog::replay(const StoredLog::Stored& stored) {
  const Millis age{std::max<std::int64_t>(0, loop_.wall_millis() - stored.logged)};
  if (stored.entries.envelope->ephemeral) ephemerals_.note(stored.entries);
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
