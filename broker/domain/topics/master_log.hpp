#pragma once

#include <absl/functional/function_ref.h>

#include <deque>

#include "broker/domain/topics/durables.hpp"
#include "broker/domain/topics/expiry.hpp"
#include "broker/domain/topics/recent_writes.hpp"
#include "broker/domain/topics/topic_rules.hpp"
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
  MasterLog(const DomainContext& context, LogMemory& memory);

  // Is asked of each message just before it takes effect under that `seq`. It may object to any but
  // the first, which ends the slice there.
  using Claim = absl::FunctionRef<bool(const Message&, Seq)>;

  // Takes the first of the writes, and those that follow for as long as they fare alike.
  Accepted publish(const Slice& writes, Claim claim);
  // Returns whether the topic existed. `by` is the erasure's envelope but for op and key.
  bool erase(const std::string& topic, Envelope by);

  void read(const Selector& selector, const LogQuery& query, const Answer& answer) override;
  Seq position_at(Instant time);
  Seq seq_of(const WriteId& write_id) const { return write_ids_.find(write_id); }

  Durables& durables() { return durables_; }
  // A durable subscription has let go of some entries.
  void reconsider_trim() { trim_timer_.by(loop_.now() + Millis{100}); }
  bool unused() const { return !stored_log_.exists() && rules_.empty(); }

 private:
  Fault admit(const Message& message, const Topic* topic, bool replaces, std::size_t staged_bytes);
  bool replaces_a_value(const Slice& writes, const Topic* topic) const;
  Accepted accept(const Slice& writes, Topic* topic, Claim claim);
  bool goes_along(const Message& message, const Topic* topic, const LogEntries& entries);
  std::size_t depth_of(const Message& entry) const;
  void stage(LogEntries& entries, const Message& entry, Topic* topic, Millis age = {});
  std::int64_t stamp();
  bool order(std::unique_ptr<LogEntries> entries);
  void replay(const StoredLog::Stored& stored);
  void expire(const std::string& topic);
  void trim();

  LogPage read_entries(const Selector& selector, const LogQuery& query);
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
  std::deque<std::unique_ptr<LogEntries>> pending_;  // Waiting for a commit.
  Seq trimmed_at_start_ = 0;  // Which topics lost entries before that is not known.
  Seq unretained_at_start_ = 0;
  Timer trim_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
