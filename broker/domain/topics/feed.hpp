#pragma once

#include <functional>
#include <list>

#include "broker/domain/topics/feed_pool.hpp"
#include "broker/domain/topics/recent_entries.hpp"
#include "broker/domain/topics/selector_index.hpp"
#include "broker/domain/topics/topic_table.hpp"

namespace blaster {

class Reader;

// A log as its readers see it: the master's own, or a slave's mirror of the part that it wants.
// Readers at the head are handed each entry as it comes; the others read pages.
//
// Invariants: all that it shows is committed; memory holds every entry in (floor, head], and what
// lies before that is the subclass's to find.
class Feed {
 public:
  using Answer = std::function<void(Result<LogPage>)>;

  Feed(Loop& loop, FeedPool& pool, std::string domain, TopicTable::Dropped dropped = {});
  virtual ~Feed();  // Its readers must be gone.
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  const std::string& domain() const { return domain_; }
  const std::string& log() const { return log_; }
  Seq head() const { return head_; }
  const TopicTable& topics() const { return topics_; }

  // While false, readers wait to be woken.
  virtual bool ready() const { return true; }
  // Answers once, perhaps before returning. `unavailable` means: wait to be woken, or try later.
  virtual void read(const Selector& selector, const LogQuery& query, const Answer& answer) = 0;

  std::size_t recent_bytes() const { return recent_.bytes(); }
  void shrink_to(std::size_t bytes) { recent_.shrink_to(bytes); }

 protected:
  // Starts the part in memory anew, empty, as the log stood at `time`.
  void start_at(Seq seq, Instant time);
  // `depth` is how many values its topic keeps; with 0 this entry is not one of them.
  void append(const MessagePtr& entry, std::size_t depth);
  void append(const Message& like, const Burst& burst, std::size_t depth);
  void advance_to(Seq seq) { head_ = std::max(head_, seq); }
  // Makes every reader look again.
  void wake_readers();

  Seq floor() const { return recent_.floor(); }
  // The newest entry that has left memory without having been stored.
  Seq dropped_unstored() const { return recent_.dropped_unstored(); }
  // The newest entry that was no value.
  Seq unretained() const { return unretained_; }
  // Empty if memory does not reach back to that time.
  std::optional<Seq> locate(Instant time) const { return recent_.locate(time, head_); }
  // For a query that starts at the floor or later.
  LogPage read_recent(const Selector& selector, const LogQuery& query) const {
    return recent_.read(selector, query);
  }
  // Reads the last entries of the topics that `wanted` accepts.
  LogPage read_topics(const Selector& selector, const LogQuery& query,
                      bool (*wanted)(const Message&)) const;
  LogPage read_topics(const Selector& selector, const LogQuery& query) const;
  // The topics that the selector could match, if it narrows them down to few.
  std::optional<std::vector<const Topic*>> candidates(const Selector& selector) const;

  Loop& loop_;
  FeedPool& pool_;
  std::string log_;
  TopicTable topics_;

 private:
  friend class Reader;

  void keep(const MessagePtr& entry, std::size_t depth);
  void show(const MessagePtr& entry, std::size_t depth);
  void show_run(const Message& like, const Burst& burst, std::size_t from, std::size_t to,
                std::size_t depth);
  void add_superseded(const Selector& selector, const LogQuery& query, LogPage& page) const;

  std::string domain_;
  RecentEntries recent_;
  Seq head_ = 0;
  Seq unretained_ = 0;
  SelectorIndex<Reader> index_;
  std::list<Reader*> readers_;
};

// Follows a changing set of feeds.
class FeedWatcher {
 public:
  virtual ~FeedWatcher() = default;
  virtual void feed_opened(Feed& feed) = 0;
  virtual void feed_closing(Feed& feed) = 0;
};

}  // namespace blaster
