#pragma once

#include <functional>
#include <list>

#include "broker/log/log_memory.hpp"
#include "broker/log/log_tail.hpp"
#include "broker/log/selector_index.hpp"

namespace blaster {

class LogReader;

// A log as its readers see it: the master's own, or a slave's mirror of the part that it wants.
// Readers at the head are handed entries as they come; the others read pages.
//
// Invariants: all that it shows is committed; memory holds every entry in (floor, head], and what
// lies before that is the subclass's to find.
class TopicLog {
 public:
  using Answer = std::function<void(Result<LogPage>)>;

  TopicLog(Loop& loop, LogMemory& memory, std::string domain, TopicTable::Dropped dropped = {});
  virtual ~TopicLog();  // Its readers must be gone.
  TopicLog(const TopicLog&) = delete;
  TopicLog& operator=(const TopicLog&) = delete;

  const std::string& domain() const { return domain_; }
  const std::string& log() const { return log_; }
  Seq head() const { return head_; }
  // The `time` of the entry with this number, if memory has it; else 0.
  std::int64_t time_of(Seq seq) const;
  const TopicTable& topics() const { return topics_; }
  const TopicUsage& usage() const { return memory_.usage(); }  // Of the whole node.

  // Its table is not whole yet.
  virtual bool loading() const { return false; }
  // The table still holds that value, but it counts as gone.
  virtual bool consumed(const Topic& /*topic*/, Seq /*seq*/) const { return false; }
  // While false, readers wait to be woken.
  virtual bool ready() const { return true; }
  // It is a copy whose master is out of reach.
  virtual bool stale() const { return false; }
  // The position is known to lie in this log's history. If not, a `verify` query tells. For `time`,
  // see LogCursor.
  virtual bool vouches_for(Seq position, std::int64_t time) const = 0;
  // Answers once, perhaps before returning. `unavailable` means: wait to be woken, or try later.
  virtual void read(const Selector& selector, const LogQuery& query, const Answer& answer) = 0;

  // Shows `request`s, which are no entries, to the sinks of the readers that select them.
  void offer_requests(const Slice& requests);

  std::size_t recent_bytes() const { return tail_.bytes(); }
  void shrink_to(std::size_t bytes);
  // How long an entry stays in memory at most; 0 for no bound. Readers report a change as progress.
  Millis max_age() const { return max_age_; }
  void set_max_age(Millis age);

 protected:
  // Starts the part in memory anew, empty, as the log stood at `time`.
  void start_at(Seq seq, Instant time);
  // Shows entries to readers. Unless their depth is 0, they have been staged in the table.
  void append(std::unique_ptr<LogEntries> entries);
  // The same for entries that the table is given later.
  void append_unstaged(const Slice& entries) { shrink_to(memory_.share_after(show(entries, {}))); }
  // Often enough that no entry stays for much more than max_age().
  Millis age_check_interval() const;
  // `time` is that of the entry there, or 0.
  void advance_to(Seq seq, std::int64_t time);
  // Makes every reader look again.
  void wake_readers();
  // The same, when some of what it has shown is from a history that has been lost.
  void doubt_readers();

  Seq floor() const { return tail_.floor(); }
  // The newest entry that has left memory without having been stored.
  Seq dropped_unstored() const { return tail_.dropped_unstored(); }
  // Empty if memory does not reach back to that time.
  std::optional<Seq> locate(Instant time) const { return tail_.locate(time, head_); }
  // For a query that starts at the floor or later.
  LogPage read_recent(const Selector& selector, const LogQuery& query) const {
    return tail_.read(loop_, selector, query);
  }
  // Reads the topics' last entries. A query for `entries` gets only those that were never stored.
  LogPage read_topics(const Selector& selector, const LogQuery& query) const;
  // The topics that the selector could match, if it narrows them down to few.
  std::optional<std::vector<const Topic*>> candidates(const Selector& selector) const;

  Loop& loop_;
  LogMemory& memory_;
  std::string log_;
  TopicTable topics_;

 private:
  friend class LogReader;

  std::size_t show(const Slice& entries, std::span<Topic* const> topics);
  void forget_aged();

  std::string domain_;
  LogTail tail_;
  Seq head_ = 0;
  std::int64_t head_time_ = 0;
  SelectorIndex<LogReader> index_;
  std::list<LogReader*> readers_;
  Millis max_age_{};
  Timer tail_timer_{loop_, [this] { forget_aged(); }};
};

// The first part of a log's name, which the logs that a store begins for one domain have in common.
// Position 0 in one of them is the start of any other.
constexpr std::size_t kLogStemBytes = 6;
inline std::string_view stem_of(std::string_view log) { return log.substr(0, kLogStemBytes); }

// Follows a changing set of logs.
class LogWatcher {
 public:
  virtual ~LogWatcher() = default;
  virtual void log_opened(TopicLog& topic_log) = 0;
  virtual void log_closing(TopicLog& topic_log) = 0;
};

}  // namespace blaster
