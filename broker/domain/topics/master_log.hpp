#pragma once

#include "broker/domain/topics/durables.hpp"
#include "broker/domain/topics/expiry.hpp"
#include "broker/domain/topics/recent_writes.hpp"
#include "broker/domain/topics/stored_log.hpp"
#include "broker/domain/topics/topic_rules.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {

// What became of a write, and whether that may be told before the next commit.
struct Accepted {
  WriteResult outcome;
  bool settled = false;
};

// A domain's topics at their master: it puts entries in order, and shows each once all before it,
// and the entry itself if it is persistent, are durable.
class MasterLog final : public TopicLog {
 public:
  MasterLog(const DomainContext& context, LogMemory& memory);

  Accepted publish(std::shared_ptr<Message> message);
  // Shows all of a burst at once, or returns false and takes none.
  bool publish(Message like, const Burst& burst);
  // Returns whether the topic existed. `by` is the erasure's envelope but for op and key.
  bool erase(const std::string& topic, Envelope by);

  void read(const Selector& selector, const LogQuery& query, const Answer& answer) override;
  Seq position_at(Instant time) const;
  Seq seq_of(const WriteId& write_id) const { return write_ids_.find(write_id); }

  Durables& durables() { return durables_; }
  // A durable subscription has let go of some entries.
  void reconsider_trim() { trim_timer_.by(loop_.now() + Millis{100}); }
  bool unused() const { return !stored_log_.exists() && rules_.empty(); }

 private:
  // What the topic holds once all that has been accepted is shown.
  const Message* upcoming_value(const std::string& topic) const;
  Fault admit(const Message& message, const Message* value);
  bool takes_whole(const Message& like, const Burst& burst) const;
  void inherit_key(Message& message, const Message& value);
  std::int64_t stamp();
  bool order(std::shared_ptr<Message> entry);
  void replay(const StoredLog::Stored& stored);
  void track_expiry(const Message& entry, Millis age);
  void expire(const std::string& topic);
  void trim();

  LogPage read_entries(const Selector& selector, const LogQuery& query) const;
  Gap gap_after(const Selector& selector, const LogQuery& query) const;
  bool misses_any(const Selector& selector, Seq after) const;

  const DomainContext& context_;
  StoredLog stored_log_;
  Durables durables_;
  TopicRules rules_;
  Expiry expiry_;
  RecentWrites write_ids_;
  Seq last_ = 0;  // The last number given out.
  std::int64_t stamped_ = 0;
  std::size_t unshown_ = 0;
  absl::flat_hash_map<std::string, MessagePtr> upcoming_;  // Each topic's last unshown value.
  Seq trimmed_at_start_ = 0;  // Which topics lost entries before that is not known.
  Seq unretained_at_start_ = 0;
  bool has_keys_ = false;  // Some message has had more of a key than its names.
  Timer trim_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
