#pragma once

#include <absl/functional/function_ref.h>

#include <deque>

#include "broker/domain/topics/consumer_groups.hpp"
#include "broker/domain/topics/durables.hpp"
#include "broker/domain/topics/ephemerals.hpp"
#include "broker/domain/topics/expiry.hpp"
#include "broker/domain/topics/recent_writes.hpp"
#include "broker/domain/topics/stored_keys.hpp"
#include "broker/domain/topics/topic_rules.hpp"
#include "broker/domain/topics/unretained_topics.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {

// What became of the first writes of a slice.
struct Accepted {
  WriteResult result;       // Of the first. The others' `seq` counts on.
  bool settled = false;     // It may be told before the next commit.
  std::uint32_t count = 1;  // Of those that fared alike.
};

// A domain's topics at their master: it puts entries in order, and shows each once all before it,
// and the entry itself if it is persistent, are durable.
//
// Invariant: what becomes of a write does not depend on the slice that it came in. Whatever is out
// of the ordinary is decided only for the first of a slice, when all before it has taken effect.
class MasterLog final : public TopicLog {
 public:
  // It loads what is stored over as many turns as that takes, and must not be used until it serves.
  // That is long before its table is whole. Readers and writes that depend on the table wait.
  MasterLog(const DomainContext& context, LogMemory& memory);
  bool loading() const override { return loading_; }
  bool serving() const { return surveyed_; }
  void load_some();
  // Whether these publishes should wait. If they do not, they hold up the node while it loads.
  bool awaits_table(const Slice& writes);
  // The process may have gone back in time, so the numbers that follow may have been used.
  void begin_epoch() { stored_log_.require_leap(); }

  // Is asked of each message just before it takes effect under that `seq`. It may object to any but
  // the first, which ends the slice there.
  using Claim = absl::FunctionRef<bool(const Message&, Seq)>;

  // Takes the first of the writes, and those that follow for as long as they fare alike.
  Accepted publish(const Slice& writes, Claim claim);
  // Returns whether the topic existed. `by` is the erasure's envelope but for op and key.
  bool erase(const std::string& topic, Envelope by);
  void expire(const std::string& topic);
  // Its value once all that has been taken is shown; null if none. Not while it is loading.
  const Value* upcoming_value_of(std::string_view topic);
  // The last entry of a topic that has no value, as it will be; null if none is remembered.
  const Value* upcoming_erasure_of(std::string_view topic);
  // An `erase` that keeps the topic. It takes the value at `log` and `seq` or, with `lease`, claims
  // that for the holder `name`. Without `seq` it takes all. Returns whether the value, or else the
  // topic, was to be had.
  bool consume(const Request& request);
  Reply describe(const std::string& topic) const;  // Answers an Op::describe_topic.
  bool consumed(const Topic& topic, Seq seq) const override {
    return rules_.consumed(topic.name(), seq);
  }

  bool vouches_for(Seq position, std::int64_t time) const override;
  // The position, whose `log` is not looked at, is not from a history that has been lost.
  bool has_had(const Position& position) {
    return has_number(position.seq) && !has_reused(position.seq, position.time.value_or(0));
  }
  void read(const Selector& selector, const LogQuery& query, const Answer& answer) override;
  Seq position_at(Instant time);
  // The entries with those numbers that the selector matches and `counts` accepts. Beyond the first
  // page of them, and when the turn's time is up, all count.
  Seq count_matching(const Selector& selector, const SeqSet& numbers,
                     absl::FunctionRef<bool(const Message&)> counts);
  Seq seq_of(const WriteId& write_id) const { return write_ids_.find(write_id); }

  Durables& durables() { return durables_; }
  ConsumerGroups& groups() { return groups_; }
  Ephemerals& ephemerals() { return ephemerals_; }
  // A durable subscription has let go of some entries.
  void reconsider_trim() { trim_timer_.by(loop_.now() + Millis{100}); }
  void limits_changed();
  bool unused() const { return !stored_log_.exists() && rules_.empty() && groups_.empty(); }
  // It has no value, rule, group or durable subscription, and nothing is on its way to the disk.
  bool emptied() const {
    return !loading_ && topics_.values() == 0 && pending_.empty() && rules_.empty() &&
           durables_.empty() && groups_.empty() && ephemerals_.empty();
  }
  // For one that is emptied and about to be destroyed.
  void remove_records() {
    stored_log_.remove();
    keys_.erase_all();
  }

 private:
  Fault admit(const Message& message, const Topic* topic, bool replaces, std::size_t staged_bytes);
  bool replaces_a_value(const Slice& writes, const Topic* topic) const;
  Accepted accept(const Slice& writes, Topic* topic, Claim claim);
  bool goes_along(const Message& message, const Topic* topic, const LogEntries& entries);
  TopicKeyPtr key_for(const Message& message, const Topic* topic);
  void note_key(const Message& message, const Slice& entries, const Topic* topic);
  std::size_t depth_of(const Message& entry) const;
  void stage(LogEntries& entries, const Message& entry, Topic* topic, Millis age = {});
  Seq next_seq() {
    if (stored_log_.must_leap()) leap();
    return last_ + 1;
  }
  void leap();
  std::int64_t stamp(const Envelope& envelope);
  bool order(std::unique_ptr<LogEntries> entries);
  void show_next();
  bool remove_topic(const std::string& name, Envelope by);
  void add_erasure(const std::string& name, Envelope by);

  Slice marked(Slice entries) const;
  Fault admit_consumable(std::string_view name, const Topic* topic);
  void expire_value(Topic& topic);
  bool retract(const Topic& topic);
  const Value* current_value(const Topic& topic) const;
  Topic* note_retraction(std::string_view name);
  void erase_values(const std::string& name);

  void load_in_turn();
  void load_for(const Slice& writes);
  void finish_loading();
  void replay(const StoredLog::Stored& stored);
  void store_key(const Message& entry, const Topic* topic);
  void stage_all(LogEntries& entries, Millis age);
  void trim();
  void trim_by_age();

  bool has_number(Seq position) const { return stored_log_.fork_of(position, head()) == position; }
  // Not in a group, where a leader that has stood still has been replaced.
  bool may_reuse_numbers() const { return !context_.journal.disk().shared(); }
  bool has_reused(Seq seq, std::int64_t time);
  void verify(Seq position, std::int64_t time, const Answer& answer);
  LogPage read_page(const Selector& selector, const LogQuery& query);
  std::optional<LogPage> read_from_table(const Selector& selector, const LogQuery& query) const;
  LogPage read_entries(const Selector& selector, const LogQuery& query);
  Gap gap_after(const Selector& selector, const LogQuery& query, bool from_table) const;
  bool misses_any(const Selector& selector, Seq after) const;
  bool may_have_lost_before_start(const Topic& topic, Seq after) const;

  const DomainContext& context_;
  StoredLog stored_log_;
  Durables durables_;
  TopicRules rules_;
  Expiry expiry_;
  ConsumerGroups groups_{context_, *this};
  Ephemerals ephemerals_{context_, *this};
  StoredKeys keys_{context_};
  UnretainedTopics unretained_topics_{stored_log_.unretained()};
  RecentWrites write_ids_;
  Seq last_ = 0;  // The last number given out.
  bool loading_ = true;
  bool surveyed_ = false;
  std::deque<StoredLog::Stored> unstaged_;  // Shown while the table was loading.
  std::size_t unstaged_bytes_ = 0;
  std::int64_t stamped_ = 0;
  std::int64_t highest_stamp_ = 0;
  std::deque<std::unique_ptr<LogEntries>> pending_;  // Waiting for a commit.
  Seq trimmed_at_start_ = 0;
  Seq last_at_start_ = 0;
  Instant next_doubt_ = Instant::min();
  Timer trim_timer_;
  Timer age_timer_{loop_, [this] { trim_by_age(); }};
  Timer load_timer_{loop_, [this] { load_in_turn(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
